"""Calls a command with settings as YAML or a command line gives them, and turns how it ends into an exit status."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_args, get_type_hints

from agentbench.errors import BadInput, Outage, suggest

if TYPE_CHECKING:
    from agentbench.scripts.planning.plan import Plan

NEEDS_SWEEP = "; to sweep over several values, add -m"
TOLD = (BadInput, Outage, OSError)  # in a few lines, with no traceback. OSError: a full disk, or a read-only folder
P = ParamSpec("P")
T = TypeVar("T")


def status_of(error: BaseException) -> int:
    return 2 if isinstance(error, BadInput | OSError) else 3


def perform(command: str, settings: Mapping[str, Any]) -> int:
    """Runs the command, and prints its result."""
    status: int = _module(command).show(call(command, settings))
    return status


def call(command: str, settings: Mapping[str, Any]) -> Any:
    if planned := plan(command, settings):
        return planned.execute()
    return inspect.unwrap(_function(command))(**arguments(command, settings))


def plan(command: str, settings: Mapping[str, Any]) -> "Plan[Any] | None":
    """Run the command's checks alone. None for a command that has no planning phase."""
    planner = getattr(_function(command), "plan", None)
    return planner(**arguments(command, settings)) if planner else None


def as_command(function: Callable[P, T]) -> Callable[P, T]:
    """Converts and refuses a Python caller's arguments as those of the command line."""

    @wraps(function)
    def converting(*args: P.args, **kwargs: P.kwargs) -> T:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        hints = get_type_hints(function, include_extras=True)
        plain: Callable[..., T] = function
        return plain(**{key: build(key, value, hints[key]) for key, value in given.items()})

    return converting


def as_planned_command(planner: "Callable[P, Plan[T]]") -> Callable[P, T]:
    """Make a command of a function that returns a `Plan`. Calling the command plans, and then executes."""

    @wraps(planner)
    def executing(*args: P.args, **kwargs: P.kwargs) -> T:
        return as_command(planner)(*args, **kwargs).execute()

    (result,) = get_args(planner.__annotations__["return"])
    executing.__annotations__ = planner.__annotations__ | {"return": result}
    vars(executing).update(plan=planner, __signature__=inspect.signature(planner).replace(return_annotation=result))
    return executing


def arguments(command: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting as the type that the command takes."""
    function = _function(command)
    hints = get_type_hints(function, include_extras=True)
    hints.pop("return")
    if unknown := next((key for key in settings if key not in hints), None):
        raise BadInput(f'unknown key "{unknown}"; {suggest(unknown, hints)}')
    parameters = inspect.signature(function).parameters.values()
    needed = (each.name for each in parameters if each.default is each.empty)
    require_keys(command, {key for key in needed if settings.get(key) is None})
    return {key: build(key, value, hints[key]) for key, value in settings.items()}


def require_keys(command: str, missing: set[str]) -> None:
    if keys := " ".join(f"{key}=…" for key in sorted(missing)):
        raise BadInput(f"{command} needs {keys}; see `agentbench {command} --help`")


def build(key: str, value: Any, annotation: Any) -> Any:
    """A setting as that type, or as the record that its `_target_` names."""
    # `--help` and a mistyped command do not wait for these.
    from pydantic import TypeAdapter, ValidationError

    from agentbench.models.model import Model
    from agentbench.validation import explain

    if key == "students" and isinstance(value, dict):
        return {name: build(f"{key}.{name}", each, Model) for name, each in value.items()}
    if isinstance(value, dict) and "_target_" in value:
        value = dict(value)
        annotation = _class(key, str(value.pop("_target_")), annotation)
    elif isinstance(value, dict) and annotation in (Model, Model | None):
        raise BadInput(f"{key}: this preset names no kind of model; begin it with `defaults: [openai]` or `[hf]`")
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        if not isinstance(value, dict):
            first["loc"] = (key,)
        advice = NEEDS_SWEEP * (isinstance(first["input"], str) and "," in first["input"])
        raise BadInput(f"{key}: " * isinstance(value, dict) + explain(first, annotation) + advice) from None


def _class(key: str, target: str, annotation: Any) -> Any:
    from agentbench.records import Record
    from agentbench.tools.python.members import load_member, require_subclass

    place = f"{key}._target_={target}"
    try:
        found = load_member(target, Path(), place).value if ":" in target else pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"{place}: this cannot be loaded ({error}); name a class as file.py:Class") from None
    wanted = (each for each in (annotation, *get_args(annotation)) if isinstance(each, type))
    require_subclass(found, next((each for each in wanted if issubclass(each, Record)), Record), place)
    return found


def _module(command: str) -> ModuleType:
    return import_module(f"agentbench.scripts.commands.{'import_runs' if command == 'import' else command}")


def _function(command: str) -> Any:
    module = _module(command)
    return getattr(module, module.__name__.rpartition(".")[2])
