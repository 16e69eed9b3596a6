"""What SFT and GRPO share as TRL trainers: their arguments, their update, their progress and their checkpoints."""

import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback

from agentbench.files import writing
from agentbench.models.hardware import out_of_memory
from agentbench.training import distributed, packing
from agentbench.training.config import Memory
from agentbench.training.data.segments import Segment
from agentbench.training.lora import lora_in_place
from agentbench.training.muon import Muon

Row = dict[str, Any]  # one step's figures: `stage`, `step`, and such as `loss`
_CHECKPOINTS_A_STAGE = 8  # at least
_MOST_SECONDS = 30  # of finished steps that a checkpoint does not hold
_LESS_MEMORY = "lower memory.tokens or set memory.recompute=true, and the training goes on from its last checkpoint"
_DRAWS = "draws"  # our key in a checkpoint's trainer_state.json


class Draws(Protocol):
    """What chooses each step's tasks or traces. A checkpoint holds its state."""

    @property
    def state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class Stage:
    name: str
    folder: Path  # for its checkpoints
    seed: int
    on_step: Callable[[Row], None]
    should_stop: Callable[[int], bool] = lambda step: False  # asked after each update
    memory: Memory = field(default_factory=Memory)

    def arguments(self, kind: Callable[..., Any], model: Any, steps: int, learning_rate: float, **own: Any) -> Any:
        """A TRL config of this `kind`."""
        shared = {
            "output_dir": str(self.folder),
            "max_steps": steps,
            "learning_rate": learning_rate,
            "seed": self.seed,
            "use_cpu": model.device.type == "cpu",
            "bf16": False,  # the weights are already in the precision that suits the device
            "activation_checkpointing": self.memory.recompute,
            "save_steps": max(1, steps // _CHECKPOINTS_A_STAGE),
            "save_total_limit": 2,  # one is whole while the next is written
            "logging_steps": 1,
            "disable_tqdm": True,
            "report_to": "none",
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
        }
        arguments = kind(**(shared | own))
        arguments._n_gpu = min(arguments.n_gpu, 1)  # or the trainer would scatter a pack over several GPUs
        return arguments

    def train(self, trainer: Any, draws: Draws, shown: Callable[[str], bool]) -> list[Row]:
        """Trains from the last whole checkpoint, if there is one. Gives a row for every step."""
        stage, saved = self, time.monotonic()

        def row(logs: dict[str, Any], step: int) -> Row:
            known = {name: value for name, value in logs.items() if shown(name) and value is not None}
            return {"stage": stage.name, "step": step, **{name: x for name, x in known.items() if math.isfinite(x)}}

        class Watcher(TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                state.stateful_callbacks[_DRAWS] = draws.state
                control.should_save |= distributed.on_main_process(lambda: time.monotonic() - saved > _MOST_SECONDS)
                if trainer.diverged or stage.should_stop(state.global_step):
                    control.should_training_stop = True
                    control.should_save = False  # a training that resumed from here would go on past the stop
                trainer.model.train()  # after a validation, TRL would keep this step's figures for the next one's row

            def on_save(self, *_: Any, **__: Any) -> None:
                nonlocal saved
                saved = time.monotonic()

            def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
                if "loss" in logs:
                    stage.on_step(row(logs, state.global_step))

        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Watcher())
        if last := distributed.on_main_process(self._last_checkpoint):
            draws.restore(json.loads(last.read_bytes())["stateful_callbacks"][_DRAWS])
        trainer.train(resume_from_checkpoint=last and str(last.parent))
        return [row(logs, logs["step"]) for logs in trainer.state.log_history if "loss" in logs]

    def _last_checkpoint(self) -> Path | None:
        """The trainer writes its state last, so a checkpoint that has one to the end is whole. Others are removed."""
        states = [folder / "trainer_state.json" for folder in self.folder.glob("checkpoint-*")]
        whole = [file for file in states if file.exists() and file.read_bytes().endswith(b"\n}\n")]
        for torn in set(states).difference(whole):
            shutil.rmtree(torn.parent)
        return max(whole, key=lambda file: int(file.parent.name.partition("-")[2]), default=None)


class InPacks:
    """Mixed into a TRL trainer. Its `compute_loss` takes the gradient itself, so the trainer's own pass adds none."""

    model: Any
    args: Any
    optimizer: Any
    stage: Stage
    diverged = False

    def learn(self, segments: Sequence[Segment], weights: Sequence[Tensor], temperature: float = 1.0) -> list[float]:
        """`packing.learn`, averaged over the team."""
        with lora_in_place(self.model), out_of_memory("training", _LESS_MEMORY):
            sums = packing.learn(self.model, segments, weights, self.stage.memory.tokens, temperature)
        distributed.average_gradients(self.model.parameters())
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        if not torch.nn.utils.get_total_norm(gradients).isfinite():
            logging.getLogger("agentbench").warning(
                f"{self.stage.name.upper()} stops here: its gradient is no longer finite. Lower its learning_rate, "
                "or set model.dtype=float32."
            )
            self.model.zero_grad()
            self.diverged = True
            return [0.0] * len(sums)
        return sums

    def read(self, segments: Sequence[Segment], temperature: float) -> list[Tensor]:
        with out_of_memory("training", _LESS_MEMORY):
            return packing.read(self.model, segments, self.stage.memory.tokens, temperature)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        """An adapter from elsewhere may train more than LoRA's matrices, and then gets AdamW."""
        trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        if not all(weight.ndim == 2 and "lora_" in name for name, weight in trained.items()):
            return super().create_optimizer(*args, **kwargs)  # type: ignore[misc]
        self.optimizer = Muon(trained.values(), self.args.learning_rate)
        return self.optimizer

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with writing(self.stage.folder, Exception):
            super()._save_checkpoint(*args, **kwargs)  # type: ignore[misc]

    def _send_telemetry(self) -> None:
        """TRL reports each new trainer to the Hub. Nothing leaves the machine unless the user asks."""

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """A checkpoint needs none."""
