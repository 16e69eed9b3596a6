"""How often the answer check passes a wrong reply, and fails a right one, on files of model-labelled replies.

    python benchmarks/replies.py benchmarks/replies/development.jsonl [--misses]

Each line of a file has the keys kind, prompt, results, expected, match, accept, tolerance, reply and right.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from agentbench.records import Task
from agentbench.scoring.matching.answers import Grade, grade_answer


def grade(row: dict[str, Any]) -> Grade:
    task = Task(
        id=row["kind"],
        prompt=row["prompt"],
        expected=_text(row["expected"]),
        match=row.get("match") or "substring",
        accept=tuple(map(_text, row.get("accept") or ())),
        tolerance=row.get("tolerance"),
    )
    return grade_answer(row["reply"], task, [_text(result) for result in row.get("results") or ()])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_rows(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line.strip()]


def report(title: str, missed: list[dict[str, Any]], rows: list[dict[str, Any]]) -> None:
    print(title)
    for name, right in (("Wrong replies passed", False), ("Right replies failed", True)):
        errors, total = (sum(row["right"] == right for row in group) for group in (missed, rows))
        print(f"  {name}: {error_rate(errors, total)}")


def error_rate(errors: int, total: int) -> str:
    """Format the rate with its exact (Clopper-Pearson) 95% interval, which takes the replies to be independent."""
    if not total:
        return "no such replies"
    low, high = binomtest(errors, total).proportion_ci()
    return f"{errors} of {total}, {errors / total:.1%} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="print each reply that is graded against its label")
    options = parser.parse_args()
    for file in options.files:
        rows = read_rows(file)
        started = time.process_time()
        grades = [grade(row) for row in rows]
        seconds = time.process_time() - started
        misses = [(row, verdict) for row, verdict in zip(rows, grades, strict=True) if verdict.passed != row["right"]]
        title = f"{file}: {len(rows)} replies, {1000 * seconds / max(len(rows), 1):.1f} ms each"
        report(title, [row for row, _ in misses], rows)

        for row, verdict in misses if options.misses else ():
            label = "right" if row["right"] else "wrong"
            print(f"\n[{label}, {row['kind']}] {row['prompt']}\n  {row['reply']!r}\n  {verdict.reason}")


if __name__ == "__main__":
    main()
