import json

import pytest

from agentbench import Call, Message, Reply, Step, Task, Trajectory
from agentbench.training.data.pruning import without_wasted_steps

GET, OTHER, CLOSE = ("get_ticket", 1, "open"), ("get_ticket", 2, "none"), ("close_ticket", 1, "ok")
MISTYPED = ("get_ticket", "#1", "Error: no ticket #1", "error")


def step(tool, ticket, result, status="ok", fault=None):
    call = Call(id="c", name=tool, arguments=json.dumps({"id": ticket}))
    observation = Message(role="tool", call_id="c", content=result, status=status, fault=fault)
    return Step(reply=Reply(message=Message(role="assistant", calls=(call,))), observations=(observation,))


@pytest.mark.parametrize(
    ("calls", "kept"),
    [
        ([GET, GET, OTHER, GET, CLOSE], [0, 2, 4]),
        ([MISTYPED, MISTYPED, GET, CLOSE], [2, 3]),
        ([("close_ticket", "the_id", "Ticket not found."), GET, CLOSE], [1, 2]),
        ([("close_ticket", 1, "Error: read it first", "error"), GET, CLOSE], [0, 1, 2]),
        ([("get_ticket", 2, "No tickets found."), GET, CLOSE], [0, 1, 2]),  # "if there is no ticket 2, close ticket 1"
        ([GET, CLOSE, GET], [0, 1, 2]),  # a write may have changed it
        ([CLOSE, CLOSE], [0, 1]),  # so may a second write
        ([GET, ("get_ticket", 1, "closed")], [0, 1]),  # polling
        ([MISTYPED, CLOSE], [0, 1]),  # the error may be the finding
        ([("get_ticket", 1, "Error: 503", "error"), GET], [0, 1]),  # a retry is a skill
        ([("get_ticket", 1, "", "ok", "empty"), GET], [0, 1]),
    ],
)
def test_only_steps_that_told_the_model_nothing_are_dropped(calls, kept):
    answer = Step(reply=Reply(message=Message(role="assistant", content="Done.")))
    steps = (*(step(*call) for call in calls), answer)
    episode = Trajectory(id="e", task=Task(id="t", prompt="Close ticket 1."), steps=steps, stop="answer")
    assert without_wasted_steps(episode).steps == (*(steps[index] for index in kept), answer)
