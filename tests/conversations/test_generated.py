import agentbench
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite

DESK = '''
class Desk:
    def __init__(self):
        self.orders = {n: {"order_id": n, "city": "Oslo" if n % 2 else "Lima", "total": n * 3} for n in range(101, 131)}

    def list_orders(self) -> list[dict]:
        """All orders."""
        return list(self.orders.values())

    def delete_order(self, order_id: int) -> str:
        """Delete an order."""
        del self.orders[order_id]
        return "ok"
'''


def test_generate_holds_back_a_value_that_only_asking_can_give(tmp_path):
    (tmp_path / "desk.py").write_text(DESK)
    (tmp_path / "tools.yaml").write_text("tools: [{python: 'desk.py:Desk'}]")
    agentbench.generate(suite=tmp_path / "tools.yaml", out=tmp_path / "tasks.yaml", count=30, max_calls=100)
    suite = load_suite(tmp_path / "tasks.yaml")
    tasks = [task for task in suite.tasks if task.turns]
    assert len(tasks) == 3
    for task in tasks:
        order = str(task.calls[0].arguments["order_id"])
        assert [order in turn.prompt for turn in task.turns] == [False, True]

    def policy(task, is_hasty):
        return ScriptedPolicy.expected_path(task.model_copy(update={"turns": task.turns[:: -1 if is_hasty else 1]}))

    played = []
    run_sync(run_episodes(EpisodeConfig(suite), [(t, n) for t in tasks for n in (0, 1)], policy, 1, played.append))
    assert [score_trajectory(episode).failure for episode in played] == [None, "early_write"] * 3
