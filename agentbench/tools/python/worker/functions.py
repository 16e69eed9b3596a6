"""A Python function as a tool: its schema from type hints and the docstring, its arguments as the hinted types."""

import inspect
import json
import sys
import types
import typing
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typing_extensions

from agentbench.errors import ToolError
from agentbench.tools.python.worker.docstrings import parse_docstring
from agentbench.tools.python.worker.pydantic_api import (
    NO_SCHEMA,
    NUMBER,
    ArgumentsModel,
    Field,
    FieldInfo,
    ValidationError,
)


@dataclass(frozen=True)
class FunctionTool:
    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[Any, dict[str, Any]], Any]  # (the episode's instance or None, arguments) -> result or awaitable
    wraps: Any = None  # the plain function inside a framework's tool object
    warnings: tuple[str, ...] = ()

    def describe(self) -> dict[str, Any]:
        """Return the fields of a `Tool` as plain data."""
        fields = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return json.loads(json.dumps(fields, default=str))


def read_function(name: str, function: Callable[..., Any], method: bool = False) -> FunctionTool:
    """Wrap a function as a tool. A `method` is looked up on the instance, and its `self` is no argument."""
    declared = list(inspect.signature(function).parameters.values())[1 if method else 0 :]
    parameters = [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    docstring = inspect.getdoc(getattr(function, "func", function)) or ""
    description, notes = parse_docstring(docstring, [p.name for p in declared])
    model, problems = _arguments_model(name, function, parameters)
    for key, child in model.schema["properties"].items():
        if note := notes.pop(key, None):
            child.setdefault("description", note)
    keywords = next((p.name for p in declared if p.kind is p.VAR_KEYWORD), None)
    if keywords:
        description += "".join(f"\n{key.lstrip('*')}: {note}" for key, note in notes.items() if note)
        problems.append(f"{name}: the model cannot see which names **{keywords} takes; make each a parameter")

    def run(instance: Any, arguments: dict[str, Any]) -> Any:
        try:
            values = model.parse(arguments)
        except ValidationError as invalid:
            raise argument_error(invalid) from None
        given, positional = dict(arguments), []
        for parameter in parameters:
            is_plain_default = parameter.default is not parameter.empty and not isinstance(parameter.default, FieldInfo)
            if parameter.name in values and (parameter.name in arguments or not is_plain_default):
                given[parameter.name] = values[parameter.name]
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(given.pop(parameter.name, parameter.default))
        return (getattr(instance, name) if method else function)(*positional, **given)

    schema = model.schema | {"additionalProperties": keywords is not None}
    return FunctionTool(name, description, schema, run, warnings=tuple(problems))


def argument_error(invalid: Any) -> ToolError:
    """Convert pydantic's `ValidationError` to the observation for a malformed argument."""
    error = invalid.errors()[0]
    if not (path := [str(part) for part in error["loc"]]):  # half a surrogate pair
        return ToolError("the arguments are not valid Unicode")
    return ToolError(f'argument "{".".join(path)}": {error["msg"]}', path[0])


def _arguments_model(
    name: str, function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> tuple[ArgumentsModel, list[str]]:
    """Return the model, and a warning for each required parameter whose type has no JSON form."""
    fields = {p.name: (_type_hint(function, p), ... if p.default is p.empty else p.default) for p in parameters}
    problems = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about defaults that JSON cannot hold
        try:
            return ArgumentsModel(name, fields), []
        except NO_SCHEMA:
            for key, (hint, default) in list(fields.items()):
                try:
                    ArgumentsModel(name, {key: (hint, default)})
                except NO_SCHEMA:
                    if default is ...:
                        fields[key] = Any, ...
                        problems.append(
                            f'{name}: the type of "{key}" has no JSON form, so it gets what the model sends'
                        )
                    else:
                        del fields[key]
            return ArgumentsModel(name, fields), problems


def _type_hint(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        kind = type(parameter.default)
        # A whole number as the default does not rule out a fraction.
        return {bool: bool, str: str, float: float, int: NUMBER}.get(kind, Any)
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
