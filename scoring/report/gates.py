"""What `gate` and `calibrate` have said of a page's runs, read from the folders that lie near them."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import yaml

from agentbench.errors import BadInput
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import Section
from agentbench.store import Run
from agentbench.versioned import read_versioned

if TYPE_CHECKING:  # the risk package is slow to import, and most pages have no gate
    from agentbench.scoring.risk.verdict import Verdict


class Gated(NamedTuple):
    sides: Sequence[ReportedRun]
    verdict: "Verdict"


def find_gates(sides: Sequence[ReportedRun], roots: Sequence[Path]) -> list[Gated]:
    """Looks under each root and beside it. A verdict that pools these runs with others is left out."""
    found = []
    near = {
        file.resolve()
        for root in roots
        for file in (*root.rglob("risk.json"), *root.resolve().parent.glob("*/risk.json"))
    }
    for file in sorted(near, key=lambda file: (not file.with_name("decisions.jsonl").exists(), file)):
        try:
            named = yaml.safe_load(file.with_name("config.yaml").read_bytes())["runs"]
            places = [_judged(sides, Path(each), file) for each in ([named] if isinstance(named, str) else named)]
            if all(places):
                found.append(Gated([side for each in places for side in each], read_verdict(file)))
        except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError):
            logging.getLogger("agentbench").warning(f"{file} cannot be read, so the report leaves that gate out.")
        except BadInput as reason:
            logging.getLogger("agentbench").warning(f"The report leaves a gate out: {reason}")
    return found


def gate_sections(gates: Sequence[Gated]) -> list[Section]:
    if not gates:
        return []
    from agentbench.scoring.risk.page import gate_section

    return [
        gate_section(
            verdict,
            f"Risk gate: {verdict.path.name}" if verdict.path and len(gates) > 1 else "Risk gate",
            sides[0].label if len(sides) == 1 else None,
        )
        for sides, verdict in gates
    ]


def gate_tags(gates: Sequence[Gated], side: ReportedRun) -> dict[str, str]:
    """An episode's id → what the first gate that judged it decided."""
    return {
        decision.id: "accepted" if decision.accept else "flagged" if decision.flagged else "undecided"
        for sides, verdict in reversed(gates)
        if any(each.run.path == side.run.path for each in sides)
        for decision in verdict.decisions
        if len(sides) == 1 or Path(decision.run or "").name == side.run.path.name
    }


def _judged(sides: Sequence[ReportedRun], named: Path, file: Path) -> list[ReportedRun]:
    """`named` is relative to where that command ran, which is here or above its own folder."""
    places = ((base / named).resolve() for base in (*file.parents, Path.cwd()))
    place = next((each for each in places if each.is_dir()), None)
    own = [side for side in sides if place and side.run.path.resolve().is_relative_to(place)]
    return own if own and place and len(own) == len(Run.find(place)) else []


def read_verdict(file: Path) -> "Verdict":
    from agentbench.scoring.risk.gate import FORMAT
    from agentbench.scoring.risk.verdict import Verdict

    decisions = file.with_name("decisions.jsonl")
    lines = decisions.read_bytes().splitlines() if decisions.exists() else []
    with read_versioned(file, FORMAT, "run the gate again") as fields:
        return Verdict.model_validate(fields | {"decisions": [json.loads(line) for line in lines], "path": file.parent})
