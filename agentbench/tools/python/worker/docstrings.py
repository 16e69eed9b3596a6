"""Reads a tool's description, and a note on each parameter, from a Google, NumPy or reST docstring."""

import re
from collections.abc import Collection

import docstring_parser
from docstring_parser import DocstringStyle, google, numpydoc

# Results, notes and warnings bear on a call. Exceptions and examples are for coders.
_KEPT_SECTIONS = {"return", "returns", "yields", "note", "notes", "warning", "warnings"}
_GOOGLE_SECTIONS = [
    *(google.Section(name.title(), name, google.SectionType.SINGULAR) for name in _KEPT_SECTIONS),
    *google.DEFAULT_SECTIONS,
]
_GOOGLE_HEADING = re.compile(rf"({'|'.join(section.title for section in _GOOGLE_SECTIONS)}):[ \t]*(\n|$)|[:@]\w+.*:")
_NUMPY_TITLES = {section.title for section in numpydoc.DEFAULT_SECTIONS}


def parse_docstring(text: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    sections, prose = _split_prose(text, parameters)
    try:
        parsed = docstring_parser.parse(sections)
        if parsed.style is DocstringStyle.GOOGLE:  # whose parser drops the sections that it has not been told of
            parsed = google.GoogleParser(_GOOGLE_SECTIONS).parse(sections)
    except docstring_parser.ParseError:
        return text, {}
    if not parsed.meta:
        return text, {}
    lines = [(parsed.description or "").strip()]
    for section in parsed.meta:
        if section.description and section.args[0] in _KEPT_SECTIONS:
            lines.append(f"{section.args[0].title()}: {' '.join(section.description.split())}")
    notes = {note.arg_name: " ".join((note.description or "").split()) for note in parsed.params}
    return "\n".join([*lines, prose]).strip(), notes


def _split_prose(text: str, parameters: Collection[str]) -> tuple[str, str]:
    """Take out the text that follows a section without being part of one, which the parsers would drop."""
    blocks = re.split(r"(?<=\n)(?=\S)", text)  # each is an unindented line, with what is indented below it
    sections: list[str] = []
    prose: list[str] = []
    heading, in_prose = "", False
    for previous, block, following in zip(["", *blocks], blocks, [*blocks[1:], ""], strict=False):
        is_underlined = following.startswith("---")
        if _GOOGLE_HEADING.match(block) or (is_underlined and block.strip() in _NUMPY_TITLES):
            heading, in_prose = block.strip() if is_underlined else ":", False
        elif heading and (is_underlined or previous.count("\n") > 1):  # a heading, or the end of a paragraph
            is_content = heading != ":" and not heading.endswith("Parameters") and not is_underlined
            is_entry = re.split(r"\s*[:(,\n]", block.lstrip("*"))[0] in parameters or block.startswith((">>>", "```"))
            in_prose = in_prose or not (is_content or is_entry)
        (prose if in_prose else sections).append(block)
    return "".join(sections), "".join(prose).strip()
