"""TRL's trainers, made to call our step function. This is the only file that uses TRL's private names.

TRL keeps the GRPO loss, gradient clipping, the learning-rate schedule and resumable checkpoints. Our samplers choose
each batch, so a trainer's dataset is a placeholder that only counts the steps, and packing.py runs the model.
"""

import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback, Trainer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.trainer.utils import use_adapter

from agentbench.files import reporting_full_disk
from agentbench.models.engine.linear import lora_in_place
from agentbench.models.hardware import out_of_memory
from agentbench.models.loaded import LoadedModel
from agentbench.training import distributed, packing
from agentbench.training.config import GrpoSettings, MemorySettings
from agentbench.training.data.samplers import BatchSampler, TaskSampler
from agentbench.training.data.segments import TokenSegment
from agentbench.training.muon import Muon

CurveRow = dict[str, Any]  # `stage`, `step`, and that step's metrics
_MAX_UNSAVED = 30  # seconds of finished steps
_LESS_MEMORY = "lower memory.tokens or set memory.recompute=true, and the training goes on from its last checkpoint"
_SAMPLERS, _SECONDS = "draws", "seconds"  # the keys of our own state in a checkpoint's trainer_state.json
_WARM_UP = 0.05  # of a stage


@dataclass(frozen=True)
class Stage:
    """What the pipeline gives to one stage's trainer."""

    name: str
    folder: Path  # for its checkpoints
    seed: int
    on_step: Callable[[CurveRow], None]
    should_stop: Callable[[int], bool] = lambda step: False  # called after each optimizer step
    memory: MemorySettings = field(default_factory=MemorySettings)
    seconds: float | None = None  # after which it ends. The learning rate then follows the clock

    def trl_arguments(self, module: Any, steps: int, learning_rate: float) -> dict[str, Any]:
        """Return the arguments that SFTConfig and GRPOConfig share."""
        return {
            "output_dir": str(self.folder),
            "max_steps": steps,
            "learning_rate": learning_rate,
            "lr_scheduler_type": "linear" if self.seconds is None else "constant",  # decay settles the batches' noise
            "seed": self.seed,
            "use_cpu": module.device.type == "cpu",
            "bf16": False,  # the weights are already in the precision that suits the device
            "activation_checkpointing": self.memory.recompute,
            "save_total_limit": 2,  # one is complete while the next is written
            "logging_steps": 1,
            "disable_tqdm": True,
            "report_to": "none",
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
        }


class PackedTrainer(Trainer):
    """A mixin that replaces a TRL trainer's forward and backward pass with a step function."""

    reported: tuple[str, ...]  # the prefixes of the metrics that go into the curve

    def __init__(self, model: LoadedModel, stage: Stage, config: Any, rows: list[Any], **kwargs: Any) -> None:
        self.stage, self.diverged, self._mixed_precision = stage, False, model.mixed_precision
        config._n_gpu = min(config.n_gpu, 1)  # or the trainer would scatter a pack over several GPUs
        if (device := model.module.device).type == "cuda":  # or the trainer would move the model to the first GPU
            config._setup_devices = config.distributed_state.device = device
            torch.cuda.set_device(device)
        dataset = Dataset.from_list(rows * config.max_steps * distributed.world_size())
        super().__init__(model.module, args=config, train_dataset=dataset, processing_class=model.tokenizer, **kwargs)

    def run(self, step: Callable[[], dict[str, float]], samplers: list[TaskSampler | BatchSampler]) -> list[CurveRow]:
        """Train, from the last checkpoint if there is one, and return the curve.

        `step` accumulates one batch's gradient, and returns its metrics, with `loss` among them.
        """
        self._step_function, self._samplers, self._saved_at = step, samplers, time.monotonic()
        callback = TrainerCallback()
        callback.on_step_end = lambda args, state, control, **_: self._after_step(control)
        self.remove_callback(PrinterCallback)
        self.add_callback(callback)
        last = distributed.on_main_process(lambda: _last_trainer_state(self.stage.folder))
        if last:
            for sampler in samplers:
                sampler.load_state_dict(_own_state(last)[_SAMPLERS])
        self._began = time.monotonic() - seconds_trained(self.stage.folder)
        self.train(resume_from_checkpoint=str(last.parent) if last else None)
        return [self._curve_row(logs) for logs in self.state.log_history if "loss" in logs]

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        self.model.train()
        before = self._share_done(self.state.global_step)
        metrics = self._step_function()
        if self.stage.seconds is not None:
            self.scale_next_step(min(1, self._share_done(self.state.global_step + 1) / _WARM_UP) * max(0, 1 - before))
        loss = metrics.pop("loss")
        self._metrics["train"].update({name: [value] for name, value in metrics.items()})
        return torch.tensor(loss, device=self.args.device)

    def backward_weighted(
        self, segments: Sequence[TokenSegment], weights: Sequence[Tensor], temperature: float = 1.0
    ) -> list[Tensor]:
        """Call `packing.backward_weighted`, average the gradient over the processes, and drop it if it diverged."""
        with lora_in_place(self.model, self._mixed_precision), out_of_memory("training", _LESS_MEMORY):
            terms = packing.backward_weighted(self.model, segments, weights, self.stage.memory.tokens, temperature)
        distributed.average_gradients(self.model.parameters())
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        if torch.nn.utils.get_total_norm(gradients).isfinite():
            return terms
        logging.getLogger("agentbench").warning(
            f"{self.stage.name.upper()} stops here: its gradient is no longer finite. Lower its learning_rate, "
            "or set model.dtype=float32."
        )
        self.model.zero_grad()
        self.diverged = True
        return [torch.zeros_like(row) for row in terms]

    def scale_next_step(self, factor: float) -> None:
        """Multiply the learning rate for one optimizer step. The scheduler then sets it anew."""
        for group in self.optimizer.param_groups if self.optimizer else ():
            group["lr"] *= factor

    def _share_done(self, steps: int) -> float:
        """Return how far the stage is, by its steps or by its time, whichever will end it first."""
        elapsed = distributed.on_main_process(lambda: time.monotonic() - self._began)
        return max(steps / self.args.max_steps, elapsed / (self.stage.seconds or math.inf))

    def _after_step(self, control: Any) -> None:
        """Ask for a checkpoint if the last is old, and end the stage if it diverged, is out of time or collapsed."""
        control.should_save |= distributed.on_main_process(lambda: time.monotonic() - self._saved_at > _MAX_UNSAVED)
        if self.diverged or self._share_done(0) >= 1 or self.stage.should_stop(self.state.global_step):
            control.should_training_stop = True
            control.should_save = False  # a training that resumed from here would go on past the stop
        self.model.train()  # in eval mode, after a validation, TRL would log this step's metrics with the next

    def log(self, logs: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        super().log(logs, *args, **kwargs)
        if "loss" in logs:
            self.stage.on_step(self._curve_row(self.state.log_history[-1]))

    def _curve_row(self, logs: dict[str, Any]) -> CurveRow:
        metrics = {name: value for name, value in logs.items() if name.startswith(self.reported)}
        finite = {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
        return {"stage": self.stage.name, "step": logs["step"], **finite}

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        """Use Muon, or TRL's AdamW for an adapter from elsewhere that trains more than LoRA's matrices."""
        trainable = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        if not all(weight.ndim == 2 and "lora_" in name for name, weight in trainable.items()):
            return super().create_optimizer(*args, **kwargs)
        self.optimizer = Muon(trainable.values(), self.args.learning_rate)
        return self.optimizer

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        self.state.stateful_callbacks[_SAMPLERS] = {k: v for s in self._samplers for k, v in s.state_dict().items()}
        self.state.stateful_callbacks[_SECONDS] = time.monotonic() - self._began
        with reporting_full_disk(self.stage.folder, Exception):
            super()._save_checkpoint(*args, **kwargs)
        self._saved_at = time.monotonic()

    def _send_telemetry(self) -> None:
        """Do nothing, where TRL would report each new trainer to the Hub."""

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since a checkpoint needs no card."""


class PackedSftTrainer(PackedTrainer, SFTTrainer):
    reported = ("loss",)

    def __init__(self, model: LoadedModel, stage: Stage, steps: int, learning_rate: float) -> None:
        config = SFTConfig(
            **stage.trl_arguments(model.module, steps, learning_rate),
            per_device_train_batch_size=1,
            warmup_steps=int(steps * _WARM_UP),
            save_steps=max(1, steps // 8),  # at least eight checkpoints
            max_length=None,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        placeholder = {"input_ids": torch.zeros(1, 1, dtype=torch.long)}
        super().__init__(model, stage, config, [{"input_ids": [0]}], data_collator=lambda _: placeholder)


class PackedGrpoTrainer(PackedTrainer, GRPOTrainer):
    reported = ("rollout_", "tied_share", "guided_share", "unfinished", "kl", "rehearsal_loss")

    def __init__(self, model: LoadedModel, stage: Stage, settings: GrpoSettings, steps: int) -> None:
        config = GRPOConfig(
            **stage.trl_arguments(model.module, steps, settings.learning_rate),
            per_device_train_batch_size=settings.group,
            num_generations=settings.group,
            temperature=settings.temperature,
            beta=settings.beta,
            loss_type="dapo",  # a sum over tokens, divided by the whole batch's count
            save_steps=1,  # a step's rollouts cost far more than a checkpoint
        )
        # TRL requires a reward function, and never calls it: `backward_policy_loss` is given the advantages.
        super().__init__(model, stage, config, [{"prompt": ""}], reward_funcs=lambda **_: [])
        self.aux_loss_enabled = False  # the router of a mixture of experts is not trained

    def train(self, *args: Any, **kwargs: Any) -> None:
        super().train(*args, **kwargs)
        if self.beta:
            self.model.delete_adapter("ref")  # TRL's frozen copy, for the KL term

    def backward_policy_loss(self, segments: Sequence[TokenSegment], advantages: Sequence[float]) -> float:
        """Backpropagate TRL's GRPO loss, given an advantage for each trained token, and return the loss.

        The chain rule is applied in two halves. The loss's gradient with respect to the log-probabilities is a weight
        for each token, and `backward_weighted` takes those through the model. On policy and with no KL term, a weight
        is -advantage / tokens whatever the log-probability, so zeros stand in for them and a forward pass is saved.
        """
        self.model.train()  # rollouts leave it in eval mode
        row = torch.tensor([advantages], device=self.args.device)  # DAPO's loss ignores rows, so one needs no padding
        ones = torch.ones_like(row, dtype=torch.long)  # not the loss mask: the row has only the trained tokens
        inputs = dict.fromkeys(("prompt_ids", "prompt_mask", "completion_ids", "completion_mask"), ones)
        inputs |= {"advantages": row, "num_items_in_batch": self.accelerator.gather(ones.sum()).sum()}
        if self.beta:
            with use_adapter(self.model, "ref"):
                inputs["ref_per_token_logps"] = self._token_logprobs(segments)
        self._logprobs = (self._token_logprobs(segments) if self.beta else torch.zeros_like(row)).requires_grad_()
        loss = self._compute_loss(self.model, inputs)
        (weights,) = torch.autograd.grad(loss, self._logprobs)
        self.backward_weighted(segments, weights[0].split([len(s.steps) for s in segments]), self.temperature)
        return loss.item()

    def _token_logprobs(self, segments: Sequence[TokenSegment]) -> Tensor:
        with out_of_memory("training", _LESS_MEMORY):
            logprobs = packing.token_logprobs(self.model, segments, self.stage.memory.tokens, self.temperature)
        return torch.cat([torch.zeros(0, device=self.args.device), *logprobs])[None]

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor, None]:
        """Stand in for the forward pass of `_compute_loss`."""
        return self._logprobs, torch.zeros_like(self._logprobs), None


def seconds_trained(folder: Path) -> float:
    """Return how long an interrupted stage had run, at its last checkpoint."""
    last = distributed.on_main_process(lambda: _last_trainer_state(folder))
    return float(_own_state(last).get(_SECONDS, 0)) if last else 0.0


def _own_state(trainer_state: Path) -> dict[str, Any]:
    return dict(json.loads(trainer_state.read_bytes())["stateful_callbacks"])


def _last_trainer_state(folder: Path) -> Path | None:
    """Delete the half-written checkpoints, and return the newest trainer_state.json, which is written last."""
    states = [checkpoint / "trainer_state.json" for checkpoint in folder.glob("checkpoint-*")]
    complete = [file for file in states if file.exists() and file.read_bytes().endswith(b"\n}\n")]
    for partial in set(states).difference(complete):
        shutil.rmtree(partial.parent)
    return max(complete, key=lambda file: int(file.parent.name.partition("-")[2]), default=None)
