"""The record that planning hands to the pipeline. Importing it loads neither torch nor TRL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentbench.models.local import LocalModel
from agentbench.records import Task
from agentbench.runner import EpisodeConfig
from agentbench.training.config import TrainingSettings
from agentbench.training.data.segments import EncodedTraces
from agentbench.training.data.sft_dataset import SftDataset
from agentbench.training.rewards.reward import Rewarder


@dataclass(frozen=True)
class TrainingJob:
    """The user's settings, and all that can be derived from them before the weights load."""

    settings: TrainingSettings
    config: dict[str, Any]  # what config.yaml holds
    model: LocalModel
    episode_config: EpisodeConfig
    train_tasks: Sequence[Task]
    validation_tasks: Sequence[Task]
    rewarder: Rewarder
    dataset: SftDataset
    encoded: EncodedTraces  # the dataset as tokens, before any round adds to it
