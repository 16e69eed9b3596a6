import json
from collections import Counter

from agentbench.training.data.segments import Segment
from agentbench.training.data.trace_sampler import TraceSampler

TRACES = [Segment((n, 1), (False, True), kind=f"kind {n % 4}") for n in range(40)]


def test_with_equal_losses_each_trace_is_read_once_before_any_twice():
    assert Counter(TraceSampler(TRACES, 0).draw(40)) == Counter(TRACES)


def test_a_kind_that_is_still_wrong_is_read_more_and_a_checkpoint_restores_the_order():
    syllabus, resumed = TraceSampler(TRACES, 0), TraceSampler(TRACES, 0)
    for trace in syllabus.draw(8):
        syllabus.record(trace, 5.0 if trace.kind == "kind 2" else 0.01)
    resumed.restore(json.loads(json.dumps(syllabus.state)))
    drawn = syllabus.draw(100)
    kinds = Counter(trace.kind for trace in drawn)
    assert kinds["kind 2"] > 60
    assert min(kinds.values()) > 5
    assert resumed.draw(100) == drawn
