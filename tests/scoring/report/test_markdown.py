import pytest
from markdown_it import MarkdownIt

from agentbench.scoring.report.markdown import escape
from agentbench.scripts.commands.report import report
from tests.scoring.library_runs import cell, solving

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = [
    "<img src=x onerror=alert(1)> </details> <!--",
    "[a](http://example.com) ![b](c) www.example.com a@example.com",
    "@someone fixes #12 GH-3 :tada: $x$ &amp;",
    "a|b \\| `c` ``d *e* _f_ ~~g~~ \\",
    "1. one",
    "# - > ---",
]


def inline(markdown):
    return [token.children for token in PARSER.parse(markdown) if token.type == "inline"]


@pytest.mark.parametrize("words", AWKWARD)
def test_text_shows_as_it_stands_and_nothing_that_github_links_is_outside_code(words):
    assert [token.type for token in PARSER.parse(escape(words))] == ["paragraph_open", "inline", "paragraph_close"]
    (parts,) = inline(escape(words))
    assert "".join(part.content for part in parts) == words
    outside = "".join(part.content for part in parts if part.type != "code_inline")
    assert not any(mark in outside for mark in ("@", "#", "www.", "GH-", ":", "$", "<"))


def test_ordinary_prose_is_left_alone_and_control_characters_are_spelt_out():
    prose = "v1 → v2 helps qwen3-4b (skill: success +8.3 pts, tokens -1,200); it's 50.0%."
    assert escape(prose) == prose
    assert escape("a\n\nb\x1b\u202e") == "a `b\\x1b\\u202e`"


def test_names_stay_in_their_cells(tmp_path):
    name = " ".join(AWKWARD)
    for revision in ("<b>", "@team|x"):
        cell(tmp_path, name, "bare", revision, solving("1"))
    page = report(str(tmp_path), str(tmp_path / "pr.md")).path.read_text()
    texts = ["".join(part.content for part in parts) for parts in inline(page)]
    assert texts[texts.index(f"{name} (bare)") + 1] == "unclear"
    assert {part.type for parts in inline(page) for part in parts} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
