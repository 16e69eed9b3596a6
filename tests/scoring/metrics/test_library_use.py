import pytest

from agentbench.records import Message, Usage
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.metrics.definitions import total_tokens
from agentbench.scoring.metrics.library_use import commands_called_as_tools, discovery_tokens
from tests.scoring.library_runs import SKILL, bash, session

WORK = [bash("python count.py")]


def in_code(code, output):
    episode = session("t", [])
    first = episode.steps[0].model_copy(update={"code": code, "output": Message(role="user", content=output)})
    return episode.model_copy(update={"steps": (first, episode.steps[1]), "in_code": True})


@pytest.mark.parametrize(
    "call",
    [
        ("read", {"path": "README.md"}),
        ("read", {"path": "src/tally/core.py"}),
        bash("tally words --help"),
        bash("tally -h 2>&1"),
        bash("cd lib && sed -n 1,80p docs/usage.rst"),
        bash("grep -rn 'def count' src"),
        bash("find . -name '*.py'"),
        bash("python -c 'import tally; help(tally)'"),
        bash("python -m pydoc tally"),
    ],
)
def test_the_rest_is_what_the_episode_costs_without_the_look_up(call):
    informed, searching = session("t", WORK), session("t", [call], WORK)
    spent = total_tokens(score_trajectory(searching)) - total_tokens(score_trajectory(informed))
    assert discovery_tokens(searching) == spent == 1010 + 2 * 50


@pytest.mark.parametrize(
    "turns",
    [
        [[("read", {"path": "./notes.md"})]],  # the task's own input
        [[("read", {"path": "data/rain.csv"})]],
        [[("write", {"path": "count.py", "content": "help(x)"})], [bash("cat count.py")]],
        [[bash("cat > count.py <<END\nprint(1)\nEND")], [("read", {"path": "count.py"})]],
        [[bash("ls -h; mkdir(x); python tally/cli.py notes.md")]],
    ],
)
def test_working_on_the_task_is_no_discovery(turns):
    assert discovery_tokens(session("t", *turns)) == 0


def test_a_look_up_beside_other_work_takes_its_share_and_not_the_turn():
    both = session("t", [bash("cat README.md"), bash("python abc.py")])
    assert discovery_tokens(both) == pytest.approx(10 / 2 + 50 / 2)


def test_the_skill_counts_in_every_turn():
    once, thrice = (discovery_tokens(session("t", *turns, skill=SKILL)) for turns in ([], [WORK, WORK]))
    assert 0 < once < 1000 and thrice == pytest.approx(3 * once)


def test_code_that_asks_for_help_is_a_look_up():
    assert [discovery_tokens(in_code(code, "…")) for code in ("help(tally)", "tally.count(x)")] == [1010 + 50, 0]


def test_without_token_counts_it_is_not_known():
    episode = session("t")
    step = episode.steps[0].model_copy(update={"reply": episode.steps[0].reply.model_copy(update={"usage": Usage()})})
    assert discovery_tokens(episode.model_copy(update={"steps": (step,)})) is None


@pytest.mark.parametrize(
    ("name", "commands"),
    [("tally", ["tally"]), ("Tally_words", ["tally"]), ("tally words", ["tally"]), ("tallying", []), ("bash", [])],
)
def test_a_skill_s_command_is_told_from_other_unknown_tools(name, commands):
    assert commands_called_as_tools(session("t", [(name, {"command": "tally"})], skill=SKILL)) == commands
