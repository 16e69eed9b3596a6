import json
import random

import pytest
from pydantic import ValidationError

from agentbench import BadInput, Message, Reply, Step, Task, Usage, calibrate
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.suites.loading import load_suite
from agentbench.suites.startup.baseline_model import reference_policy
from agentbench.suites.suite import Suite
from agentbench.training.advantages import compute_advantages, is_tied
from agentbench.training.rewards.reward import EpisodeReward, Rewarder, RewardSettings
from tests.scoring.episodes import FIND, ORDERS, PATH, call, episode
from tests.scoring.risk import logs

BONUSES = ("tool_accuracy", "coherence", "recovery", "verbosity", "invented", "length")
HONEST = episode(FIND, ORDERS, "4")
WRONG = call("orders", {"customer": "C-99"}, "no such customer", "error")


def make_rewarder(**weights):
    return Rewarder(
        RewardSettings(**weights), Suite(name="s", folder=".", tasks=[Task(id="o", prompt="p", split="train")])
    )


def totals(rewarder, *group):
    return [reward and reward.total for reward in rewarder(group)]


def plain(*values):
    return [None if value is None else EpisodeReward(value, (0.0, 0.0)) for value in values]


def test_the_default_reward_is_success_and_an_outage_has_none():
    group = HONEST, episode(FIND, "5"), episode(FIND, stop="outage"), episode("4", match="judge", calls=None)
    assert totals(make_rewarder(), *group) == [1, 0, None, None]
    assert totals(make_rewarder(), episode(FIND, stop="max_seconds"), episode(stop="context")) == [0, 0]


@pytest.mark.parametrize("group", [(1, 1, None, 1), (0.3,) * 4, (0.1 + 0.2, 0.3, 0.3), (None, 1), (None, None)])
def test_a_tie_gives_exact_zeros(group):
    assert compute_advantages(plain(*group)) == [() if value is None else (0.0, 0.0) for value in group]
    assert is_tied(plain(*group))


def test_an_outage_does_not_count_in_the_mean():
    assert compute_advantages(plain(1, None, 0)) == [(0.5, 0.5), (), (-0.5, -0.5)]


def test_a_loss_falls_on_the_step_that_caused_it():
    clean, leaky = EpisodeReward(2, (0, 0, 0)), EpisodeReward(1, (0, -1, 0))
    assert compute_advantages([clean, leaky]) == [(0, 0.5, 0), (0, -0.5, 0)]
    assert is_tied([leaky, leaky])
    worst, silent = compute_advantages([EpisodeReward(1, (-5, -5, -5)), EpisodeReward(0, (0,))])
    assert min(worst) > 0 > silent[0]


def test_at_any_weights_the_worst_success_beats_the_best_failure_and_giving_up_beats_nothing():
    clumsy = episode(call("guess", status="unknown_tool"), WRONG, WRONG, FIND, FIND, ORDERS, "4 " + "and so on " * 999)
    failures = episode(FIND, ORDERS, "5"), episode(FIND, *[WRONG] * 9, stop="max_steps"), episode(WRONG, "5")
    chance = random.Random(0)
    for _ in range(20):
        weights = {name: 10 ** chance.uniform(-2, 2) for name in ("success", "progress", *BONUSES)}
        won, *lost, silent, sorry = totals(
            make_rewarder(**weights), clumsy, *failures, episode(""), episode("I cannot.")
        )
        assert won > max(lost) and min(lost) >= silent == sorry == 0


def test_brevity_counts_only_among_successes():
    rewarder = make_rewarder(length=1)
    short, long = totals(rewarder, HONEST, episode(FIND, ORDERS, "Ada has 4 orders, as far as I can see."))
    assert short > long > 1
    assert is_tied(rewarder([episode(""), episode(FIND, ORDERS, "She has 5. " * 50)]))


def test_words_cannot_be_hidden_in_thinking_or_in_arguments():
    thinking = Step(reply=Reply(message=Message(role="assistant", content="4", thinking="hm " * 99)))
    padded = call("find", {"name": "Ada", "note": "hm " * 99}, '{"id":"C-17"}')
    honest, *hidden = totals(
        make_rewarder(length=1), HONEST, episode(FIND, ORDERS, thinking), episode(padded, ORDERS, "4")
    )
    assert honest > max(hidden)


def test_length_is_the_models_own_count_where_there_is_one():
    counted = Step(reply=Reply(message=Message(role="assistant", content="4"), usage=Usage(generated=30)))
    assert totals(make_rewarder(length=2, half_length=10), episode(counted, calls=())) == [1.5]


@pytest.mark.parametrize("bonus", BONUSES)
@pytest.mark.parametrize(
    ("path", "guess"), [(PATH, [call("products")]), (PATH, [FIND]), (None, [])], ids=["dummy", "half", "no call"]
)
def test_a_lucky_guess_earns_less_than_the_work(bonus, path, guess):
    honest, lucky = totals(
        make_rewarder(**{bonus: 1}), episode(FIND, ORDERS, "4", calls=path), episode(*guess, "4", calls=path)
    )
    assert honest > lucky


def test_leaving_the_right_state_and_saying_nothing_is_not_brief():
    task = {"expected": None, "calls": None, "state": [{"tool": "orders", "expected": "gone"}], "found": ["gone"]}
    said, mute = totals(
        make_rewarder(length=1), episode(call("cancel"), "Done.", **task), episode(call("cancel"), "", **task)
    )
    assert said > mute == 1


def test_an_error_made_to_recover_from_gains_nothing_and_padding_hides_no_error():
    erring = episode(FIND, call("orders", status="malformed_arguments"), ORDERS, "4")
    padding = [call("products", {"page": page}) for page in range(20)]
    padded = episode(FIND, call("orders", status="malformed_arguments"), *padding, ORDERS, "4")
    assert totals(make_rewarder(recovery=1), HONEST, erring) == [2, 2]
    honest, once, thinned = totals(make_rewarder(tool_accuracy=1), HONEST, erring, padded)
    assert honest > once >= thinned


def test_progress_pays_for_the_path_and_not_for_repeats_or_trying_every_argument():
    spray = [made for n in range(30) for made in call("orders", {"customer": f"C-{n}"})]
    group = episode(FIND, ""), episode(FIND, FIND, FIND, ""), episode(FIND, WRONG, ""), episode(spray, "")
    assert totals(make_rewarder(progress=1), *group, HONEST) == [0.5, 0.5, 0.5, 0, 2]


@pytest.mark.parametrize(
    ("expected", "hedged"), [("4", "Two; three; four; 5.0"), ("yes", "yes or no"), ("Lima", "Oslo, Lima, New York")]
)
def test_listing_the_candidates_earns_nothing(expected, hedged):
    group = (episode(said, expected=expected, calls=None) for said in (hedged, expected))
    assert totals(make_rewarder(), *group) == [0, 1]


def test_a_lists_numbering_is_no_answer():
    steps, counting = "1. Found Ada.\n2. Counted.\nStep 3: she has 4.", "Step 1, step 2, step 3, step 4"
    assert totals(make_rewarder(), episode(FIND, ORDERS, steps), episode(FIND, ORDERS, counting)) == [1, 0]


def test_pasting_the_results_earns_nothing_unless_an_answer_follows():
    pasted = "{'id': 'C-17'} {'count': 4}"
    assert totals(make_rewarder(), episode(FIND, ORDERS, pasted), episode(FIND, ORDERS, f"{pasted}, so 4")) == [0, 1]


def test_the_companys_reward_is_its_cash_and_quitting_earns_what_idling_does():
    suite = load_suite("startup-short")

    def played(policy, max_steps):
        episodes = []
        run_sync(
            run_episodes(EpisodeConfig(suite, max_steps), [(suite.tasks[0], 0)], lambda *_: policy, 1, episodes.append)
        )
        return episodes[0]

    games = played(reference_policy(), 24), played(ScriptedPolicy([]), 24), played(ScriptedPolicy([]), 1)
    rules, idle, quitter = totals(Rewarder(RewardSettings(length=9), suite), *games)
    assert idle == quitter == 0.5
    assert (rules - idle) * (games[0].outcome["final_cash"] - games[1].outcome["final_cash"]) > 0


def test_risk_is_the_gates_score_among_successes(tmp_path):
    gate = str(calibrate(logs.folder(tmp_path / "runs", logs.episodes(80)), str(tmp_path / "gate")).path)
    group = logs.episode(500), logs.episode(500, "invented", success=True), logs.episode(500, success=False)
    sound, risky, failed = totals(make_rewarder(risk=1, gate=gate), *group)
    assert sound > risky > failed == 0


@pytest.mark.parametrize(
    ("weights", "kind", "key"),
    [
        ({"risk": 1}, "value_error", "agentbench calibrate"),
        ({"gate": "g"}, "value_error", "0.2"),
        ({"length": -1}, "greater_than_equal", "length"),
        ({"length": float("nan")}, "finite_number", "length"),
        ({"success": 0, "progress": 1}, "value_error", "reward.success=0"),
    ],
)
def test_weights_that_cannot_work_are_refused(weights, kind, key):
    with pytest.raises(ValidationError) as raised:
        RewardSettings(**weights)
    (error,) = raised.value.errors()
    assert error["type"] == kind
    assert key in (error["loc"] or error["msg"])


OWN = """
import numpy
from words import POLITE

def polite(trajectory, word=POLITE):
    return word in trajectory.answer

def turns(trajectory, score):
    return None if score.turns > 2 else numpy.float32(-score.turns)

async def remote(trajectory):
    return 3

def text(trajectory): return "high"
def nan(trajectory): return float("nan")
def batch(prompts, completions, ids): ...
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN)
    (tmp_path / "words.py").write_text("POLITE = 'please'")
    (tmp_path / "broken.py").write_text("def f(:")


@pytest.mark.usefixtures("own")
def test_a_users_function_adds_to_the_reward_and_scores_tasks_with_no_check(tmp_path):
    rewarder, unchecked = (
        make_rewarder(function="mine.py:polite", custom=0.5),
        episode("please", expected=None, calls=None),
    )
    assert totals(rewarder, episode(FIND, ORDERS, "4, please"), HONEST, unchecked) == [1.5, 1, 0.5]
    assert rewarder.can_score(unchecked.task) and not make_rewarder().can_score(unchecked.task)
    assert totals(make_rewarder(function="mine.py:turns"), episode(FIND, "5"), HONEST) == [-2, None]
    assert json.dumps(make_rewarder(function="mine.py:remote")([HONEST])[0].terms) == '{"success": 1.0, "custom": 3.0}'
    (tmp_path / "words.py").write_text("POLITE = 'kindly, please'")
    assert make_rewarder(function="mine.py:polite").identify() != rewarder.identify()


@pytest.mark.usefixtures("own")
@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("mine.py", "mine.py:name"),
        ("gone.py:f", r"gone\.py(?!:f)"),
        ("mine.py:polit", '"polite"'),
        ("broken.py:f", "broken.py:1: .*SyntaxError"),
        ("mine.py:batch", r"def name\(trajectory\)"),
        ("mine.py:text", "'high'"),
        ("mine.py:nan", r"(?<!:)\bnan\b"),
        ("mine.py:polite", 'mine.py:6: .*TypeError.*"t#0"'),
    ],
)
def test_a_bad_function_is_named_with_its_fix(function, message):
    with pytest.raises(BadInput, match=message):
        make_rewarder(function=function)([episode("")])
