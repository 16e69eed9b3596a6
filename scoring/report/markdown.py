"""A comparison or a ranking as GitHub Markdown, for a comment on a pull request."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from agentbench.files import atomic_write
from agentbench.scoring.compare.comparison import Comparison
from agentbench.scoring.compare.revisions import Changes
from agentbench.scoring.masking import Mask
from agentbench.scoring.metrics.definitions import UNKNOWN, metric_named
from agentbench.scoring.metrics.summary import urgent_first
from agentbench.scoring.report import axes
from agentbench.scoring.report.ranking import Ranking
from agentbench.scoring.report.shell import SIGNATURE

Hide = Callable[[str], str]

_LONGEST_COMMENT = 65_536  # GitHub refuses more characters
_LONGEST_NOTE, _MOST_NOTES = 400, 20
# Letters and digits, with only such marks as mean nothing in or beside a word.
_PLAIN = re.compile(r"""(?!\(?["']?(?:www\.|gh-\d))[("']{0,2}[+-]?\w+(?:[.,'’-]\w+)*%?[)"'.,;:]{0,3}|[→–]""", re.I)


def write_markdown(path: Path, compared: Changes | Comparison, mask: Mask | None = None) -> None:
    """Where a sweep's tables are too long for one comment, the last ones are left out, and it says so."""
    hide = mask or str
    blocks = _top(
        compared.headline, [*(f"Threshold missed: {line}" for line in compared.missed), *compared.warnings], hide
    )
    if isinstance(compared, Comparison):
        sides = {"Before": compared.before, "After": compared.after}
        blocks += [f"{side}: {text(hide(f'{run.title} ({run.size})'))}" for side, run in sides.items()]
        blocks += [_figures(compared)]
        main = metric_named(compared.main).title.lower()
        blocks += [f"Each p but that of {main} is corrected for the number of figures (Holm)."]
    else:
        blocks += [_overview(compared, hide), compared.method]
        for cell in compared.cells:
            details = f"**{text(hide(compared.name(cell)))}**\n\n{_figures(cell)}"
            if sum(map(len, blocks)) + len(details) > _LONGEST_COMMENT - 1000:
                blocks.append("The other tables would not fit in a comment. The HTML report has them.")
                break
            blocks.append(details)
        blocks.insert(5, "<details><summary>Every figure, for each model and tier</summary>")
        blocks.append("</details>")
    _write(path, blocks)


def write_ranking_markdown(path: Path, ranking: Ranking, notes: Sequence[str], mask: Mask | None = None) -> None:
    hide, rows = mask or str, []
    for each in ranking.runs:
        figures = [(metric_named(name), each.figure(name)) for name in ranking.columns]
        cells = [f"{kind.number(figure.value)} ({kind.interval(figure)})" for kind, figure in figures]
        rows.append([text(hide(each.label)), ranking.place(each, ranking.runs), *cells])
    blocks = _top(ranking.answer, notes, hide)
    blocks.append(_table(["Run", "Rank", *(metric_named(name).title for name in ranking.columns)], rows))
    blocks.append("In brackets are 95% intervals. Runs that a paired test cannot tell apart share a rank.")
    moves = axes.moves([each.sides[0] for each in ranking.runs])
    _write(path, [*blocks, *(f"**{each.question}** {text(hide(each.text))}" for each in axes.answer(moves))])


def _top(headline: str, notes: Sequence[str], hide: Hide) -> list[str]:
    return [f"<!-- {SIGNATURE} -->", f"### {text(hide(headline))}", _notes(list(map(hide, urgent_first(notes))))]


def _write(path: Path, blocks: Sequence[str]) -> None:
    with atomic_write(path) as file:
        file.write("\n\n".join(filter(None, blocks)) + "\n")


def text(words: str) -> str:
    """Shows as it stands. A backslash would not stop GitHub from linking @name or #1, and a code span does."""
    shown = ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in word) for word in words.split()]
    return " ".join(word if _is_plain(word, first=not index) else _code(word) for index, word in enumerate(shown))


def _is_plain(word: str, first: bool) -> bool:
    begins_a_list = first and re.fullmatch(r"\d+[.)]", word)
    return bool(_PLAIN.fullmatch(word)) and "_" not in word and not begins_a_list


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"{fence}{word}{fence}"


def _notes(notes: Sequence[str]) -> str:
    lines = [text(note[:_LONGEST_NOTE]) + "…" * (len(note) > _LONGEST_NOTE) for note in notes[:_MOST_NOTES]]
    more = [f"The HTML report has {len(notes) - _MOST_NOTES} more notes."] if len(notes) > _MOST_NOTES else []
    return "\n".join(f"> - {line}" for line in lines + more)


def _overview(changes: Changes, hide: Hide) -> str:
    apart = any(cell.metrics["tokens_work"].delta is not None for cell in changes.cells)
    names = ["success", "turns", "seconds", *(["tokens_work", "tokens_discovery"] if apart else ["tokens"])]
    names.append("error_rate")
    rows = [[text(hide(changes.name(c))), c.effect, *(_change(c, name) for name in names)] for c in changes.cells]
    return (
        _table(["Model", "Effect", *(metric_named(name).title for name in names)], rows) + "\n\nClear changes are bold."
    )


def _figures(comparison: Comparison) -> str:
    rows = []
    for name in comparison.shown:
        change, kind = comparison.metrics[name], metric_named(name)
        values = [kind.number(change.before), kind.number(change.after), _change(comparison, name)]
        verdict = UNKNOWN if change.p is None else comparison.verdict(name)
        rows.append([text(kind.title), *values, kind.interval(change), comparison.p_text(name), verdict])
    return _table(["Figure", "Before", "After", "Change", "95% interval", "p", "Verdict"], rows)


def _change(comparison: Comparison, name: str) -> str:
    delta = metric_named(name).delta(comparison.metrics[name].delta)
    return delta if comparison.verdict(name) == "unclear" else f"**{delta}**"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, [":--", *["--:"] * (len(headers) - 1)], *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
