"""Imports a user's module and its siblings in isolation, so that two suites may each have a file of the same name."""

import importlib
import importlib.util
import re
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from agentbench.errors import BadInput, suggest

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ACTIVE: list["ModuleImport"] = []


class _LibrariesFirst:
    """An import finder that keeps a user's email.py from shadowing the library's for those who mean the library."""

    def __init__(self, path: list[str], in_package: bool) -> None:
        self._path, self._in_package = path, in_package

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None:
            return None
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next(file for file in files if not file.startswith("<") and file != importlib.__file__)
        from_library = importer.startswith(LIBRARIES) and importer != __file__
        if from_library or Path(importer).stem == name or (self._in_package and name in sys.stdlib_module_names):
            spec = PathFinder.find_spec(name, self._path)
            return spec if spec and (spec.origin or "").startswith(LIBRARIES) else None
        return None


class _UncachedLoader(SourceFileLoader):
    """Python knows a file's bytecode by its size and the second of its change, so it can miss an edit."""

    def path_stats(self, path: str) -> dict[str, Any]:
        raise OSError  # so that no bytecode is read or written


class _FromSource:
    """An import finder that compiles the user's files anew, so that the code which runs is that which was hashed."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        tops = tuple(f"{root / name.partition('.')[0]}{end}" for each in _ACTIVE for root in each.roots for end in "./")
        spec = PathFinder.find_spec(name, path) if tops and not name.startswith("agentbench.") else None
        if not spec or type(loader := spec.loader) is not SourceFileLoader:  # a package may bring its own loader
            return None
        if loader.path.startswith(tops) and not loader.path.startswith(LIBRARIES):
            spec.loader = _UncachedLoader(name, loader.path)
        return spec


class ModuleImport:
    """One module's import. `close` takes it and its siblings out of `sys.modules` and `sys.path` again."""

    def __init__(self, target: str, folder: Path) -> None:
        self._target, self._folder = target, folder
        self._file = (folder / Path(target).expanduser()).resolve() if target.endswith(".py") else None
        self._name, self.roots = _name_and_roots(self._file, folder) if self._file else (target, [folder])
        self._home = self.roots[-1]  # the imports that share one see the same modules
        if self._file and self._file.is_relative_to(folder) and folder not in self.roots:
            self.roots.append(folder)
        self._added_paths: list[str] = []
        self._preloaded: set[str] = set()  # those that were imported before, and so are not ours to remove
        self._hidden: dict[str, ModuleType] = {}

    def load(self) -> ModuleType:
        if self._file and not self._file.is_file():
            others = [path.name for path in self._file.parent.glob("*.py")]
            hint = suggest(self._file.name, others) if others else "paths are relative to the suite file"
            raise BadInput(f"python: {self._target}: there is no file {self._file}; {hint}")
        for other in _ACTIVE:
            if other._home != self._home:
                other._hidden |= other._remove(other._user_modules())
        for other in _ACTIVE:
            if other._home == self._home:
                sys.modules.update(other._hidden)
        self._preloaded = set(sys.modules)
        _ACTIVE.append(self)
        importlib.invalidate_caches()
        name_clashes = self._file is not None and self._is_taken(self._name.partition(".")[0])
        self._added_paths = [str(root) for root in self.roots]
        finder = _LibrariesFirst(list(sys.path), in_package="." in self._name)
        if _FromSource not in sys.meta_path:  # it stays, for the imports inside functions
            sys.meta_path.insert(sys.meta_path.index(PathFinder), _FromSource)
        sys.meta_path.insert(sys.meta_path.index(_FromSource), finder)
        sys.path[:0] = self._added_paths
        try:
            return self._load_under_another_name() if name_clashes else importlib.import_module(self._name)
        except (Exception, SystemExit) as error:
            raise BadInput(self._explain_failure(error)) from None
        finally:
            sys.meta_path.remove(finder)
            # From here on the user's files come last, or their datasets.py would take the place of the library.
            for root in self._added_paths:
                if root in sys.path:
                    sys.path.remove(root)
            self._remove(
                [name for name in self._user_modules() if self._is_taken(name.partition(".")[0], loaded=False)]
            )
            sys.path.extend(self._added_paths)

    def modules(self, module: ModuleType) -> list[ModuleType]:
        """Return the module, the rest of its package, and the siblings that it has imported."""
        package = module.__name__.partition(".")[0]
        related = [
            other
            for name, other in list(sys.modules.items())
            if self._is_in_roots(name, other) or name.partition(".")[0] == package
        ]
        return list({id(member): member for member in (module, *related)}.values())

    def files(self, module: ModuleType) -> list[Path]:
        names = {vars(other).get("__file__") or "" for other in self.modules(module)}
        return sorted(Path(name) for name in names if name.endswith(".py"))

    def close(self) -> None:
        if self in _ACTIVE:
            _ACTIVE.remove(self)
            self._remove(self._user_modules())
            for root in self._added_paths:
                if root in sys.path:
                    del sys.path[len(sys.path) - 1 - sys.path[::-1].index(root)]

    def _is_taken(self, top: str, loaded: bool = True) -> bool:
        """Return whether a top-level name means something other than the user's file or package."""
        if loaded and top in sys.modules:
            return not self._is_in_roots(top, sys.modules[top])
        others = {str(root) for other in _ACTIVE for root in other.roots}
        spec = PathFinder.find_spec(top, [path for path in sys.path if str(Path(path).resolve()) not in others])
        return top in sys.builtin_module_names or bool(spec and spec.origin) or not top.isidentifier()

    def _is_in_roots(self, name: str, module: ModuleType) -> bool:
        top = name.partition(".")[0]
        attributes = getattr(module, "__dict__", {})
        file = attributes.get("__file__")
        if not isinstance(file, str):  # a folder with no __init__.py
            return "__path__" in attributes and any((root / top).is_dir() for root in self.roots)
        return file.startswith(tuple(f"{root / top}{end}" for root in self.roots for end in "./"))

    def _user_modules(self) -> list[str]:
        return [
            name
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] not in self._preloaded
            and self._is_in_roots(name, module)
            and not str(vars(module).get("__file__")).startswith(LIBRARIES)
        ]

    @staticmethod
    def _remove(names: Iterable[str]) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in names}

    def _load_under_another_name(self) -> ModuleType:
        name = f"tools_{zlib.crc32(bytes(self._file or Path())):08x}"
        if any(other is not self and other._file == self._file for other in _ACTIVE) and name in sys.modules:
            return sys.modules[name]
        spec = importlib.util.spec_from_file_location(name, self._file, loader=_UncachedLoader(name, str(self._file)))
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _explain_failure(self, error: BaseException) -> str:
        missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
        if missing and not self._file and f"{self._name}.".startswith(f"{missing}."):
            return (
                f'python: {self._target}: there is no module "{missing}". Give a file, as in tools.py or '
                f"tools.py:Class, or a module that {sys.executable} can import"
            )
        if missing:
            fix = f'Install the package that provides "{missing}" with: {sys.executable} -m pip install …'
        elif isinstance(error, FileNotFoundError) and (self._folder / str(error.filename)).exists():
            fix = f"It opens that file from the current folder: run the command in {self._folder}"
        elif isinstance(error, SystemExit):
            fix = 'Put the code that runs it as a script under: if __name__ == "__main__":'
        else:
            fix = "Mend that line: the module must import on its own"
        place = failure_place(error) or self._target
        return f"{place}: importing {self._target} failed: {describe_error(error)}. {fix}"


def defined_in(module: ModuleType, test: Callable[[Any], bool] = lambda _: True) -> list[str]:
    members = vars(module).items()
    return [name for name, member in members if test(member) and getattr(member, "__module__", "") == module.__name__]


def describe_error(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else traceback.format_exception_only(error)[0].partition(": ")[2]
    return f"{type(error).__name__}: {text.strip()}" if text.strip() else type(error).__name__


def failure_place(error: BaseException) -> str | None:
    """Return the `file:line` of the last frame in the user's code."""
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        return f"{error.filename}:{error.lineno}"
    skipped = ("<", str(Path(__file__).parents[3]), *LIBRARIES)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(skipped)]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None


def _name_and_roots(file: Path, folder: Path) -> tuple[str, list[Path]]:
    """Return a file's module name and `sys.path` entries. Inside a package, its relative imports must work.

    A package needs no __init__.py: src/tools/mail.py is src.tools.mail if it imports from `src`.
    """
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier() and "." not in file.stem:
        root, parts = root.parent, [root.name, *parts]
    above = root.relative_to(folder).parts if root.is_relative_to(folder) else ()
    if above and all(part.isidentifier() for part in above) and file.is_file():
        relative = r"|from\s+\." if root == file.parent else ""
        imports_top = re.search(rf"(?m)^\s*((from|import)\s+{above[0]}\b{relative})".encode(), file.read_bytes())
        if above[0] != file.stem and (imports_top or (folder / above[0] / "__init__.py").is_file()):
            root, parts = folder, [*above, *parts]
    name = ".".join(parts) if "." not in file.stem else ""
    return name, list(dict.fromkeys([file.parent, root]))
