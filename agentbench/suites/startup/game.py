"""The company as a `Game`: metrics and a reward, read from the outcome that an episode stored.

Scoring imports this for every run, so the simulation is imported only where it is played.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from statistics import fmean
from typing import Any

from agentbench.episode import Policy
from agentbench.errors import BadInput
from agentbench.records import Task, Trajectory
from agentbench.suites.game import GameMetric
from agentbench.suites.startup.market import CHANNELS, WEEK
from agentbench.versioned import require_format

_FORMAT = 1
_LEVERS = {"budgets": "prices", "rival": "prices", "channel": "marketing", "taste": "research"}
_PRICE_MOVE = 1.05
_HOLD = 3  # weeks that an answer must stand, so that a passing fluke is none
_REWARD_SCALE = 2_000  # dollars a day above idle that earn a reward of 0.75
_METRICS = {
    "final_cash": GameMetric("Final cash", "dollars", 1, "On the last day, or at bankruptcy", signed=True),
    "survival": GameMetric("Survival", "rate", 1, "Companies that never ran out of cash"),
    "days_survived": GameMetric("Days survived", "count", 1, "Until bankruptcy or the last day"),
    "drawdown": GameMetric("Drawdown", "rate", -1, "The deepest fall of cash from an earlier peak"),
    "forecast_coverage": GameMetric("Forecast coverage", "rate", 0, "Intervals that held the cash; 80% is asked for"),
    "forecast_width": GameMetric("Forecast width", "count", -1, "As a share of the starting cash"),
    "shifts_answered": GameMetric("Shifts answered", "rate", 1, "Market shifts after which the right lever moved"),
    "weeks_to_react": GameMetric("Weeks to react", "count", -1, "To a shift that was answered"),
    "weeks_forced": GameMetric("Weeks ended for it", "count", -1, "The agent did not end them itself"),
}


class CompanyGame:
    metrics: Mapping[str, GameMetric] = _METRICS
    main_metric = "final_cash"
    episode_metrics: tuple[str, ...] = ("final_cash", "days_survived", "drawdown", "weeks_forced")
    curve_title = "Cash"
    curve_caption = "Cash by day, for each seed. The baselines meet the same luck. A line ends at bankruptcy."

    def has_task(self, task: Task) -> bool:
        return bool(task.world) and any(check.tool == "verdict" for check in task.state)

    def has_outcome(self, trajectory: Trajectory) -> bool:
        outcome = trajectory.outcome
        if outcome.get("game") != "startup" or "format" not in outcome or trajectory.stop == "outage":
            return False
        require_format(f'the outcome of episode "{trajectory.id}"', outcome["format"], _FORMAT)
        return True

    def reference_policy(self) -> Policy:
        from agentbench.suites.startup.baseline_model import reference_policy

        return reference_policy()

    def measure(self, trajectory: Trajectory) -> dict[str, float | None]:
        game = trajectory.outcome
        cash = game["cash"]
        # A bankrupt company keeps its last balance, so a forecast that did not see it coming is a miss.
        forecasts = [(row["low"], cash[min(row["due"], len(cash) - 1)], row["high"]) for row in game["forecasts"]]
        reactions = _reactions(game["shifts"], game["settings"])
        return {
            "final_cash": cash[-1],
            "survival": float(not game["bankrupt"]),
            "days_survived": float(len(cash) - 1 - game["bankrupt"]),
            "drawdown": max(1 - max(now, 0) / peak for now, peak in zip(cash, accumulate(cash, max), strict=True)),
            "forecast_coverage": _mean([low <= actual <= high for low, actual, high in forecasts]),
            "forecast_width": _mean([high / cash[0] - low / cash[0] for low, _, high in forecasts]),
            "weeks_to_react": _mean([weeks for weeks in reactions if weeks is not None]),
            "shifts_answered": _mean([weeks is not None for weeks in reactions]),
            "weeks_forced": float(game["weeks_forced"]),
        }

    def reward(self, trajectory: Trajectory) -> float:
        """Squash the final cash into 0 to 1 with a softsign. Doing nothing on the same seed earns 0.5."""
        game = trajectory.outcome
        gain: float = (game["cash"][-1] - game["idle_cash"]) / (_REWARD_SCALE * game["days"])
        return 0.5 + 0.5 * gain / (1 + abs(gain))

    def curve(self, trajectory: Trajectory) -> list[float]:
        """Return the cash at the end of each day, from day 0 to the last or to bankruptcy."""
        return list(trajectory.outcome["cash"])

    def baseline_curves(self, task: Task) -> dict[str, list[float]]:
        return _baseline_curves(json.dumps(task.world)) if self.has_task(task) else {}


@lru_cache(maxsize=256)
def _baseline_curves(world: str) -> dict[str, list[float]]:
    from agentbench.suites.startup.baselines import PLAYERS, simulate

    try:
        return {name: simulate(json.loads(world), PLAYERS[name])["cash"] for name in ("rules", "idle", "random")}
    except BadInput:  # another game's world
        return {}


def _reactions(shifts: list[dict[str, Any]], settings: list[dict[str, Any]]) -> list[int | None]:
    """Return for each shift the weeks until its lever moved the right way, or None if its next shift came first.

    Left out are a shift that the settings already suited, and one too near the end for an answer to show.
    """
    reactions = []
    for index, shift in enumerate(shifts):
        lever, start = _LEVERS[shift["kind"]], shift["day"] // WEEK
        later = (other["day"] // WEEK for other in shifts[index + 1 :] if _LEVERS[other["kind"]] == lever)
        end = next(later, len(settings))
        before = settings[start]  # chosen before the shift could be seen
        if len(settings) - start > _HOLD and not _answers_shift(shift, before, before):
            answered = [_answers_shift(shift, before, week) for week in settings[start : end + _HOLD - 1]]
            held = (weeks for weeks in range(len(answered)) if sum(answered[weeks : weeks + _HOLD]) == _HOLD)
            reactions.append(next(held, None))
    return reactions


def _answers_shift(shift: dict[str, Any], before: dict[str, Any], now: dict[str, Any]) -> bool:
    toward = shift["toward"]
    if shift["kind"] == "channel":
        return all(now[toward] > now[other] for other in CHANNELS if other != toward)
    if shift["kind"] == "taste":
        return bool(now["focus"] == toward and now["research"] > 0)
    change: float = (now["basic"] / before["basic"] * now["pro"] / before["pro"]) ** 0.5
    return change >= _PRICE_MOVE if toward == "up" else change <= 1 / _PRICE_MOVE


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
