"""One class or function of the user's, named as `file.py:name` or `package.module:name`."""

import inspect
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError

from agentbench.errors import BadInput, suggest
from agentbench.files import digest
from agentbench.tools.python.worker.modules import ModuleImport, defined_in


class Member(NamedTuple):
    value: Any
    digest: str  # of its file, and of the siblings that this imported
    files: list[Path]


def load_member(target: str, folder: Path, place: str) -> Member:
    """Import `target`. `place` prefixes any error. Its sibling files are importable only during the import."""
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise BadInput(f"{place}: give the file and the name in it, as in mine.py:name")
    if file.endswith(".py") and not (path := folder / Path(file).expanduser()).is_file():
        raise BadInput(f"{place}: there is no file {path.resolve()}; give its path from {folder.resolve()}")
    imported = ModuleImport(file, folder.resolve())
    try:
        module = imported.load()
        value = getattr(module, name, None)
        if isinstance(value, type) and issubclass(value, BaseModel):
            value.model_rebuild()  # while its annotations can still be looked up
        is_ours = file.startswith("agentbench.")  # which of our other modules are loaded differs between commands
        files = [Path(str(module.__file__))] if is_ours else imported.files(module)
    except BadInput as error:
        raise BadInput(f"{place}: {str(error).removeprefix(f'python: {file}: ')}") from None
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise BadInput(f"{place}: its fields are its settings, so each must be plain data: {error.message}") from None
    finally:
        imported.close()
    if not callable(value):
        raise BadInput(f'{place}: {file} has no class or function "{name}"; {suggest(name, defined_in(module))}')
    return Member(value, digest(sorted(path.read_bytes().hex() for path in files)), files)


def require_subclass(value: Any, base: type, place: str) -> None:
    if not (isinstance(value, type) and issubclass(value, base)):
        raise BadInput(f"{place}: this is not a subclass of agentbench.{base.__name__}; make it one")
    if inspect.isabstract(value):
        missing = ", ".join(sorted(vars(value)["__abstractmethods__"]))
        raise BadInput(f"{place}: this class does not define {missing}; add that")
