import json
import os
import subprocess
import sys
from contextlib import closing, suppress
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbench import Call, Message, Reply
from agentbench.errors import BadInput, ToolError
from agentbench.files import digest
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import select
from agentbench.suites.startup.baseline_model import reference_policy
from agentbench.suites.startup.baselines import PLAYERS, idle, rules, simulate
from agentbench.suites.startup.books import SCHEMA
from agentbench.suites.startup.briefing import read_briefing
from agentbench.suites.startup.business import START_CASH
from agentbench.suites.startup.market import CHANNELS, FEATURES, TOPICS
from agentbench.suites.startup.tools import HIDDEN, Company


def begun(**world):
    company = Company()
    company.begin({"seed": 1} | world)
    return closing(company)


def week(company):
    company.end_week()
    text = company.after_reply(stopped=False)["briefing"]
    return text and read_briefing(text)


def says(*moves):
    return Message(role="assistant", calls=tuple(Call(name=name, arguments=json.dumps(a)) for name, a in moves))


def episode(name, policy, max_steps=None):
    suite, trajectories = load_suite(name), []
    config = EpisodeConfig(suite, max_steps or suite.max_steps)
    run_sync(run_episodes(config, [(select(suite)[0], 0)], lambda *_: policy, 1, trajectories.append))
    return trajectories[0]


def holding(*moves):
    return lambda briefing, seed: [] if briefing.day else list(moves)


dollars = st.floats(-100, 60_000) | st.floats()
prices = st.floats(-5, 300)
moves = st.one_of(
    st.tuples(st.just("set_prices"), st.fixed_dictionaries({"basic": prices, "pro": prices})),
    st.tuples(st.just("set_marketing"), st.dictionaries(st.sampled_from(CHANNELS), dollars)),
    st.tuples(st.just("set_capacity"), st.fixed_dictionaries({"servers": st.integers(-5, 8000)})),
    st.tuples(st.just("set_support"), st.fixed_dictionaries({"staff": st.integers(-5, 300)})),
    st.tuples(st.just("set_research"), st.fixed_dictionaries({"budget": dollars, "focus": st.sampled_from(FEATURES)})),
    st.tuples(st.just("buy_report"), st.fixed_dictionaries({"topic": st.sampled_from(TOPICS)})),
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 5), st.booleans(), st.lists(st.lists(moves, max_size=3), max_size=10))
def test_the_books_balance_on_every_day_whatever_is_done(seed, established, weeks):
    with begun(seed=seed, days=80, established=established) as company:
        for planned in weeks:
            for tool, arguments in planned:
                with suppress(ToolError):
                    getattr(company, tool)(**arguments)
            if not week(company):
                break
        outcome = company.finish()
        for faults in (
            "SELECT day FROM operations o WHERE abs(cash - (SELECT sum(amount) FROM ledger WHERE day <= o.day)) > .005",
            "SELECT day FROM sales s WHERE abs(price * (signups + renewals)"
            " - (SELECT total(amount) FROM ledger WHERE day = s.day AND account = s.plan)) > .005",
            "SELECT s.day FROM sales s JOIN sales p ON p.day = s.day - 1 AND p.plan = s.plan"
            " WHERE s.customers != p.customers + s.signups - s.cancellations",
            "SELECT s.day FROM sales s JOIN sales p ON p.day = s.day - 30 AND p.plan = s.plan"
            " WHERE p.day > 0 AND s.renewals + s.cancellations != p.signups + p.renewals",
            "SELECT day FROM sales WHERE min(signups, renewals, cancellations, customers) < 0",
            "SELECT day FROM ledger WHERE (amount > 0) != (account IN ('basic', 'pro', 'capital'))",
        ):
            assert company.query(faults)["rows"] == [], faults
        assert company.query("SELECT sum(amount) FROM ledger")["rows"] == [[pytest.approx(outcome["final_cash"])]]
    assert min(outcome["cash"][:-1]) >= 0
    assert outcome["bankrupt"] == (outcome["final_cash"] < 0)
    assert outcome["bankrupt"] or len(outcome["cash"]) == 81


def test_luck_does_not_depend_on_calls():
    def busy(briefing, seed):
        detour = [("set_prices", {"basic": 999}), ("set_prices", {"basic": briefing.facts["settings"]["basic"]})]
        asks = [("buy_report", {"topic": topic}) for topic in TOPICS]
        return [*detour, *asks, ("query", {"sql": "SELECT count(*) FROM sales"})]

    quiet, loud = (simulate({"seed": 3, "days": 140}, player) for player in (idle, busy))
    assert loud["shifts"] == quiet["shifts"] != []
    assert loud["final_cash"] == pytest.approx(quiet["final_cash"] - 20 * 3 * 2000)


def test_a_report_is_late_and_the_same_whatever_else_was_bought():
    with begun() as alone, begun() as among:
        alone.buy_report("rival")
        for topic in (*TOPICS, "rival"):
            among.buy_report(topic)
        assert alone.query("SELECT * FROM reports")["rows"] == []
        assert week(alone).facts["reports"]["rival"] == week(among).facts["reports"]["rival"]
        assert among.query("SELECT sum(amount) FROM ledger WHERE account = 'reports'")["rows"] == [[-6000]]
        assert "reports" not in week(alone).facts
        assert len(alone.query("SELECT * FROM reports")["rows"]) == 2


def test_new_servers_and_staff_are_paid_for_before_they_work():
    with begun() as company:
        company.set_capacity(50)
        company.set_support(4)
        for _ in range(3):
            week(company)
        result = company.query("SELECT servers, staff FROM operations WHERE day IN (7, 14, 21)")
        assert result["rows"] == [[5, 1], [50, 1], [50, 4]]
        paid = company.query("SELECT amount FROM ledger WHERE day = 1 AND account IN ('servers', 'support', 'hiring')")
        assert paid["rows"] == [[-1000], [-1200], [-9000]]


def test_a_seed_replays_exactly_in_another_process_and_through_the_episode_loop():
    code = (
        "from agentbench.files import digest; from agentbench.suites.startup.baselines import *;"
        "print(digest(simulate({'seed': 0}, rules)))"
    )
    there = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    trajectory = episode("startup", reference_policy())
    assert digest(trajectory.outcome) == there.strip()
    assert {result.status for _, _, result in trajectory.exchanges} == {"ok"}
    assert not {tool.name for tool in trajectory.tools} & set(HIDDEN)
    assert (trajectory.outcome["weeks"], trajectory.outcome["weeks_forced"], len(trajectory.outcome["cash"])) == (
        72,
        0,
        501,
    )
    assert score_trajectory(trajectory).success


def test_idle_and_random_lose_and_rules_beat_the_best_fixed_setting():
    best_fixed = holding(  # as benchmarks/startup_balance.py finds it
        ("set_prices", {"basic": 56, "pro": 108}),
        ("set_marketing", {"search": 7074, "social": 7673, "events": 5485}),
        ("set_capacity", {"servers": 143}),
        ("set_support", {"staff": 6}),
        ("set_research", {"budget": 1089, "focus": "speed"}),
    )
    finals = {
        name: [simulate({"seed": seed}, player)["final_cash"] for seed in range(30)]
        for name, player in (PLAYERS | {"fixed": best_fixed}).items()
    }
    assert max(finals["idle"] + finals["random"]) < START_CASH < min(finals["rules"])
    assert fmean(finals["rules"]) > 3 * START_CASH
    assert fmean(finals["rules"]) > 2 * fmean(finals["fixed"]) > 2 * START_CASH


def test_the_short_game_tells_good_play_from_none():
    worlds = [task.world for task in select(load_suite("startup-short"))]
    for player, wins in ((rules, range(16, 31)), (PLAYERS["random"], range(5))):
        outcomes = [simulate(world, player) for world in worlds]
        assert sum(game["final_cash"] > max(START_CASH, game["idle_cash"]) for game in outcomes) in wins


@pytest.mark.parametrize(
    "move",
    [
        *(("set_prices", {plan: price}) for plan in ("basic", "pro") for price in (1, 2000)),
        *(("set_marketing", {channel: budget}) for channel in CHANNELS for budget in (3_000, 900_000)),
        *(("set_capacity", {"servers": servers}) for servers in (0, 6000)),
        *(("set_support", {"staff": staff}) for staff in (0, 180)),
        ("set_research", {"budget": 10_000, "focus": "speed"}),
    ],
)
def test_no_single_lever_prints_money(move):
    assert all(simulate({"seed": seed}, holding(move))["final_cash"] < START_CASH for seed in range(2))


def test_customers_leave_rather_than_pay_a_last_minute_price():
    def gouging(briefing, seed):
        return [*rules(briefing, seed), *[("set_prices", {"basic": 2000, "pro": 2000})] * (briefing.day >= 490)]

    assert simulate({"seed": 0}, gouging)["final_cash"] < simulate({"seed": 0}, rules)["final_cash"]


ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n)"


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("set_prices", {"basic": 55, "pro": -1}, r"^pro .*-1\b.* 1 .* 2000"),
        ("set_prices", {}, "basic, pro"),
        ("set_marketing", {"search": 500, "social": -1}, r"^social .*\b0\b"),
        ("set_marketing", {"search": 600_000, "events": 600_000}, r"\$1,215,400.*\$1,000,000"),
        ("set_research", {"budget": 1e300, "focus": "security"}, "^research "),
        ("set_capacity", {"servers": 10**400}, "^servers "),
        ("set_support", {"staff": 1000}, r"\$5,110,300.*\$1,000,000"),
        ("forecast_cash", {"low": 2, "high": 1}, "low .*2.*high .*1"),
        ("forecast_cash", {"low": 1, "high": 2, "weeks": 0}, r"^weeks .*\b0\b"),
        ("write_notes", {"text": "x" * 2001}, "2000.*2001"),
        ("query", {"sql": "UPDATE operations SET cash = 1e9"}, "read-only"),
        ("query", {"sql": "WITH a AS (SELECT 1) DELETE FROM ledger"}, "read-only"),
        ("query", {"sql": "DROP TABLE ledger"}, "read-only"),
        ("query", {"sql": "CREATE TEMP TABLE t(x)"}, "read-only"),
        ("query", {"sql": "SELECT 1; DELETE FROM ledger"}, "one statement"),
        ("query", {"sql": "PRAGMA writable_schema = ON"}, "read-only"),
        ("query", {"sql": "BEGIN"}, "read-only"),
        ("query", {"sql": "ATTACH 'copy.db' AS copy"}, "read-only"),
        ("query", {"sql": "VACUUM INTO 'copy.db'"}, "read-only"),
        ("query", {"sql": f"{ENDLESS} SELECT max(x) FROM n"}, "ran too long"),
        ("query", {"sql": "WITH s(x) AS (SELECT 'a' UNION ALL SELECT x || x FROM s) SELECT max(x) FROM s"}, "too big"),
        ("query", {"sql": "SELECT random()"}, "random$"),
        ("query", {"sql": "SELECT current_timestamp"}, "current_timestamp$"),
        ("query", {"sql": "SELECT * FROM segments"}, r"segments.*ledger\(day"),
        ("query", {"sql": " -- nothing"}, r"SELECT.*ledger\(day"),
    ],
)
def test_a_bad_call_is_an_error_and_leaves_the_world_unchanged(tool, arguments, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with begun(days=21) as tried, begun(days=21) as untouched:
        with pytest.raises(ToolError, match=error):
            getattr(tried, tool)(**arguments)
        assert week(tried) == week(untouched)
        assert tried.query("SELECT * FROM ledger") == untouched.query("SELECT * FROM ledger")
        assert tried.finish() == untouched.finish()
    assert not list(tmp_path.iterdir())


def test_a_long_result_is_cut_and_the_model_is_told_the_real_tables():
    with begun() as company:
        result = company.query(f"{ENDLESS} SELECT x FROM n")
    assert (len(result["rows"]), "cut" in result) == (60, True)
    assert SCHEMA in " ".join(Company.query.__doc__.split())


def test_a_company_short_of_cash_may_still_cut_its_costs():
    with begun() as company:
        company.set_marketing(search=700_000)
        week(company)
        company.set_marketing(search=600_000)
        with pytest.raises(ToolError, match=r"\$[\d,]+.*\$[\d,]+"):
            company.buy_report("rival")
        assert week(company) is None
        outcome = company.finish()
    assert outcome["bankrupt"]
    assert 8 < len(outcome["cash"]) < 15


def test_each_week_begins_with_a_clear_context_and_the_notes():
    seen = []

    class Writer:
        async def reply(self, history, tools):
            seen.append([*history])
            note = [("write_notes", {"text": "Keep\n{this}"})] if len(seen) == 1 else []
            return Reply(message=says(("set_prices", {"basic": -5}), *note, ("end_week", {})))

    trajectory = episode("startup-21", Writer())
    assert [[message.role for message in history] for history in seen] == [["system", "user"]] * 3
    briefings = [read_briefing(history[1].content) for history in seen]
    assert [(seen.day, seen.notes) for seen in briefings] == [(0, "(empty)"), (7, "Keep\n{this}"), (14, "Keep\n{this}")]
    refused = trajectory.steps[0].observations[0]
    assert refused.status == "error" and "basic" in refused.content and "-5" in refused.content


@pytest.mark.parametrize(
    ("replies", "max_steps", "steps", "forced"),
    [
        ([says(("query", {"sql": "SELECT 1"}))] * 24, None, 24, 3),
        ([Message(role="assistant", content="Done."), says(("end_week", {})), says(("end_week", {}))], None, 3, 1),
        ([says(("end_week", {}), ("end_week", {}))], 1, 1, 2),
    ],
    ids=["never ends a week", "only talks once", "stops early"],
)
def test_a_week_that_the_agent_does_not_end_is_ended_for_it_and_counted(replies, max_steps, steps, forced):
    trajectory = episode("startup-21", ScriptedPolicy(replies), max_steps)
    score = score_trajectory(trajectory)
    assert (len(trajectory.steps), score.figures["weeks_forced"], score.success) == (steps, forced, False)
    assert score.figures["final_cash"] == trajectory.outcome["idle_cash"]


def test_every_task_has_its_own_seed_and_a_prompt_that_is_its_first_briefing():
    for name in ("startup", "startup-short"):
        tasks = load_suite(name).tasks
        assert len({task.prompt for task in tasks}) == len({task.world["seed"] for task in tasks}) == len(tasks)
        assert all(Company().begin(task.world)["briefing"] == task.prompt for task in tasks[::40])


def test_a_longer_game_begins_as_the_shorter_one_does():
    short, long = (simulate({"seed": 2, "days": days}, idle) for days in (100, 300))
    assert long["cash"][:101] == short["cash"]
    with pytest.raises(BadInput, match=r"days.*\b0\b"):
        load_suite("startup-0")


def test_the_baselines_run_from_the_command_line(cli, tmp_path):
    status, output = cli(
        "run", "suite=startup-short", "model=baseline", "model.name=rules", "limit=2", "out=run", "wandb.mode=disabled"
    )
    assert (status, "Final cash" in output) == (0, True)
    assert json.loads((tmp_path / "run/summary.json").read_text())["metrics"]["survival"]["value"] == 1
    status, output = cli("run", "suite=startup", "model=baseline", "model.name=rule", "out=typo")
    assert (status, '"rules"' in output) == (2, True)
    status, output = cli("run", "suite=shop", "model=baseline", "model.name=idle", "out=shop")
    assert (status, "suite=startup" in output) == (2, True)


def test_a_suite_file_can_hold_worlds_of_its_own(cli, tmp_path):
    head = f"tools: [{{python: 'agentbench.suites.startup.tools:Company', exclude: {list(HIDDEN)}}}]\n"
    for name, world, expected in (("good", "{seed: 7, days: 14}", 0), ("bad", "{seed: 7, dais: 14}", 2)):
        (tmp_path / "own.yaml").write_text(f"{head}tasks: [{{id: a, prompt: Run it., world: {world}}}]")
        status, output = cli(
            "run", "suite=own.yaml", "model=baseline", "model.name=idle", f"out={name}", "wandb.mode=disabled"
        )
        assert status == expected
    assert '"days"' in output
