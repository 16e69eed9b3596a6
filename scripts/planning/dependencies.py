"""Reads Python source, without running it, for the local modules that it imports and the data files that it reads."""

import ast
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".xml", ".parquet", ".xlsx", ".sql")
_PATH_CALLS = ("Path", "join", "joinpath", "with_name", "resolve", "absolute", "abspath", "str")


def with_local_imports(files: Iterable[Path], folder: Path) -> set[Path]:
    """Add the user's modules that these files import, also inside a function that has not run yet."""
    found, queue = set[Path](), [file.resolve() for file in files]
    while queue:
        if (file := queue.pop()) in found:
            continue
        found.add(file)
        if "site-packages" in file.parts or not (tree := parse_python(file)):
            continue
        top = next((parent for parent in file.parents if not (parent / "__init__.py").is_file()), file.parent)
        for level, module in _imports(tree):
            roots = file.parents[level - 1 : level] if level else (file.parent, top, folder)
            queue += module_files(module, roots)
    return found


def module_files(module: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files that importing a dotted name would run, from the first root that has any."""
    parts = [part for part in module.split(".") if part]
    for root in roots:
        stems = [root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
        candidates = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        if files := [file.resolve() for file in candidates if file.is_file()]:
            return files
    return []


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield each import's number of leading dots, and the module that it may name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def parse_python(file: Path) -> ast.Module | None:
    if file.suffix != ".py":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # perhaps written for a newer Python
        return None


def name_of(node: ast.AST | None) -> str:
    """Return the last name in a variable, attribute, keyword or key: `path` for `self.path`."""
    node = node.slice if isinstance(node, ast.Subscript) else node
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "value"))
    return next((name for name in names if isinstance(name, str)), "")


def data_files(code: Iterable[Path], folder: Path) -> set[Path]:
    """Return the data files that the code names and only reads.

    Any other use of a name, such as passing it on, may be a write. That file is then state, which rightly changes.
    """
    parents: dict[ast.AST, ast.AST] = {}
    uses: defaultdict[str, list[ast.AST]] = defaultdict(list)  # by a variable's name, or by a file's
    named: dict[str, set[Path]] = defaultdict(set)
    for file in code:
        for node in ast.walk(parse_python(file) or ast.Pass()):
            parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                uses[name_of(node)].append(node)
            elif isinstance(node, ast.Constant) and (text := name_of(node)).endswith(_DATA_SUFFIXES):
                uses[Path(text).name].append(node)
                roots = (file.parent, folder, file.parent / "data", folder / "data")
                named[Path(text).name] |= {(root / text).resolve() for root in roots if os.path.isfile(root / text)}  # noqa: PTH113  (of any text)

    def is_only_read(name: str, followed: tuple[str, ...] = ()) -> bool:
        return name not in followed and all(is_read(use, (*followed, name)) for use in uses[name])

    def is_read(path: ast.AST, followed: tuple[str, ...]) -> bool:
        user = parents[path]
        if isinstance(user, ast.Attribute) and isinstance(parents[user], ast.Call):  # a method of the path
            user = parents[user]
        match user:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                return is_only_read(name_of(target), followed)
            case ast.Call(func=function) if name_of(function) not in _PATH_CALLS:
                return name_of(function).startswith("read_") or (name_of(function) == "open" and _opens_to_read(user))
        return isinstance(user, ast.BinOp | ast.Call) and is_read(user, followed)

    return {file for name, files in named.items() if is_only_read(name) for file in files}


def _opens_to_read(call: ast.Call) -> bool:
    is_method = isinstance(call.func, ast.Attribute)
    modes = [*call.args[0 if is_method else 1 :], *(word.value for word in call.keywords if word.arg == "mode")]
    return all(isinstance(mode, ast.Constant) and mode.value in ("r", "rb", "rt") for mode in modes)
