import logging

import pytest

from tests.tools.driving import call, in_loop, module, result_of, schemas, write


@in_loop
async def test_public_functions_are_tools_and_imported_ones_are_not(tmp_path):
    write(tmp_path, "pricing.py", "def vat(net): return net * 2")
    code = """
        import functools
        from os.path import join
        from pricing import vat
        class Order: ...
        def _private(): ...
        @functools.lru_cache
        def gross(net: int): return vat(net)
        async def ping(): return "pong"
    """
    async with module(tmp_path, code) as (toolbox, session):
        assert list(schemas(toolbox)) == ["gross", "ping"]
        assert [await result_of(session, "gross", net=4), await result_of(session, "ping")] == ["8", "pong"]


@pytest.mark.parametrize(
    "docstring",
    [
        "Counts stock.\n\nArgs:\n    sku: The code.",
        "Counts stock.\n\n:param sku: The code.",
        "Counts stock.\n\nParameters\n----------\nsku : str\n    The code.",
    ],
)
@in_loop
async def test_the_schema_comes_from_hints_and_the_docstring_and_is_lean(tmp_path, docstring):
    code = f"def stock(sku: str, title: str | None = None, most=5):\n    {docstring!r}"
    async with module(tmp_path, code) as (toolbox, _):
        assert toolbox.tools[0].description == "Counts stock."
        assert toolbox.tools[0].parameters == {
            "type": "object",
            "properties": {
                "sku": {"type": "string", "description": "The code."},
                "title": {"type": "string"},
                "most": {"type": "number", "default": 5},
            },
            "required": ["sku"],
        }


@in_loop
async def test_a_docstrings_notes_reach_the_model_and_its_exceptions_do_not(tmp_path):
    docstring = (
        "Pays.\n\nArgs:\n    n: Sum.\n\nRaises:\n    OSError: never\n\nNote:\n    In cents.\n\nReturns:\n    An id."
    )
    async with module(tmp_path, f"def pay(n: int):\n    {docstring!r}") as (toolbox, _):
        assert toolbox.tools[0].description == "Pays.\nNote: In cents.\nReturns: An id."


@in_loop
async def test_arguments_arrive_as_the_hinted_types(tmp_path):
    code = """
        from __future__ import annotations
        import dataclasses, datetime, enum
        from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict
        from pydantic import BaseModel, Field
        if TYPE_CHECKING:
            from nowhere import Thing
        class Size(enum.Enum):
            BIG = "big"
        @dataclasses.dataclass
        class Line:
            size: Size
        class Buyer(BaseModel, strict=True):
            born: datetime.date
        class Note(TypedDict):
            day: datetime.date
        def order(first: int, /, lines: list[Line], json: Buyer, _notes: list[Note] | None, thing: Thing,
                  *, day: Annotated[datetime.date, "When."], n: int = Field(2, description="Count."), to: str = None):
            return repr([first, lines, json, _notes, thing, day, n, to])
    """
    async with module(tmp_path, code) as (toolbox, session):
        day, date = "2024-01-31", "datetime.date(2024, 1, 31)"
        given = {"first": 1.0, "lines": [{"size": "big"}], "json": {"born": day}, "_notes": [{"day": day}], "thing": 0}
        assert await result_of(session, "order", **given, day=day, to=None) == (
            f"[1, [Line(size=<Size.BIG: 'big'>)], Buyer(born={date}), [{{'day': {date}}}], 0, {date}, 2, None]"
        )
        properties = toolbox.tools[0].parameters["properties"]
        assert (properties["day"]["description"], properties["n"]["description"]) == ("When.", "Count.")
        refused = await call(session, "order", **given, day="2024-02-31")
        assert (refused.status, refused.argument) == ("malformed_arguments", "day")


@in_loop
async def test_an_optional_parameter_with_no_json_form_is_left_out(tmp_path):
    async with module(tmp_path, "import io\ndef f(a: int, log: io.StringIO = None): return a") as (toolbox, session):
        assert list(toolbox.tools[0].parameters["properties"]) == ["a"]
        assert await result_of(session, "f", a=1) == "1"


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    n: Sum.\n\nNever pay twice.\nAsk first.",
        "Args:\n    n: Sum.\nImportant:\n    Never pay twice.\n    Ask first.\n\nRaises:\n    OSError: hidden",
        "Args:\n    n: Sum.\n\nExample:\n    hidden\n\nImportant: Never pay twice.\nAsk first.",
        ":param n: Sum.\n:raises OSError: hidden\n\nNever pay twice.\nAsk first.",
        "Parameters\n----------\nn : int\n    Sum.\n\nNever pay twice.\nAsk first.",
        "Parameters\n----------\nn : int\n    Sum.\n\nRules\n-----\nNever pay twice.\nAsk first.",
    ],
)
@in_loop
async def test_prose_after_a_docstrings_sections_reaches_the_model(tmp_path, sections):
    docstring = f"Pays.\n\n{sections}"
    async with module(tmp_path, f"def pay(n: int):\n    {docstring!r}") as (toolbox, _):
        tool = toolbox.tools[0]
    assert "Never pay twice. Ask first." in " ".join(tool.description.split()) and "hidden" not in tool.description
    assert tool.parameters["properties"]["n"]["description"] == "Sum."


@in_loop
async def test_open_keywords_are_warned_of_and_their_notes_are_shown(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("agentbench"), "propagate", True)
    code = 'def find(**filters):\n    "Finds.\\n\\nArgs:\\n    **filters: city or year."\n    return filters'
    async with module(tmp_path, code) as (toolbox, session):
        assert "city or year" in toolbox.tools[0].description and "**filters" in caplog.text
        assert await result_of(session, "find", city="Rome") == '{"city":"Rome"}'


@in_loop
async def test_a_default_inside_an_annotation_is_applied(tmp_path):
    code = """
        from typing import Annotated
        from pydantic import Field
        def tag(tags: Annotated[list, Field(default_factory=list)]): return tags
    """
    async with module(tmp_path, code) as (_, session):
        assert await result_of(session, "tag") == "[]"
