"""A Python function as a tool: its schema from type hints and the docstring, its arguments as the hinted types."""

import inspect
import json
import logging
import sys
import types
import typing
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import docstring_parser
import typing_extensions
from docstring_parser import DocstringStyle
from docstring_parser.google import DEFAULT_SECTIONS, GoogleParser, Section, SectionType
from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError, WithJsonSchema, create_model
from pydantic.fields import FieldInfo

from agentbench.records import Tool
from agentbench.tools.source import ToolError

_KEPT_SECTIONS = {"return", "returns", "yields", "note", "notes", "warning", "warnings"}
_NUMBER = Annotated[int | float, WithJsonSchema({"type": "number"})]


@dataclass(frozen=True)
class FunctionTool:
    tool: Tool
    run: Callable[[Any, dict[str, Any]], Any]  # (the episode's instance or None, arguments) -> result or awaitable
    is_async: bool = False
    wraps: Any = None  # the plain function inside a framework's tool object


def read_function(name: str, function: Callable[..., Any], method: bool = False) -> FunctionTool:
    """Wrap a function as a tool. A `method` is looked up on the instance, and its `self` is no argument."""
    parameters = list(inspect.signature(function).parameters.values())[1 if method else 0 :]
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    description, notes = _parse_docstring(function)
    model, schema = _arguments_model(name, function, parameters)
    for key, child in schema["properties"].items():
        if notes.get(key):
            child.setdefault("description", notes[key])
    schema["additionalProperties"] = open_ended
    fields = {str(field.alias): key for key, field in model.model_fields.items()}

    def run(instance: Any, arguments: dict[str, Any]) -> Any:
        try:
            # Through JSON, so that a strict model also takes a date or an enum from text.
            values = model.model_validate_json(json.dumps(arguments))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            if not (path := [str(part) for part in error["loc"]]):  # half a surrogate pair
                raise ToolError("the arguments are not valid Unicode") from None
            raise ToolError(f'argument "{".".join(path)}": {error["msg"]}', path[0]) from None
        keywords, positional = dict(arguments), []
        for parameter in parameters:
            if parameter.name in fields and (parameter.name in arguments or isinstance(parameter.default, FieldInfo)):
                keywords[parameter.name] = getattr(values, fields[parameter.name])
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(keywords.pop(parameter.name, parameter.default))
        return (getattr(instance, name) if method else function)(*positional, **keywords)

    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return FunctionTool(Tool(name=name, description=description, parameters=schema), run, is_async)


def _parse_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the description and each parameter's note, from a Google, NumPy or reST docstring."""
    text = inspect.getdoc(getattr(function, "func", function)) or ""
    try:
        parsed = docstring_parser.parse(text)
        if parsed.style is DocstringStyle.GOOGLE:  # whose parser drops the sections that it has not been told of
            extra_sections = [Section(name.title(), name, SectionType.SINGULAR) for name in _KEPT_SECTIONS]
            parsed = GoogleParser([*extra_sections, *DEFAULT_SECTIONS]).parse(text)
    except docstring_parser.ParseError:
        return text, {}
    if not parsed.meta:
        return text, {}
    lines = [(parsed.description or "").strip()]
    for section in parsed.meta:  # results, notes and warnings bear on a call; exceptions and examples are for coders
        if section.description and section.args[0] in _KEPT_SECTIONS:
            lines.append(f"{section.args[0].title()}: {' '.join(section.description.split())}")
    description = "\n".join(lines).strip()
    return description, {note.arg_name: " ".join((note.description or "").split()) for note in parsed.params}


def _arguments_model(
    name: str, function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> tuple[type[BaseModel], dict[str, Any]]:
    def build(hints: dict[str, Any]) -> tuple[type[BaseModel], dict[str, Any]]:
        # Fields go by alias, since a parameter may be called `json`, `copy` or `_id`.
        fields: dict[str, Any] = {
            f"p{index}": (Annotated[hints[p.name], Field(alias=p.name)], ... if p.default is p.empty else p.default)
            for index, p in enumerate(parameters)
            if p.name in hints
        }
        model = create_model(name, **fields)
        return model, model.model_json_schema()

    hints = {parameter.name: _type_hint(function, parameter) for parameter in parameters}
    with warnings.catch_warnings(action="ignore"):  # about defaults that JSON cannot hold
        try:
            return build(hints)
        except (PydanticUserError, NameError):
            for parameter in parameters:
                if _has_schema(hints[parameter.name]):
                    continue
                if parameter.default is not parameter.empty:
                    del hints[parameter.name]
                    continue
                hints[parameter.name] = Any
                logging.getLogger("agentbench").warning(
                    f'{name}: the type of "{parameter.name}" has no JSON form, so the tool gets what the model sends'
                )
            return build(hints)


def _type_hint(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        kind = type(parameter.default)
        # A whole number as the default does not rule out a fraction.
        return {bool: bool, str: str, float: float, int: _NUMBER}.get(kind, Any)
    inner = inspect.unwrap(getattr(function, "func", function))
    scope = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        hint = _backport_typed_dicts(typing.get_type_hints(holder, scope, scope, include_extras=True)["hint"])
    except (NameError, SyntaxError, TypeError, AttributeError):  # such as a name imported only for type checking
        return Any
    if typing.get_origin(hint) is Annotated and (texts := [x for x in hint.__metadata__ if isinstance(x, str)]):
        hint = Annotated[hint, Field(description=texts[0])]
    return typing.Optional[hint] if parameter.default is None else hint  # noqa: UP045 (not every hint has `|`)


def _backport_typed_dicts(hint: Any, enclosing: tuple[Any, ...] = ()) -> Any:
    """Swap each TypedDict for that of typing_extensions, the only one that pydantic takes before Python 3.12."""
    if sys.version_info >= (3, 12):
        return hint
    if typing.is_typeddict(hint):
        if hint in enclosing:
            return dict[str, Any]
        fields = typing.get_type_hints(hint, include_extras=True)
        fields = {key: _backport_typed_dicts(field, (*enclosing, hint)) for key, field in fields.items()}
        return typing.cast(Any, typing_extensions.TypedDict)(hint.__name__, fields, total=hint.__total__)
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    changed = tuple(_backport_typed_dicts(part, enclosing) for part in parts)
    if all(new is old for new, old in zip(changed, parts, strict=True)):
        return hint
    return (typing.Union if origin is types.UnionType else origin)[changed if len(changed) > 1 else changed[0]]


def _has_schema(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except (PydanticUserError, NameError):
        return False
    return True
