import json
from collections import Counter

from agentbench import Task
from agentbench.training.data.samplers import BatchSampler, TaskSampler, TraceSampler
from agentbench.training.data.segments import TokenSegment
from agentbench.training.rewards.reward import EpisodeReward

ENDINGS = {"mixed": (0, 1), "failed": (0, 0), "solved": (1, 1)}
TASKS = [Task(id=f"{kind}{n}", prompt="", group=kind) for kind in ENDINGS for n in range(100)]
TRACES = [TokenSegment((n, 1), (False, True), (0,), kind=f"kind {n % 4}") for n in range(40)]


def simulate(sampler, steps, endings=ENDINGS):
    drawn = []
    for _ in range(steps):
        for task in (tasks := sampler.draw(4)):
            sampler.record(task, [EpisodeReward(value, (0.0,), {"success": value}) for value in endings[task.group]])
        drawn += tasks
    return drawn


def test_kinds_that_are_sometimes_solved_come_first_then_those_that_fail():
    counts = Counter(task.group for task in simulate(TaskSampler(TASKS), 20))
    assert counts["mixed"] > 2 * counts["failed"] > 2 * counts["solved"]
    without_mixed = Counter(task.group for task in simulate(TaskSampler(TASKS[100:]), 20))
    assert without_mixed["failed"] > 3 * without_mixed["solved"]


def test_a_kind_that_was_given_up_comes_back_once_the_others_are_learnt():
    sampler = TaskSampler(TASKS)
    simulate(sampler, 20)
    later = simulate(sampler, 40, {"mixed": (1, 1), "failed": (0, 1), "solved": (1, 1)})
    assert Counter(task.group for task in later[-40:])["failed"] > 30


def test_a_restored_sampler_draws_as_an_unbroken_one_and_another_seed_does_not():
    whole, restored = TaskSampler(TASKS, 1), TaskSampler(TASKS, 1)
    first = simulate(whole, 3)
    restored.load_state_dict(json.loads(json.dumps(whole.state_dict())))
    assert simulate(restored, 3) == simulate(whole, 3)
    assert simulate(TaskSampler(TASKS, 2), 3) != first


def test_a_draw_repeats_no_task_and_outages_teach_nothing():
    sampler = TaskSampler(TASKS[:3])
    assert sorted(task.id for task in sampler.draw(8)) == ["mixed0", "mixed1", "mixed2"]
    before = sampler.state_dict()
    sampler.record(TASKS[0], [None, None])
    sampler.record(TASKS[0], [None, EpisodeReward(1, (0.0,), {"success": 1})])
    assert sampler.state_dict() == before


def test_with_equal_losses_each_trace_is_read_once_before_any_twice():
    assert Counter(TraceSampler(TRACES, 0).draw(40)) == Counter(TRACES)


def test_a_kind_that_is_still_wrong_is_read_more_and_a_checkpoint_restores_the_order():
    sampler, resumed = TraceSampler(TRACES, 0), TraceSampler(TRACES, 0)
    for trace in sampler.draw(8):
        sampler.record(trace, [5.0 if trace.kind == "kind 2" else 0.01])
    resumed.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
    drawn = sampler.draw(100)
    kinds = Counter(trace.kind for trace in drawn)
    assert kinds["kind 2"] > 60
    assert min(kinds.values()) > 5
    assert resumed.draw(100) == drawn


def test_a_checkpoint_from_before_traces_were_pruned_resumes_with_a_fresh_order():
    sampler = TraceSampler(TRACES, 0)
    sampler.load_state_dict({"kinds": [[0.5, 3, 0.2]] * 5})
    assert sampler.draw(8) == TraceSampler(TRACES, 0).draw(8)


def test_learnt_last_steps_are_cut_off_but_in_every_third_draw():
    trace = TokenSegment((9, 1, 9, 2, 2, 9, 3), (False, True, False, True, True, False, True), (0, 1, 1, 2))
    sampler = TraceSampler([trace], 0)
    sampler.record(*sampler.draw(1), [0.001, 0.015, 0.015, 0.001])
    cut = TokenSegment(trace.ids[:5], trace.loss_mask[:5])
    assert sampler.draw(3) == [cut, cut, trace]


def long_trace(prompt, request):
    ids = (*prompt, request, 1, *[9] * 20, 2)
    return TokenSegment(ids, tuple(token in (1, 2) for token in ids), (0, 1))


def test_a_batch_adds_the_openings_of_other_traces_and_a_checkpoint_restores_them():
    traces = [long_trace([8] * 100, request) for request in range(10, 22)]
    sampler, resumed = BatchSampler(traces, 0), BatchSampler(traces, 0)
    drawn = [segment for segment, _ in sampler.draw(2)]
    assert [segment.steps for segment in drawn] == [(0, 1)] * 2 + [(0,)] * 6
    assert len({segment.ids[-2:] for segment in drawn[2:]}) == 6
    resumed.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
    assert [segment for segment, _ in resumed.draw(2)] == [segment for segment, _ in sampler.draw(2)]


def test_no_openings_are_added_where_each_trace_has_a_prompt_of_its_own():
    traces = [long_trace([request] * 100, request) for request in range(10, 22)]
    assert [segment.steps for segment, _ in BatchSampler(traces, 0).draw(2)] == [(0, 1)] * 2
