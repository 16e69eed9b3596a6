"""Validation chooses among the checkpoints, and tells a collapse from noise."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from peft import load_peft_weights, set_peft_model_state_dict

from agentbench.files import write_json, writing
from agentbench.records import Record, Task
from agentbench.training import distributed
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.versioned import read_versioned

FORMAT = 1
START = "start"  # the model as the training found it
_ERRORS, _SHARE = 3, 0.1  # a collapse is a fall by more standard errors, and more of the best reward, than these


class Candidate(Record):
    name: str
    rewards: tuple[float | None, ...]  # for each validation task; None for an episode that cannot be scored
    success: float | None  # None where no task has a check, as in a game
    midway: bool = False  # from within a stage: its weights are kept only while it is the best

    @property
    def reward(self) -> float | None:
        known = [reward for reward in self.rewards if reward is not None]
        return fmean(known) if known else None


class CheckpointSelector:
    """Keeps its candidates in `folder`, each with its weights in a folder of its name. None is played twice."""

    def __init__(
        self,
        module: Any,
        folder: Path,
        tasks: Sequence[Task],
        earn: Callable[[str, Sequence[Task]], list[EpisodeReward | None]],
    ) -> None:
        self._module, self._folder, self._tasks, self._earn = module, folder, tasks, earn
        self._file = folder / "validation.json"
        self.candidates: dict[str, Candidate] = {}
        if self._file.exists():
            with read_versioned(self._file, FORMAT, "restore it, or train into another `out`") as stored:
                self.candidates = {found.name: found for found in map(Candidate.model_validate, stored["candidates"])}
        if not self.candidates:
            self._save(START)

    @property
    def best(self) -> Candidate:
        """Of equals the later wins, as it does with no validation task."""
        return max(reversed(self.in_order()), key=_merit)

    @property
    def weights(self) -> Path:
        return self._folder / (self.best.name if self.candidates else START)

    def consider(self, name: str, midway: bool = False) -> Candidate:
        """The weights as they are now."""
        if name not in self.candidates:
            self._save(name)
            self.candidates[name] = candidate_of(name, self._earn(name, self._tasks), midway)
            self._store()
        return self.candidates[name]

    def consider_start(self) -> None:
        """An untrained model is slow to fail, so it plays only until it cannot match the best one's successes."""
        if START in self.candidates:
            return
        self._load(self._folder / START)
        beat = self.best.success if self.candidates else None
        enough = len(self._tasks) - round((beat or 0) * len(self._tasks)) + 1
        earned = self._earn(START, self._tasks[:enough])
        if beat and candidate_of(START, earned).success == 0:
            self.candidates[START] = Candidate(name=START, rewards=(), success=None)
        else:
            self.candidates[START] = candidate_of(START, earned + self._earn(START, self._tasks[enough:]))
        self._store()

    def has_collapsed(self, candidate: Candidate) -> bool:
        pairs = zip(self.best.rewards, candidate.rewards, strict=False)
        falls = [best - now for best, now in pairs if best is not None and now is not None]
        if len(falls) < _ERRORS:
            return False
        return fmean(falls) > max(_ERRORS * stdev(falls) / len(falls) ** 0.5, _SHARE * abs(self.best.reward or 0))

    def go_back_to_best(self, before: str) -> None:
        """The best of the stages before this one, whatever an earlier attempt at this one has added since."""
        earlier = [each for each in self.in_order() if not each.midway and each.name != before]
        self._load(self._folder / (max(reversed(earlier), key=_merit).name if earlier else START))

    def in_order(self) -> list[Candidate]:
        return sorted(self.candidates.values(), key=lambda candidate: candidate.name != START)

    def _store(self) -> None:
        stored = {"format": FORMAT, "candidates": [candidate.model_dump() for candidate in self.in_order()]}
        distributed.on_main_process(lambda: write_json(self._file, stored))
        for candidate in self.candidates.values():
            if candidate.midway and candidate != self.best and distributed.is_main_process():
                shutil.rmtree(self._folder / candidate.name, ignore_errors=True)

    def _save(self, name: str) -> None:
        folder = self._folder / name
        options = {"selected_adapters": ["default"], "save_embedding_layers": False}
        with writing(folder, Exception):
            distributed.on_main_process(lambda: self._module.save_pretrained(folder, **options))

    def _load(self, folder: Path) -> None:
        set_peft_model_state_dict(self._module, load_peft_weights(str(folder), device=str(self._module.device)))


def candidate_of(name: str, earned: Sequence[EpisodeReward | None], midway: bool = False) -> Candidate:
    solved = [each.parts["success"] == 1 for each in earned if each and "success" in each.parts]
    rewards = tuple(each.total if each else None for each in earned)
    return Candidate(name=name, rewards=rewards, success=fmean(solved) if solved else None, midway=midway)


def _merit(candidate: Candidate) -> float:
    return float("-inf") if candidate.reward is None else candidate.reward
