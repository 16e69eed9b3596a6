"""A calibrated gate: its guarantee, its files, and how it judges a run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from agentbench import versioned
from agentbench.errors import BadInput
from agentbench.files import atomic_write, write_json
from agentbench.identifiers import split_camel_case
from agentbench.records import Record, Trajectory
from agentbench.scoring.risk.alarms import Monitor
from agentbench.scoring.risk.config import GateConfig
from agentbench.scoring.risk.features import StepFeatures
from agentbench.scoring.risk.model import RiskModel
from agentbench.scoring.risk.policy import PolicyTraits, Traits, policy_differences, traits_of
from agentbench.scoring.risk.signals import extract_features
from agentbench.scoring.words import split_tokens
from agentbench.traces.chat import from_messages

# A score means something only with the signals that it was fitted on: a change to them is a new format.
FORMAT = 2
_SCORES = {"score", "answer_score", "reference"}  # the bulk, kept out of the file that people read
_UNENDED_REASONS = {"open": "the run is still under way", "outage": "the episode could not run"}


class Decision(Record):
    id: str
    risk: float  # from 0 to 1; it ranks runs, and is not a probability
    accept: bool
    task_id: str
    run: str | None = None  # the folder, since two runs of one suite use the same ids
    flagged: bool  # a run that is under way and looks sound so far is neither accepted nor flagged
    step: int | None = None  # of a flagged run: the index of the step that its first reason names
    reasons: tuple[str, ...] = ()  # why it was not accepted; these count steps from 1
    step_risks: tuple[float, ...] = ()
    caveat: str | None = None  # begins "no guarantee"

    @property
    def outcome(self) -> str:
        return "accepted" if self.accept else "flagged" if self.flagged else "undecided"


class Gate(Record):
    """Accepts a finished run whose risk is below `threshold`. `agentbench calibrate` makes one."""

    terms: GateConfig
    threshold: float = Field(gt=0, le=1)
    ceiling: float = Field(gt=0, le=1)  # the risk above which labels count towards the alarm
    effective_size: float | None = None  # of a weighted calibration
    policy: PolicyTraits
    fitting: tuple[str, ...]  # the ids of the fitting tasks, or of their groups
    calibration: tuple[str, ...]
    grouped: tuple[str, ...] = ()  # the tasks in those groups
    tool_writes: dict[str, bool]  # whether each tool that it knows may write; any other is guessed from its name
    score: RiskModel = Field(repr=False)
    reference: tuple[float, ...] = Field(repr=False)  # the risk of one run from each calibration task
    answer_score: RiskModel = Field(repr=False)  # a baseline that sees only the final answer
    answer_threshold: float

    @classmethod
    def load(cls, path: str | Path) -> "Gate":
        """Read a gate's folder. It holds only JSON, so loading one runs no code."""
        folder = Path(path).parent if Path(path).name == "gate.json" else Path(path)
        if not (folder / "gate.json").is_file():
            problem = "not a gate" if folder.exists() else "no such folder"
            raise BadInput(f"gate={path}: {problem}; give the `out` folder of `agentbench calibrate`")
        try:
            fields = _read_fields(folder / "gate.json") | _read_fields(folder / "scores.json")
            return cls.model_validate(_from_format_1(fields) if "read_only" in fields else fields)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise BadInput(f"gate={path} is damaged ({problem}); restore it, or calibrate again") from None

    def save(self, folder: Path) -> None:
        with atomic_write(folder / "scores.json") as file:
            file.write(json.dumps({"format": FORMAT, **self.model_dump(include=_SCORES)}, separators=(",", ":")))
        write_json(folder / "gate.json", {"format": FORMAT, **self.model_dump(exclude=_SCORES)})

    @property
    def guarantee(self) -> str:
        """The guarantee and its assumption, in one sentence."""
        config, alpha = self.terms, f"{100 * self.terms.alpha:g}%"
        if self.effective_size is not None:
            return (
                f"No guarantee: the threshold aims at {alpha} of the target's runs being both accepted and "
                f"{config.harmed}, by estimated weights that leave {self.effective_size:.0f} effective {config.per}s "
                f"of {len(self.calibration)}."
            )
        bound = (
            f"On average over calibrations, at most {alpha} of all runs are accepted and yet {config.harm}"
            if config.control == "joint"
            else f"With {100 * (1 - config.delta):g}% confidence, at most {alpha} of the accepted runs {config.harm}"
        )
        policy = "mix of models" if len(self.policy.get("model", ())) > 1 else "policy"
        return (
            f"{bound}, counting every {config.per} alike, provided that new {config.per}s are drawn like the "
            f"{len(self.calibration)} calibration {config.per}s and played by the same {policy}."
        )

    def judge(
        self,
        run: Trajectory | Sequence[Mapping[str, Any]],
        *,
        model: str | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> Decision:
        """Judge a trajectory, or OpenAI-style chat messages, which have ended if the last is a reply with no call.

        With messages, give `model` and `tools` to have them checked against those of the calibration.
        """
        trajectory = run if isinstance(run, Trajectory) else from_messages(run, tools=tools, model=model)
        return decide(self, trajectory, extract_features(trajectory, self.tool_writes), traits_of(trajectory, {}))

    def monitor(self) -> Monitor:
        """Return a new monitor with both drift alarms."""
        return Monitor(self.reference, self.terms.control, self.ceiling, self.terms.delta)


def has_ended(trajectory: Trajectory) -> bool:
    return trajectory.stop not in _UNENDED_REASONS


def decide(gate: Gate, trajectory: Trajectory, features: StepFeatures, traits: Traits) -> Decision:
    explanation = gate.score.explain(features)
    flagged = explanation.risk >= gate.threshold and trajectory.stop != "outage"
    reasons = (explanation.reasons or ("it lacks what good runs have",)) if flagged else ()
    caveats = policy_differences(gate.policy, traits)
    if gate.effective_size is not None:
        caveats.append("the calibration was weighted")
    if not has_ended(trajectory):
        reasons = (*reasons, _UNENDED_REASONS[trajectory.stop])
        caveats.append("only finished runs were calibrated")
    return Decision(
        id=trajectory.id,
        risk=explanation.risk,
        accept=has_ended(trajectory) and not flagged,
        task_id=trajectory.task.id,
        flagged=flagged,
        step=explanation.step if flagged and trajectory.steps else None,
        reasons=reasons,
        step_risks=explanation.step_risks if trajectory.steps else (),
        caveat=f"no guarantee: {'; '.join(caveats)}" if caveats else None,
    )


class _Format1(Record):
    """The fields of a format 1 gate that name its tools."""

    model_config = ConfigDict(extra="ignore")

    read_only: tuple[str, ...]
    score: RiskModel


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Pin what format 1 decided for each tool that the gate names, since its score was fitted on those decisions.

    In format 1 a tool read if it was listed under `read_only`, or had one of these words anywhere in its name.
    """
    read_words = {
        "get", "list", "search", "find", "read", "fetch", "look", "lookup", "query", "view", "show", "check", "count",
        "describe", "retrieve", "browse", "calculate", "compute", "think", "grep", "glob", "ls", "is", "can",
    }  # fmt: skip
    old = _Format1.model_validate(fields)
    called = [name.removeprefix("tool ") for name in old.score.columns.names if name.startswith("tool ")]
    tool_writes = {name: read_words.isdisjoint(split_tokens(split_camel_case(name)).words) for name in called}
    kept = {key: value for key, value in fields.items() if key != "read_only"}
    return kept | {"score": old.score, "tool_writes": tool_writes | dict.fromkeys(old.read_only, False)}


def _read_fields(file: Path) -> dict[str, Any]:
    with versioned.read_versioned(file, FORMAT, "restore it, or calibrate again") as fields:
        return fields
