"""Parses a plain-text tool result: labelled lines, a table, a list or a sentence."""

import re
from typing import Any

from agentbench.generation.vocabulary import PREPOSITIONS

_LABEL = r"[^\W\d][\w ]{0,28}"
_BULLET = re.compile(r"^\s*(?:[-*•+]|\d+[.)])\s+")
_IDENTIFIER = r"#?((?=[\w-]*\d)\w[\w-]*)"
_FILLERS = PREPOSITIONS | {"is", "are", "was", "has", "have", "and", "the", "a", "costs", "about", "than", "found"}


def parse_text(text: str) -> Any:
    head, *patch = re.split(r"^(?=diff -|--- .+\n\+\+\+ )", text, maxsplit=1, flags=re.MULTILINE)
    lines = [line for line in head.splitlines() if line.strip() and not re.fullmatch(r"[\s|:=+-]+", line)]
    if lines and lines[0].rstrip().endswith(":"):  # a title
        del lines[0]
    data = _parse_table(lines) or _parse_labelled(lines) or _parse_unlabelled(lines)
    if patch:
        pairs = re.findall(r"^--- (?:a/)?(.+)\n\+\+\+ (?:b/)?(.+)$", patch[0], flags=re.MULTILINE)
        files = [old if new in ("/dev/null", "None") else new for old, new in pairs]
        return {**data, "changed files": files} if isinstance(data, dict) else None  # a header says whose patch it is
    return [data] if len(lines) == 1 and isinstance(data, str) and _BULLET.match(lines[0]) else data


def _scalar(text: str) -> Any:
    text = text.strip()
    if quoted := re.fullmatch(r"(['\"])(.*?)(?:\\n)*\1", text):
        return quoted[2]
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d+\.\d+", text) and str(float(text)) == text else text


def _parse_table(lines: list[str]) -> list[dict[str, Any]] | None:
    for separator in (r"\|", r"\t", ",", r"\s{2,}"):
        cells = [re.split(separator, line.strip().strip("|")) for line in lines]
        if len(cells) < 2 or {len(row) for row in cells} != {len(cells[0])} or len(cells[0]) < 2:
            continue
        if all(re.fullmatch(r"[A-Za-z_ ]+", cell) for cell in cells[0]):
            return [{k.strip().lower(): _scalar(v) for k, v in zip(cells[0], row, strict=True)} for row in cells[1:]]
    return None


def _pairs(line: str) -> list[tuple[str, str]]:
    line = _BULLET.sub("", line).strip()
    if len(assigned := re.findall(r"(\w+)=(.*?)[,;]?(?=\s+\w+=|$)", line)) > 1:
        return assigned
    if named := re.fullmatch(rf"([A-Za-z]+) {_IDENTIFIER}(?::\s+(.*))?", line):  # "commit 9fceb02", "Order 7: …"
        return [(named[1], named[2]), *(_pairs(named[3] or "") or ([("name", named[3])] if named[3] else []))]
    parts = re.split(rf"\s*[,;|]\s+(?={_LABEL}(?::\s|=))", line)
    matches = [re.fullmatch(rf"({_LABEL})(?::\s+|\s*=\s*)(.+)", part) for part in parts]
    return [(pair[1], pair[2]) for pair in matches if pair and not re.search(r"\d", pair[1])]


def _parse_labelled(lines: list[str]) -> Any:
    rows: list[dict[str, Any]] = []
    for line in lines:
        if rows and "author" in rows[-1] and line.startswith("    "):  # a message has no label
            rows[-1].setdefault("message", line.strip())
            continue
        for label, value in _pairs(line):
            label = label.strip().lower()
            if not rows or label == next(iter(rows[0])):
                rows.append({})
            if person := re.search(r"([^<\"]+?) <(\S+@[^>]+)>", value):
                rows[-1].setdefault(label, person[1])
                label, value = f"{label} email", person[2]
            rows[-1].setdefault(label, _scalar(value))
    return rows[0] if len(rows) == 1 else rows


def _parse_unlabelled(lines: list[str]) -> Any:
    lines = [_BULLET.sub("", line).strip() for line in lines]
    if len(lines) > 1:
        named = [re.fullmatch(rf"{_IDENTIFIER}(?::| -| –)?\s+(.+)", line) for line in lines]
        return [{"id": _scalar(m[1]), "name": m[2]} for m in named if m] if all(named) else list(map(_scalar, lines))
    if not lines:
        return None
    line = lines[0]
    if len(parts := line.split(", ")) > 2 and all(len(part.split()) <= 2 for part in parts):
        return list(map(_scalar, parts))
    if len(line.split()) <= 3 or not re.search(r"\b(is|are|was|has|have|\w+s (to|in|at))\b|\.$", line):
        return _scalar(line)
    if stated := re.fullmatch(r"(?:The )?([A-Za-z ]+?) (?:of|in|for) .+ is (.{1,40}?)\.?", line):
        return {stated[1].lower(): _scalar(stated[2])}
    facts = {f"{noun.lower()} id": _scalar(value) for noun, value in re.findall(rf"([A-Za-z]+) {_IDENTIFIER}", line)}
    facts = {label: value for label, value in facts.items() if label.split()[0] not in _FILLERS}
    counts = re.findall(r"\b(?:has|have|are|holds|contains) (\d+) ([a-z]+s)\b", line)
    return facts | {noun: int(number) for number, noun in counts} or line
