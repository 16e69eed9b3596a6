import json
from collections import Counter

from agentbench import Task
from agentbench.training.data.task_sampler import TaskSampler
from agentbench.training.rewards.reward import EpisodeReward

ENDINGS = {"mixed": (0, 1), "failed": (0, 0), "solved": (1, 1)}
TASKS = [Task(id=f"{kind}{n}", prompt="", group=kind) for kind in ENDINGS for n in range(100)]


def practise(practice, steps, endings=ENDINGS):
    drawn = []
    for _ in range(steps):
        for task in (tasks := practice.draw(4)):
            practice.record(task, [EpisodeReward(value, (0.0,), {"success": value}) for value in endings[task.group]])
        drawn += tasks
    return drawn


def test_kinds_that_are_sometimes_solved_come_first_then_those_that_fail():
    counts = Counter(task.group for task in practise(TaskSampler(TASKS), 20))
    assert counts["mixed"] > 60
    without_mixed = Counter(task.group for task in practise(TaskSampler(TASKS[100:]), 20))
    assert without_mixed["failed"] > 3 * without_mixed["solved"]


def test_a_kind_that_was_given_up_comes_back_once_the_others_are_learnt():
    practice = TaskSampler(TASKS)
    practise(practice, 20)
    later = practise(practice, 40, {"mixed": (1, 1), "failed": (0, 1), "solved": (1, 1)})
    assert Counter(task.group for task in later[-40:])["failed"] > 30


def test_a_restored_practice_draws_as_an_unbroken_one_and_another_seed_does_not():
    whole, restored = TaskSampler(TASKS, 1), TaskSampler(TASKS, 1)
    first = practise(whole, 3)
    restored.restore(json.loads(json.dumps(whole.state)))
    assert practise(restored, 3) == practise(whole, 3)
    assert practise(TaskSampler(TASKS, 2), 3) != first


def test_a_draw_repeats_no_task_and_outages_teach_nothing():
    practice = TaskSampler(TASKS[:3])
    assert sorted(task.id for task in practice.draw(8)) == ["mixed0", "mixed1", "mixed2"]
    before = practice.state
    practice.record(TASKS[0], [None, None])
    practice.record(TASKS[0], [None, EpisodeReward(1, (0.0,), {"success": 1})])
    assert practice.state == before
