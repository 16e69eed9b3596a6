"""Takes pasted tool results out of a reply, since they leave the reader to pick the answer."""

from collections import defaultdict
from collections.abc import Sequence

import regex

from agentbench.scoring.matching.replies.prose import TICK
from agentbench.scoring.matching.replies.question import stems
from agentbench.scoring.matching.replies.results import PAIR, parse_fields, split_cells
from agentbench.scoring.matching.values import find_values

_BRACKET = regex.compile(r"""[\[\]{}]|(?<=[\[{(,:][ ]?)(?:"[^"\n]{0,2000}+"|'[^'\n]{0,2000}+')""")
_DATA = regex.compile(r"""["']\s*:|^\[\s*[-\d"'(\[{]|^\[\w+\(""")
_LABELLED = regex.compile(r"[^\p{L}]{0,8}\p{L}[\w ()#/-]{0,40}\W{0,3}(?::|=|[ ][-–—][ ])[*_ ]*[^\s*_]")
_READERS_LABEL = regex.compile(r"[^\p{L}\d|]{0,8}(?P<label>\p{Lu}[\w ()#/-]{0,40})\**:[^:|]*$")
_REMARK = regex.compile(r"(?:\(|← ?)(?P<word>\p{L}{4,})")
_LEAD_IN = regex.compile(r"\A[\p{L}' ]{1,60}:\s")
_WORD = regex.compile(r"\p{L}+")
_WORD_OR_DIGIT = regex.compile(r"\w")
_MAX_PARAGRAPHS = 50
_MAX_ROWS = 200
_MAX_LABEL = 5  # words. What stands before a colon in a sentence is longer
_RETOLD_SHARE = 0.75
_MAX_VALUES = 5000


def strip_pastes(reply: str, results: Sequence[str], answers: Sequence[str], prompt: str, is_list: bool) -> str:
    """Return the reply without the parts that copy several values of the results, not all `answers`.

    A copy is a result word for word, a JSON or Python literal, a string of bare values, or a block of rows or labelled
    lines that retells most of a record. Where the answer `is_list`, the last two are how one writes it, and stay.
    """
    fields = [
        (index, field) for index, result in enumerate(results) for field in parse_fields(result) if not field.is_key
    ]
    values = list(dict.fromkeys(field.value for _, field in fields))[:_MAX_VALUES]
    if len(fields) < 2 or not (others := {value for value in values if not _is_answer(value, answers)}):
        return reply
    if find_values(prompt, others) == others and not find_values(prompt, answers):  # as in {"sku": "A1", "stock": 17}
        return reply
    original = reply
    literals = _literals(reply)
    copied = find_values("\n".join(reply[start:end] for start, end in literals), values) if literals else set()
    if len(copied) > 1 and copied & others:
        edges = [0, *(edge for span in literals for edge in span), len(reply)]
        reply = "\n".join(reply[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    for result in dict.fromkeys(results):
        its_values = [field.value for field in parse_fields(result) if not field.is_key]
        if len(its_values) > 1 and not others.isdisjoint(its_values) and not _is_sentence(result):
            reply = reply.replace(result.strip(), "\n")
    # A result that is only the answer is one more paste where it stands among others.
    alone = {result.strip() for result in results} & {line.strip() for line in reply.split("\n")} - {""}
    if reply != original or (len(alone) > 1 and not is_list):
        reply = "\n".join(line for line in reply.split("\n") if line.strip() not in alone)
    if _points_to_the_answer(reply.split("\n"), results, answers, prompt):
        return reply
    if not is_list:
        reply = _without_bare_values(reply, values, others - find_values("\n".join([prompt, *answers]), others))
    lines = reply.split("\n")
    rows = _rows(lines)
    if is_list or (len(rows) < 2 and not any(len(PAIR.findall(row)) > 1 for row in rows)):
        return reply
    given = find_values(prompt, values)
    copied = find_values("\n".join(", ".join(split_cells(line)) for line in lines if line in rows), values) - given
    records: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
    for index, field in fields:
        if field.value not in given:
            records[index, field.record].add(field.value)
    retold = {
        value
        for record in records.values()
        if len(record & copied) >= _RETOLD_SHARE * len(record)
        for value in record & copied
    }
    rest = "\n".join(line for line in lines if line not in rows)
    is_report = regex.search(r"\w[.!]", rest) is not None  # "Done. Refund: $20, reference: C12" copies too little
    return rest if len(retold) > 1 + is_report and retold & others else reply


def _points_to_the_answer(lines: list[str], results: Sequence[str], answers: Sequence[str], prompt: str) -> bool:
    """Tell whether the model composed its rows: it marks the answer's row, or labels it in its own words."""
    is_row, source, asked = _rows(lines), "\n".join(results), set(stems(prompt.casefold()))
    rows = [line for line in lines if line in is_row and _WORD_OR_DIGIT.search(line)][:_MAX_ROWS]
    table = [row for row in rows if row.count("|") > 1]
    marked = [row for row in table[1:] or rows if "**" in row or TICK.search(row)]
    for row in (row for row in rows if find_values(row, answers)):
        if marked == [row] and row not in source:
            return True
        labels = [label["label"]] if (label := _READERS_LABEL.match(row)) else []
        cells = split_cells(row) if row in table else []
        if cells and table[1:] == [row]:  # one record, under its headers
            headers = split_cells(table[0])
            cells = [name for name, cell in zip(headers, cells, strict=False) if find_values(cell, answers)]
        remarks = [remark.strip("* ") for remark in (*cells, *_REMARK.findall(row)) if not find_values(remark, answers)]
        labels += [remark for remark in remarks if asked.intersection(stems(remark.casefold())) or remark == "Total"]
        if any(label not in source for label in labels):
            return True
    return False


def _without_bare_values(reply: str, values: Sequence[str], others: set[str]) -> str:
    """Drop each paragraph that, past any lead-in, only strings together values of the results."""
    words = set(_WORD.findall(" ".join([*values, "and or"]).casefold()))
    kept = []
    for index, paragraph in enumerate(reply.split("\n\n")):
        lead_in = _LEAD_IN.match(paragraph)
        if lead_in and words.issuperset(_WORD.findall(lead_in[0].casefold())):  # "Ines: 94" opens with a value
            lead_in = None
        body = paragraph[lead_in.end() :] if lead_in else paragraph
        is_bare = index < _MAX_PARAGRAPHS and words.issuperset(_WORD.findall(body.casefold()))
        if not is_bare or regex.search(r"[=(*]|\.\s", body.strip()) or len(find_values(body, others)) < 2:
            kept.append(paragraph)
        elif lead_in:
            kept.append(lead_in[0])
    return "\n\n".join(kept)


def _is_answer(value: str, answers: Sequence[str]) -> bool:
    return any(len(value) <= 2 * len(answer) + 4 and find_values(value, [answer]) for answer in answers)


def _is_sentence(result: str) -> bool:
    return "\n" not in result.strip() and result.rstrip().endswith((".", "!"))


def _literals(text: str) -> list[tuple[int, int]]:
    """Return the spans of the outermost brackets that hold data. One that is cut off runs to its paragraph's end."""
    spans, depth, start = [], 0, 0
    for mark in _BRACKET.finditer(text):
        if mark[0] in ("[", "{"):
            start = start if depth else mark.start()
            depth += 1
        elif mark[0] in ("]", "}") and depth:
            depth -= 1
            if not depth:
                spans.append((start, mark.end()))
    if depth:
        spans.append((start, start + len(text[start:].partition("\n\n")[0])))
    return [(start, end) for start, end in spans if _DATA.search(text[start:end])]


def _rows(lines: list[str]) -> set[str]:
    """Return the rows of tables and the labelled lines. One that stands apart from a block of them is a headline."""
    is_row = [False, *map(_is_row, lines), False]
    in_blocks = {line for index, line in enumerate(lines) if is_row[index + 1] and (is_row[index] or is_row[index + 2])}
    return in_blocks or {line for index, line in enumerate(lines) if is_row[index + 1]}


def _is_row(line: str) -> bool:
    if len(cells := split_cells(line)) > 1 and (line.count("|") > 1 or all(cell.count(" ") < 6 for cell in cells)):
        return not line.rstrip().endswith((".", ":"))
    if len(PAIR.findall(line[:2000])) > 1 and not line.rstrip().endswith("."):
        return True
    label = _LABELLED.match(line)
    return label is not None and len(label[0].split()) <= _MAX_LABEL and not regex.search(r"\w\.[ ]\p{Lu}", line)
