"""Writes WorkBench's tasks as ordinary suite files, one a domain, into its checkout.

    git clone https://github.com/olly-styles/WorkBench && git -C WorkBench checkout 42f1b6d
    pip install langchain
    python benchmarks/workbench.py WorkBench email calendar
    cd WorkBench && agentbench check suite=email.yaml

Its tools read their tables from the current folder, so commands run there.
"""

import argparse
import ast
import csv
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentbench.inputs.yaml_text import write_yaml

SYSTEM = "Today is Thursday, 2023-11-30, and the time is 00:00:00. Meetings must lie between 9am and 6pm."
MAX_STEPS = 20  # WorkBench's limit


def read_call(source: str) -> dict[str, Any]:
    """From `email.delete_email.func(email_id="7")`, as WorkBench stores a call. Raises if Python could not run it."""
    call = ast.parse(source.replace("\n", "\\n"), mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError(source)
    tool = ast.unparse(call.func).removesuffix(".func").replace(".", "_")
    return {"tool": tool, "arguments": {each.arg: ast.literal_eval(each.value) for each in call.keywords}}


def read_rows(path: Path) -> list[dict[str, str]]:
    csv.field_size_limit(2**31 - 1)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def task_rows(checkout: Path, domain: str) -> list[dict[str, str]]:
    return read_rows(checkout / f"data/processed/queries_and_answers/{domain}_queries_and_answers.csv")


def task_id(domain: str, query: str) -> str:
    return f"{domain}-{hashlib.sha1(query.encode()).hexdigest()[:8]}"


def suite(checkout: Path, domain: str, toolkits: Sequence[str]) -> dict[str, Any]:
    """A domain's tasks, with the tools of the domains in `toolkits`."""
    rows = task_rows(checkout, domain)
    templates = list(dict.fromkeys(row["base_template"] for row in rows))
    sources = [{"python": f"src/tools/{name}.py", "reset": "reset_state"} for name in toolkits]
    tasks = [
        {
            "id": task_id(domain, row["query"]),
            "group": f"{domain}-template-{templates.index(row['base_template']) + 1}",
            "prompt": row["query"],
            "writes": [read_call(source) for source in ast.literal_eval(row["answer"])],
        }
        for row in rows
    ]
    directory = {"python": "src/tools/company_directory.py", "read_only": True}
    return {"tools": [*sources, directory], "system": SYSTEM, "max_steps": MAX_STEPS, "tasks": tasks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("domains", nargs="+", help="such as email; each is a module in src/tools")
    options = parser.parse_args()
    for domain in options.domains:
        data, path = suite(options.checkout, domain, [domain]), options.checkout / f"{domain}.yaml"
        path.write_text(write_yaml(data, compact=True), encoding="utf-8")
        print(f"{path}: {len(data['tasks'])} tasks")


if __name__ == "__main__":
    main()
