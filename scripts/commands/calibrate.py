"""`agentbench calibrate`: fit a risk gate on labelled runs."""

from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.scoring.risk.config import Control, GateConfig, Per
from agentbench.scoring.risk.logs import Logs
from agentbench.scoring.risk.verdict import Verdict
from agentbench.scoring.tracking import Tracking, track
from agentbench.scripts.cli.invocation import as_command
from agentbench.scripts.cli.tables import print_line
from agentbench.scripts.commands.gate import print_verdict, publish
from agentbench.store import Paths, claim


@as_command
def calibrate(
    runs: Paths,
    out: str | Path,
    alpha: float = 0.1,
    control: Control = "joint",
    delta: float = 0.1,
    loss: str = "failure",
    per: Per = "task",
    target: Paths | None = None,
    wandb: Tracking | None = None,
) -> Verdict:
    """Fit a risk score on some tasks, calibrate its threshold on others, and write the gate into `out`.

    Where no gate is possible, raise `BadInput` with the reason, and write nothing.
    """
    from agentbench.scoring.risk.calibration import make_gate  # scikit-learn takes a second to load

    for name, value in (("alpha", alpha), ("delta", delta)):
        if not 0 < value < 1:
            raise BadInput(f"{name}={value:g}: this must lie between 0 and 1, such as 0.1 for 10%")
    if target is not None and control != "joint":
        raise BadInput(f"control={control}: a weighted calibration gives no confidence; with target, use control=joint")
    config = GateConfig(alpha=alpha, control=control, delta=delta, loss=loss, per=per)
    logs = Logs(runs, per)
    target_logs = None if target is None else Logs(target, per)
    gate, verdict = make_gate(logs, config, target_logs)
    labels = digest([(episode.id, episode.labels.get(loss)) for episode in logs.episodes])
    settings = {"command": "calibrate", "runs": runs, **config.model_dump(), "target": target, "labels_hash": labels}
    with claim(out, settings) as folder:
        gate.save(folder.path)
        verdict = publish(verdict, folder.path, target_logs or logs)
        tracking = wandb or Tracking(mode="disabled")
        with track(tracking, folder.path, folder.path.name, "calibrate", folder.config) as tracker:
            tracker.artifact(folder.path, "gate")
        return verdict


def show(verdict: Verdict) -> int:
    print_verdict(verdict)
    print_line(f"Judge runs with: agentbench gate gate={verdict.path} runs=… out=…")
    return 0
