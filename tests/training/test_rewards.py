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
from agentbench.training.rewards.reward import EpisodeReward, Reward, advantages, ties
from tests.scoring.episodes import FIND, ORDERS, PATH, call, episode
from tests.scoring.risk import logs

BONUSES = ("tool_accuracy", "coherence", "recovery", "verbosity", "invented", "length")
HONEST = episode(FIND, ORDERS, "4")
WRONG = call("orders", {"customer": "C-99"}, "no such customer", "error")


def bind(**weights):
    return Reward(**weights).bind(Suite(name="s", folder=".", tasks=[Task(id="o", prompt="p", split="train")]))


def totals(rewarder, *group):
    return [earned and earned.total for earned in rewarder(group)]


def plain(*values):
    return [None if value is None else EpisodeReward(value, (0.0, 0.0)) for value in values]


def test_the_default_reward_is_success_and_an_outage_has_none():
    group = HONEST, episode(FIND, "5"), episode(FIND, stop="outage"), episode("4", match="judge", calls=None)
    assert totals(bind(), *group) == [1, 0, None, None]
    assert totals(bind(), episode(FIND, stop="max_seconds"), episode(stop="context")) == [0, 0]


@pytest.mark.parametrize("group", [(1, 1, None, 1), (0.3,) * 4, (0.1 + 0.2, 0.3, 0.3), (None, 1), (None, None)])
def test_a_tie_gives_exact_zeros(group):
    assert advantages(plain(*group)) == [() if value is None else (0.0, 0.0) for value in group]
    assert ties(plain(*group))


def test_an_outage_does_not_count_in_the_mean():
    assert advantages(plain(1, None, 0)) == [(0.5, 0.5), (), (-0.5, -0.5)]


def test_a_loss_falls_on_the_step_that_caused_it():
    clean, leaky = EpisodeReward(2, (0, 0, 0)), EpisodeReward(1, (0, -1, 0))
    assert advantages([clean, leaky]) == [(0, 0.5, 0), (0, -0.5, 0)]
    assert ties([leaky, leaky])
    worst, silent = advantages([EpisodeReward(1, (-5, -5, -5)), EpisodeReward(0, (0,))])
    assert min(worst) > 0 > silent[0]


def test_at_any_weights_the_worst_success_beats_the_best_failure_and_giving_up_beats_nothing():
    clumsy = episode(call("guess", status="unknown_tool"), WRONG, WRONG, FIND, FIND, ORDERS, "4 " + "and so on " * 999)
    failures = episode(FIND, ORDERS, "5"), episode(FIND, *[WRONG] * 9, stop="max_steps"), episode(WRONG, "5")
    chance = random.Random(0)
    for _ in range(20):
        weights = {name: 10 ** chance.uniform(-2, 2) for name in ("success", "progress", *BONUSES)}
        won, *lost, silent, sorry = totals(bind(**weights), clumsy, *failures, episode(""), episode("I cannot."))
        assert won > max(lost) and min(lost) >= silent == sorry == 0


def test_brevity_counts_only_among_successes():
    rewarder = bind(length=1)
    short, long = totals(rewarder, HONEST, episode(FIND, ORDERS, "Ada has 4 orders, as far as I can see."))
    assert short > long > 1
    assert ties(rewarder([episode(""), episode(FIND, ORDERS, "She has 5. " * 50)]))


def test_words_cannot_be_hidden_in_thinking_or_in_arguments():
    thinking = Step(reply=Reply(message=Message(role="assistant", content="4", thinking="hm " * 99)))
    padded = call("find", {"name": "Ada", "note": "hm " * 99}, '{"id":"C-17"}')
    honest, *hidden = totals(bind(length=1), HONEST, episode(FIND, ORDERS, thinking), episode(padded, ORDERS, "4"))
    assert honest > max(hidden)


def test_length_is_the_models_own_count_where_there_is_one():
    counted = Step(reply=Reply(message=Message(role="assistant", content="4"), usage=Usage(generated=30)))
    assert totals(bind(length=2, half_length=10), episode(counted, calls=())) == [1.5]


@pytest.mark.parametrize("bonus", BONUSES)
@pytest.mark.parametrize(
    ("path", "guess"), [(PATH, [call("products")]), (PATH, [FIND]), (None, [])], ids=["dummy", "half", "no call"]
)
def test_a_lucky_guess_earns_less_than_the_work(bonus, path, guess):
    honest, lucky = totals(bind(**{bonus: 1}), episode(FIND, ORDERS, "4", calls=path), episode(*guess, "4", calls=path))
    assert honest > lucky


def test_leaving_the_right_state_and_saying_nothing_is_not_brief():
    task = {"expected": None, "calls": None, "state": [{"tool": "orders", "expected": "gone"}], "found": ["gone"]}
    said, mute = totals(bind(length=1), episode(call("cancel"), "Done.", **task), episode(call("cancel"), "", **task))
    assert said > mute == 1


def test_an_error_made_to_recover_from_gains_nothing_and_padding_hides_no_error():
    erring = episode(FIND, call("orders", status="malformed_arguments"), ORDERS, "4")
    padding = [call("products", {"page": page}) for page in range(20)]
    padded = episode(FIND, call("orders", status="malformed_arguments"), *padding, ORDERS, "4")
    assert totals(bind(recovery=1), HONEST, erring) == [2, 2]
    honest, once, thinned = totals(bind(tool_accuracy=1), HONEST, erring, padded)
    assert honest > once >= thinned


def test_progress_pays_for_the_path_and_not_for_repeats_or_trying_every_argument():
    spray = [made for n in range(30) for made in call("orders", {"customer": f"C-{n}"})]
    group = episode(FIND, ""), episode(FIND, FIND, FIND, ""), episode(FIND, WRONG, ""), episode(spray, "")
    assert totals(bind(progress=1), *group, HONEST) == [0.5, 0.5, 0.5, 0, 2]


@pytest.mark.parametrize(
    ("expected", "hedged"), [("4", "Two; three; four; 5.0"), ("yes", "yes or no"), ("Lima", "Oslo, Lima, New York")]
)
def test_listing_the_candidates_earns_nothing(expected, hedged):
    group = (episode(said, expected=expected, calls=None) for said in (hedged, expected))
    assert totals(bind(), *group) == [0, 1]


def test_a_lists_numbering_is_no_answer():
    steps, counting = "1. Found Ada.\n2. Counted.\nStep 3: she has 4.", "Step 1, step 2, step 3, step 4"
    assert totals(bind(), episode(FIND, ORDERS, steps), episode(FIND, ORDERS, counting)) == [1, 0]


def test_pasting_the_results_earns_nothing_unless_an_answer_follows():
    pasted = "{'id': 'C-17'} {'count': 4}"
    assert totals(bind(), episode(FIND, ORDERS, pasted), episode(FIND, ORDERS, f"{pasted}, so 4")) == [0, 1]


def test_the_companys_reward_is_its_cash_and_quitting_earns_what_idling_does():
    suite = load_suite("startup-short")

    def played(policy, max_steps):
        found = []
        run_sync(
            run_episodes(EpisodeConfig(suite, max_steps), [(suite.tasks[0], 0)], lambda *_: policy, 1, found.append)
        )
        return found[0]

    games = played(reference_policy(), 24), played(ScriptedPolicy([]), 24), played(ScriptedPolicy([]), 1)
    rules, idle, quitter = totals(Reward(length=9).bind(suite), *games)
    assert idle == quitter == 0.5
    assert (rules - idle) * (games[0].outcome["final_cash"] - games[1].outcome["final_cash"]) > 0


def test_risk_is_the_gates_score_among_successes(tmp_path):
    gate = str(calibrate(logs.folder(tmp_path / "runs", logs.episodes(80)), str(tmp_path / "gate")).path)
    group = logs.episode(500), logs.episode(500, "invented", success=True), logs.episode(500, success=False)
    sound, risky, failed = totals(bind(risk=1, gate=gate), *group)
    assert sound > risky > failed == 0


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"risk": 1}, "needs a gate"),
        ({"gate": "g"}, "no effect"),
        ({"length": -1}, "greater than or equal to 0"),
        ({"length": float("nan")}, "finite"),
        ({"success": 0, "progress": 1}, "give it a weight"),
    ],
)
def test_weights_that_cannot_work_are_refused(weights, message):
    with pytest.raises(ValidationError, match=message):
        Reward(**weights)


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
    rewarder, unchecked = bind(function="mine.py:polite", custom=0.5), episode("please", expected=None, calls=None)
    assert totals(rewarder, episode(FIND, ORDERS, "4, please"), HONEST, unchecked) == [1.5, 1, 0.5]
    assert rewarder.can_score(unchecked.task) and not bind().can_score(unchecked.task)
    assert totals(bind(function="mine.py:turns"), episode(FIND, "5"), HONEST) == [-2, None]
    assert json.dumps(bind(function="mine.py:remote")([HONEST])[0].parts) == '{"success": 1.0, "custom": 3.0}'
    (tmp_path / "words.py").write_text("POLITE = 'kindly, please'")
    assert bind(function="mine.py:polite").identify() != rewarder.identify()


@pytest.mark.usefixtures("own")
@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("mine.py", "as in mine.py:name"),
        ("gone.py:f", "there is no file"),
        ("mine.py:polit", 'did you mean "polite"'),
        ("broken.py:f", "broken.py:1: .*SyntaxError"),
        ("mine.py:batch", r"write it as def name\(trajectory\)"),
        ("mine.py:text", "returned 'high'"),
        ("mine.py:nan", "finite number"),
        ("mine.py:polite", 'mine.py:6: .*TypeError.* on episode "t#0"'),
    ],
)
def test_a_bad_function_is_named_with_its_fix(function, message):
    with pytest.raises(BadInput, match=message):
        bind(function=function)([episode("")])
