"""Where things lie in a copy of the `bfcl_eval` package."""

from importlib.util import find_spec
from pathlib import Path

from agentbench.errors import BadInput

PACKAGE = "bfcl_eval"
CODE = Path("eval_checker", "multi_turn_eval", "func_source_code")
_DECLARATIONS = Path("data", "multi_turn_func_doc")
_OTHER_CATEGORIES = ("memory", "web_search")  # their classes write files and use the network


def installed_package(place: str) -> Path:
    """Return the folder of the installed `bfcl_eval`, without importing it."""
    spec = find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        raise BadInput(
            f"{place}: this needs BFCL's own package. Run `pip install --no-deps bfcl-eval mpmath`, or name the file "
            f"inside a checkout, as in suite=…/{PACKAGE}/data/BFCL_v4_multi_turn_base.json"
        )
    return Path(spec.origin).parent


def tool_files(package: Path) -> dict[Path, Path]:
    """Return each Python file that holds a class of tools, with the file that declares those tools."""
    declarations = sorted((package / _DECLARATIONS).glob("*.json"))
    files = {package / CODE / f"{file.stem}.py": file for file in declarations}
    files = {
        code: file for code, file in files.items() if code.is_file() and not file.name.startswith(_OTHER_CATEGORIES)
    }
    if package.name != PACKAGE or not (package / "__init__.py").is_file() or not files:
        raise BadInput(f"{package}: this is not a whole {PACKAGE} package; it needs {CODE} and {_DECLARATIONS}")
    return files
