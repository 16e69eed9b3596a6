import pytest

from agentbench import BadInput, Task, Trajectory
from agentbench.suites.bundled import game_of_episode, game_of_task
from agentbench.suites.loading import load_suite
from agentbench.suites.startup.baselines import rules, simulate
from agentbench.suites.startup.game import CompanyGame

COMPANY = CompanyGame()
STANDING = {"basic": 40, "pro": 120, "search": 0, "social": 0, "events": 0, "research": 0, "focus": "speed"}


def game(stop="answer", **changes):
    outcome = {
        "game": "startup", "format": 1, "days": 4, "cash": [100, 200, 50, 120, 90], "bankrupt": False, "idle_cash": 90,
        "weeks_forced": 2, "forecasts": [], "shifts": [], "settings": [],
    }  # fmt: skip
    return Trajectory(id="a", task=Task(id="a", prompt="Go"), stop=stop, outcome=outcome | changes)


def forecast(due, low, high):
    return {"day": 0, "due": due, "low": low, "high": high}


def test_figures_of_a_game_with_no_forecast_and_no_shift():
    assert COMPANY.measure(game()) == {
        "final_cash": 90, "survival": 1, "days_survived": 4, "drawdown": 0.75, "forecast_coverage": None,
        "forecast_width": None, "weeks_to_react": None, "shifts_answered": None, "weeks_forced": 2,
    }  # fmt: skip


def test_a_forecast_that_missed_the_bankruptcy_is_a_miss():
    forecasts = [forecast(1, 60, 60), forecast(4, 10, 90), forecast(4, -20, 20)]
    metrics = COMPANY.measure(game(cash=[100, 60, -5], bankrupt=True, forecasts=forecasts))
    assert (metrics["survival"], metrics["days_survived"], metrics["drawdown"], metrics["final_cash"]) == (0, 1, 1, -5)
    assert (metrics["forecast_coverage"], metrics["forecast_width"]) == pytest.approx((2 / 3, 0.4))


@pytest.mark.parametrize(
    ("kind", "toward", "changes", "weeks", "answered"),
    [
        ("channel", "social", {5: {"social": 10}}, 3, 1),
        ("channel", "social", {5: {"social": 10, "search": 10}}, None, 0),
        ("channel", "social", {3: {"social": 10}, 5: {"social": 0}, 8: {"social": 10}}, 6, 1),
        ("channel", "social", {0: {"social": 10}}, None, None),
        ("taste", "security", {3: {"focus": "security"}, 6: {"research": 10}}, 4, 1),
        ("budgets", "down", {4: {"basic": 30}}, 2, 1),
        ("rival", "up", {4: {"basic": 30}}, None, 0),
        ("rival", "up", {4: {"basic": 41}}, None, 0),
    ],
    ids=["moved", "hedged", "fluke first", "suited already", "funded later", "cut", "wrong way", "too little"],
)
def test_a_shift_is_answered_once_its_lever_moves_its_way_and_stays(kind, toward, changes, weeks, answered):
    settings = [STANDING | changes.get(0, {})]
    for week in range(1, 12):
        settings.append(settings[-1] | changes.get(week, {}))
    metrics = COMPANY.measure(game(shifts=[{"day": 14, "kind": kind, "toward": toward}], settings=settings))
    assert (metrics["weeks_to_react"], metrics["shifts_answered"]) == (weeks, answered)


def test_an_answer_after_the_levers_next_shift_belongs_to_that_one():
    shifts = [
        {"day": day, "kind": kind, "toward": "up"} for day, kind in ((7, "rival"), (35, "budgets"), (70, "rival"))
    ]
    metrics = COMPANY.measure(game(shifts=shifts, settings=[STANDING] * 7 + [STANDING | {"pro": 200}] * 5))
    assert (metrics["weeks_to_react"], metrics["shifts_answered"]) == (2, 0.5)  # the third came too late to count


def test_the_reward_rises_with_cash_and_is_a_half_for_doing_nothing():
    rewards = [COMPANY.reward(game(cash=[100, final])) for final in (-1e6, 0, 90, 8090, 1e9)]
    assert rewards == sorted(set(rewards))
    assert (rewards[0] > 0, rewards[2], rewards[3], rewards[-1] < 1) == (True, 0.5, 0.75, True)


@pytest.mark.parametrize("other", [game(stop="outage"), game(game="chess")])
def test_any_other_episode_has_no_game(other):
    assert (game_of_episode(other), game_of_task(other.task), COMPANY.baseline_curves(other.task)) == (None, None, {})


def test_the_outcome_of_a_newer_release_is_refused():
    with pytest.raises(BadInput, match=r"format 2\b.*\b1\b"):
        game_of_episode(game(format=2))


def test_the_baselines_curves_are_of_the_tasks_own_world():
    task = load_suite("startup-short").tasks[0]
    curves, outcome = COMPANY.baseline_curves(task), simulate(task.world, rules)
    assert list(curves) == ["rules", "idle", "random"]
    assert (curves["rules"], curves["idle"][-1]) == (outcome["cash"], outcome["idle_cash"])
