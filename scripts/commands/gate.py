"""`agentbench gate`: accept or flag stored runs."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agentbench.files import atomic_write, json_line, write_json
from agentbench.scoring.report import gate_page
from agentbench.scoring.risk.gate import FORMAT, Gate
from agentbench.scoring.risk.logs import Logs
from agentbench.scoring.risk.verdict import Verdict, apply_gate
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.tables import print_line
from agentbench.store import Paths, claim

_MAX_FLAGGED = 3


@as_command
def gate(gate: str | Path, runs: Paths, out: str | Path, in_order: bool = False) -> Verdict:
    """Judge each episode, and write decisions.jsonl, risk.json and report.html into `out`."""
    loaded = Gate.load(gate)
    logs = Logs(runs, loaded.terms.per)
    with claim(out, {"command": "gate", "gate": gate, "runs": runs}) as folder:
        verdict = apply_gate(loaded, logs, logs.episodes, in_order)
        with atomic_write(folder.path / "decisions.jsonl") as file:
            file.writelines(json_line(decision.model_dump()).decode() for decision in verdict.decisions)
        return publish(verdict, folder.path, logs)


def publish(verdict: Verdict, out: Path, logs: Logs) -> Verdict:
    write_json(out / "risk.json", {"format": FORMAT, **verdict.model_dump(exclude={"decisions", "path"})})
    gate_page.write_gate_page(out / "report.html", verdict, logs)
    return verdict.model_copy(update={"path": out})


def show(verdict: Verdict) -> int:
    accepted = sum(decision.accept for decision in verdict.decisions)
    flagged = gate_page.riskiest_flagged(verdict)
    print_line(f"Accepted {accepted:,} of {len(verdict.decisions):,} runs, and flagged {len(flagged):,}.", "bold")
    for decision in flagged[:_MAX_FLAGGED]:
        print_line(f"  {decision.id} (risk {decision.risk:.2f}): {decision.reasons[0]}")
    print_verdict(verdict)
    print_line(f"Decisions: {verdict.path}/decisions.jsonl")
    return 0


def print_verdict(verdict: Verdict) -> None:
    print_line(verdict.guarantee, "bold" if verdict.guaranteed else "bold yellow")
    print_line(gate_page.basis_line(verdict))
    if verdict.figures.accepted.value is not None:
        table = Table(*gate_page.HEADERS, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in gate_page.metric_rows(verdict):
            table.add_row(*map(Text, row))
        Console().print(table)
    for line, raised in gate_page.alarm_lines(verdict):
        print_line(line, "bold red" if raised else "")
    for note in verdict.notes:
        print_line(note)
    print_line(f"Report: {verdict.path}/report.html")
