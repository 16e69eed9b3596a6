"""The settings of a gate: which risk it bounds, at what level, and with what confidence."""

from typing import Literal

from pydantic import Field

from agentbench.records import Record

Control = Literal["joint", "accepted"]
Per = Literal["task", "group"]


class GateConfig(Record):
    alpha: float = Field(gt=0, lt=1)
    control: Control = "joint"
    delta: float = Field(default=0.1, gt=0, lt=1)
    loss: str = "failure"
    per: Per = "task"

    @property
    def harm(self) -> str:
        """The verb phrase for a bad run, as in "runs that fail"."""
        return "fail" if self.loss == "failure" else f"are labelled {self.loss}"

    @property
    def harmed(self) -> str:
        return "failed" if self.loss == "failure" else f"labelled {self.loss}"
