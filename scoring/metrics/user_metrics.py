"""Metrics from the user's scorer functions. The run's folder stores them, so no later command runs the user's code."""

from collections.abc import Sequence
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.files import write_json
from agentbench.records import Trajectory, listed
from agentbench.scoring.episode.score import Score
from agentbench.scoring.episode.user_scorer import UserScorer
from agentbench.scoring.metrics.definitions import SCORER
from agentbench.versioned import read_versioned

FORMAT = 1
_FILE = "scorers.json"


def load_scorers(targets: str | list[str]) -> list[UserScorer]:
    scorers: dict[str, UserScorer] = {}
    for target in dict.fromkeys(listed(targets)):
        scorer = UserScorer("scorers", target)
        if scorers.setdefault(scorer.name, scorer) is not scorer:
            raise BadInput(f'scorers: two are named "{scorer.name}", which also names the figure; rename one')
    return list(scorers.values())


class UserMetrics:
    """Computes the metrics of `scorers`, replacing the stored ones. With None, it reads the stored ones."""

    def __init__(self, folder: Path, scorers: Sequence[UserScorer] | None) -> None:
        self._path, self._scorers = folder / _FILE, scorers
        self._values: dict[str, dict[str, float]] = {scorer.name: {} for scorer in scorers or ()}  # by scorer, episode
        if scorers is None and self._path.exists():
            with read_versioned(self._path, FORMAT, "delete it, and score again with scorers=…") as stored:
                for name, values in stored["scorers"].items():
                    self._values[name] = {episode: float(value) for episode, value in values.items()}

    def added_to(self, score: Score, episode: Trajectory) -> Score:
        if not self._values or episode.stop == "outage":
            return score
        for scorer in self._scorers or ():
            if (value := scorer(episode, score)) is None:
                continue
            if not 0 <= value <= 1:  # the intervals hold only within known bounds
                fix = "return True, False, a number from 0 to 1, or None to leave the episode out"
                raise BadInput(f'{scorer.place}: it returned {value:g} for episode "{episode.id}"; {fix}')
            self._values[scorer.name][episode.id] = value
        metrics = {SCORER + name: values.get(episode.id) for name, values in self._values.items()}
        return score.model_copy(update={"figures": score.figures | metrics})

    def save(self) -> None:
        if self._scorers:
            write_json(self._path, {"format": FORMAT, "scorers": self._values})
        elif self._scorers is not None:
            self._path.unlink(missing_ok=True)
