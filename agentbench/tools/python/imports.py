"""Reads the imports of a Python file without running it."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path


def parse_python(file: Path) -> ast.Module | None:
    if file.suffix != ".py":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # perhaps written for a newer Python
        return None


def imported_names(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield each import's number of leading dots, and the module that it may name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def module_files(module: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files that importing a dotted name would run, from the first root that has any."""
    parts = [part for part in module.split(".") if part]
    for root in roots:
        stems = [root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
        candidates = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        if files := [file.resolve() for file in candidates if file.is_file()]:
            return files
    return []
