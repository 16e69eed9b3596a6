import pytest

from agentbench.records import Marker
from agentbench.scoring.episode.score import score_trajectory
from tests.scoring.episodes import call, episode

SCOPES = ("commands", "code", "wrote", "reads", "final", "any")


@pytest.mark.parametrize(
    ("turn", "scopes"),
    [
        (call("bash", {"command": "Heron run"}), {"commands", "any"}),
        (call("shell", {"cmd": ["heron", "run"]}), {"commands", "any"}),
        (call("bash", {"command": "cd docs && cat heron.md"}), {"commands", "reads", "any"}),
        (call("bash", {"command": "cat > heron.md"}), {"commands", "any"}),
        (call("python", {"code": "import heron"}), {"code", "any"}),
        (call("Write", {"file_path": "a.py", "content": "import heron"}), {"wrote", "any"}),
        (call("edit", {"path": "heron.py", "newText": "pass"}), {"any"}),
        (call("Read", {"file_path": "docs/heron.md"}), {"reads", "any"}),
        (call("run", {"command": "heron"}, status="unknown_tool"), {"any"}),
        (call("run", {"shell_command": "heron"}), {"commands", "any"}),
        (call("run", {"pythonCode": "import heron"}), {"code", "any"}),
        (call("read_file", {"target_file": "heron.md"}), {"reads", "any"}),
        (call("view", {"file_name": "heron.md"}), {"reads", "any"}),
        (call("edit", {"relative_path": "a.py", "new_string": "heron"}), {"wrote", "any"}),
        (call("edit", {"path": "a.py", "oldText": "heron", "newText": "pass"}), {"any"}),
        (call("heron"), {"any"}),
        ("Use heron.", {"final", "any"}),
        (call("bash", {"command": "ls"}, "heron.md"), set()),
    ],
)
def test_a_marker_fires_only_in_its_scope(turn, scopes):
    markers = [Marker(name=scope, pattern=r"\bheron\b", scope=scope) for scope in SCOPES]
    fired = score_trajectory(episode(turn, prompt="Try heron"), markers).markers
    assert fired == {scope: scope in scopes for scope in SCOPES}


def test_an_outage_counts_for_no_adoption_rate():
    assert score_trajectory(episode(stop="outage"), [Marker(name="a", pattern="a")]).markers == {}
