"""The frame of every page, and the few pieces that sections are made of."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from agentbench.errors import BadInput
from agentbench.files import atomic_write
from agentbench.scoring.masking import Mask
from agentbench.scoring.metrics.notes import urgent_first
from agentbench.scoring.report.tags import metric_filters
from agentbench.scoring.report.viewer import WORDS, Entry, packs
from agentbench.scoring.report.wording import terms_in

_PACKAGE = "agentbench.scoring.report"
_TEMPLATES = Environment(
    loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_SCRIPTS = ("address.js", "trajectory.js", "episodes.js", "viewer.js", "labelling.js", "page.js")
SIGNATURE = '<meta name="generator" content="agentbench">'
# Numeric cells and axis ticks stay unmasked: masking one that equals a private value would give that value away.
_TEXT = re.compile(
    r'(<td>.*?</td>|<text [^>]*>[-−$\d.%kMB]+</text>)|(?<=>)[^<]+|(?<= title=")[^"]+|(?<= aria-label=")[^"]+'
)
_NUMERIC = ("from", "to", "passes")  # the filters of a link that hold no words of the user's
_QUERY = re.compile(r'(?<=href="#episodes\?)[^"]*')


@dataclass(frozen=True)
class Section:
    title: str
    body: Markup
    folded: bool = False  # closed until the reader opens it

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower()).strip("-")


@dataclass(frozen=True)
class Answer:
    """What a reader came to ask, answered above everything else."""

    question: str
    text: str
    tone: str = ""  # better, worse or unfinished


def write_page(
    path: Path,
    title: str,
    headline: str,
    sections: Sequence[Section],
    entries: Iterable[Entry] = (),
    warnings: Sequence[str] = (),
    subtitle: str = "",
    *,
    question: str = "",  # the one that the headline answers
    answers: Sequence[Answer] = (),
    mask: Mask | None = None,
) -> None:
    """Stream the page to `path`. Its content security policy lets the browser run one script and fetch nothing."""
    warnings = urgent_first(dict.fromkeys(warnings))
    said = [headline, *warnings, *(answer.text for answer in answers), *(part.body for part in sections)]
    if terms := terms_in(" ".join(said)):
        glossary = Markup().join(Markup("<dt>{}</dt><dd>{}</dd>").format(*term) for term in terms.items())
        sections = [*sections, Section("Terms", Markup("<dl>{}</dl>").format(glossary))]
    if mask:
        title, headline, subtitle, *warnings = map(mask, (title, headline, subtitle, *warnings))
        subtitle += " · secrets and private values are masked"
        subtitle += ", and the episodes' text is withheld" if mask.withholds else ""
        answers = [replace(answer, text=mask(answer.text)) for answer in answers]
        sections = [replace(part, title=mask.name(part.title), body=_masked(part.body, mask)) for part in sections]
    templates = files(_PACKAGE) / "templates"
    script = "".join((templates / name).read_text("utf-8") for name in _SCRIPTS)
    parts = _TEMPLATES.get_template("page.html").generate(
        title=title,
        subtitle=subtitle,
        headline=headline,
        question=question,
        answers=answers,
        warnings=list(map(_with_code, warnings)),
        sections=sections,
        words=WORDS,
        packs=packs(entries, mask),
        style=Markup((templates / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )  # fmt: skip
    with atomic_write(path) as file:
        file.writelines(parts)


def _with_code(text: str) -> Markup:
    """Set what a message has in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _masked(body: Markup, mask: Mask) -> Markup:
    """Mask the finished markup, so that no section can forget to. Its text is escaped, so each < begins a tag."""

    def query(match: re.Match[str]) -> str:
        wanted = parse_qsl(html.unescape(match[0]))
        return escape(urlencode([(key, value if key in _NUMERIC else mask.name(value)) for key, value in wanted]))

    with_links_masked = _QUERY.sub(query, f"<div>{body}</div>")
    return Markup(_TEXT.sub(lambda match: match[1] or escape(mask(html.unescape(match[0]))), with_links_masked))


def check_overwrite(path: Path, signature: str = SIGNATURE) -> None:
    """Refuse to replace a file that is not one of these pages."""
    if path.is_dir():
        raise BadInput(f"out={path}: this is a folder; name a file, such as {path / 'report.html'}")
    if in_the_way := next((parent for parent in path.parents if parent.is_file()), None):
        raise BadInput(f"out={path}: {in_the_way} is a file, not a folder; choose another path")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(500)
        if start and signature.encode() not in start:
            raise BadInput(f"{path}: this file is not an agentbench report, so it is kept; choose another `out`")


def paragraph(text: str, muted: bool = False) -> Markup:
    return Markup('<p class="muted">{}</p>' if muted else "<p>{}</p>").format(text)


def heading(text: str) -> Markup:
    return Markup("<h3>{}</h3>").format(text)


def toned(text: str, tone: str) -> Markup:
    return Markup('<span class="{}">{}</span>').format(tone, text)


def link(text: object, **filters: object) -> Markup:
    return Markup('<a href="{}">{}</a>').format(viewer_url(**filters), text)


def metric_link(text: object, name: str, value: float | None, **filters: object) -> Markup:
    """Link a metric's value to the episodes behind it. A rate of zero has none, and unseen kinds have their own run."""
    own = metric_filters(name)
    if value is None or name == "success_unseen" or ("tag" in own and not value):
        return escape(text)
    return link(text, **filters, **own)


def viewer_url(**filters: object) -> str:
    """Return a URL that lists some episodes, filtered by `tag` or `run` (each may be a list) and `task`.

    `id` opens one. `sort` and `amount` name a metric, and `between` gives the latter's range. With two runs, before
    first, `change` keeps the tasks that got "better" or "worse", or are "failing" in both.
    """
    wanted = {key: value for key, value in filters.items() if value is not None and value != ""}
    if isinstance(ends := wanted.pop("between", None), tuple):
        wanted["from"], wanted["to"] = ends
    return f"#episodes?{urlencode(wanted, doseq=True, errors='replace')}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], text: Sequence[int] = ()) -> Markup:
    """Build a table. The first column names each row. The others hold numbers, unless their index is in `text`."""
    return render("table.html", headers=headers, rows=rows, text=text)


def render(template: str, **values: object) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def captioned(title: str, meaning: str, part: bool = False) -> Markup:
    """Build a cell with a line of small print. A `part` is indented under the row above."""
    return Markup('<div class="{}">{}<small>{}</small></div>').format("part" if part else "", title, meaning)


def bar(value: float | None, low: float | None, high: float | None, signed: bool = False, tone: str = "") -> Markup:
    """Build a cell that shows a dot and its interval on a scale from 0 to 1, or from -1 to 1 if `signed`."""
    if value is None or low is None or high is None:
        return Markup()
    dot, start, end = (100 * ((x + 1) / 2 if signed else x) for x in (value, low, high))
    return Markup(
        '<span class="bar {} {}" aria-hidden="true" style="--dot:{:.1f}%;--from:{:.1f}%;--to:{:.1f}%"></span>'
    ).format("signed" if signed else "", tone, dot, start, end)
