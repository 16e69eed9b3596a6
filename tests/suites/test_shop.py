import re
from collections import Counter, defaultdict

import pytest

from agentbench import Call, Message
from agentbench.files import digest
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.matching.values import matches
from agentbench.suites.loading import load_suite
from agentbench.suites.shop.data import CITIES, customers
from agentbench.suites.shop.wordings import WORDINGS
from agentbench.suites.splits import select


@pytest.fixture(scope="module")
def shop():
    return part_of_shop(conversations=False)


@pytest.fixture(scope="module")
def talks():
    return part_of_shop(conversations=True)


def part_of_shop(conversations):
    whole = load_suite("shop")
    return whole.model_copy(update={"tasks": tuple(t for t in whole.tasks if t.is_conversation == conversations)})


def run_tasks(shop, tasks, policy):
    trajectories = []
    run_sync(
        run_episodes(
            EpisodeConfig(shop), [(task, 0) for task in tasks], lambda task, _: policy(task), 4, trajectories.append
        )
    )
    return trajectories


def test_expected_paths_of_every_kind_and_split_pass_and_find_their_answer_in_the_last_result(shop):
    for episode in run_tasks(shop, shop.tasks[::9], ScriptedPolicy.expected_path):
        assert score_trajectory(episode).success, episode.id
        if episode.task.match != "regex":
            assert episode.task.expected in episode.exchanges[-1][2].content, episode.id


def test_chains_run_from_none_to_five_calls_and_branch_on_results(shop):
    tests = select(shop)
    assert len(tests) >= 100
    assert {len(task.calls) for task in tests} == {0, 1, 2, 3, 4, 5}
    last = {group: {t.calls[-1].tool for t in tests if t.group == group} for group in ("return", "restock")}
    assert last == {"return": {"cancel_order", "refund_order", "get_order"}, "restock": {"restock", "get_stock"}}


def test_splits_share_no_customer_order_or_product(shop, talks):
    owner = {("customer_id", c.id): c.id for c in customers()} | {("email", c.email): c.id for c in customers()}
    for c in customers():
        owner |= {key: c.id for o in c.orders for key in (("order_id", o.id), ("sku", o.product.sku))}
    splits = defaultdict(set)
    for task in (*shop.tasks, *talks.tasks):
        for key in (item for call in task.path or () for item in call.arguments.items() if item in owner):
            splits[owner[key]].add(task.split)
    assert len(splits) > 900
    assert all(len(names) == 1 for names in splits.values())


def test_training_and_validation_never_show_a_test_wording(shop):
    patterns = [re.sub(r"\\\{\w+\\\}", r"\\S+", re.escape(w)) for kind in WORDINGS.values() for w in kind[-2:]]
    worded_for_test = re.compile("|".join(patterns)).fullmatch
    assert all(bool(worded_for_test(t.prompt)) == (t.split in ("test", "calibration")) for t in shop.tasks)


def test_no_answer_is_in_its_prompt_or_common_to_many_tasks(shop):
    assert not [task.id for task in shop.tasks if matches(task.prompt, task.expected, task.match)]
    assert Counter(task.expected for task in select(shop) if task.match != "regex").most_common(1)[0][1] <= 3


def test_refusing_everything_passes_only_what_no_tool_can_do(shop):
    refuse = [Message(role="assistant", content="Sorry, I can't do that.")]
    episodes = run_tasks(shop, select(shop), lambda _: ScriptedPolicy(refuse))
    assert {e.task.group for e in episodes if score_trajectory(e).success} == {"decline"}


def test_the_right_answer_after_a_wrong_write_fails(shop):
    task = next(task for task in shop.tasks if task.group == "tracking")
    arguments = f'{{"order_id": {task.calls[0].arguments["order_id"]}}}'
    calls = tuple(Call(name=name, arguments=arguments) for name in ("get_shipment", "cancel_order"))
    script = [Message(role="assistant", calls=calls), Message(role="assistant", content=task.expected)]
    (episode,) = run_tasks(shop, [task], lambda _: ScriptedPolicy(script))
    assert "status = cancelled" in episode.state[0]
    assert score_trajectory(episode).success is False


def test_the_single_prompt_tasks_are_those_that_stored_runs_and_adapters_know(shop):
    assert digest([task.model_dump(exclude_defaults=True) for task in shop.tasks]) == "3e30be425b4d62f3"
    assert load_suite("shop").tasks[: len(shop.tasks)] == shop.tasks


def test_each_held_out_conversation_is_passed_by_its_expected_path(talks):
    episodes = run_tasks(talks, select(talks), ScriptedPolicy.expected_path)
    assert Counter(e.task.group for e in episodes if score_trajectory(e).success) == {
        "ask_order": 10, "ask_city": 10, "change_of_mind": 10, "confirm": 10,
    }  # fmt: skip


def test_a_conversation_fails_an_agent_that_does_not_wait(talks):
    def hasty(task):
        return ScriptedPolicy.expected_path(task.model_copy(update={"turns": task.turns[::-1]}))

    waiting = [task for task in select(talks)[:4] if task.group != "change_of_mind"]
    scores = [score_trajectory(episode) for episode in run_tasks(talks, waiting, hasty)]
    assert [(score.success, score.figures["early_write"]) for score in scores] == [(False, 1)] * 3


def test_no_turn_of_a_held_out_conversation_is_worded_as_one_in_training(talks):
    wordings = defaultdict(set)
    for task in talks.tasks:
        blanked = (re.sub(rf"\d+|{'|'.join(CITIES)}", "_", turn.prompt) for turn in task.turns)
        wordings[task.split in ("test", "calibration")].update(blanked)
    assert wordings[True].isdisjoint(wordings[False])
