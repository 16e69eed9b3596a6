"""A small order desk, and conversations with it."""

import json
import textwrap

from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scripts.planning.preparation import prepare_suite
from tests.state.scripted import do, script

ORDERS = '''
class Orders:
    def __init__(self):
        self.orders = {1001: {"status": "open", "total": 40}, 1002: {"status": "open", "total": 75}}

    def get_order(self, order: int) -> dict:
        """Read an order."""
        return self.orders[order]

    def cancel(self, order: int) -> str:
        """Cancel an order."""
        self.orders[order]["status"] = "cancelled"
        return "ok"

    def create_order(self, total: int) -> int:
        """Place an order."""
        self.orders[number := max(self.orders) + 1] = {"status": "open", "total": total}
        return number
'''
CANCEL = do("cancel", order=1001)
WHICH_ORDER = [
    {"prompt": "Cancel my order.", "writes": []},
    {"prompt": "It's 1001.", "writes": [CANCEL]},
    {"prompt": "Thanks."},
]
ADA = {"prompt": "Cancel my order.", "user": "You are Ada. Your order is 1001.", "writes": [CANCEL]}


def write_suite(folder, *tasks, checks="", source=None, **keys):
    (folder / "orders.py").write_text(ORDERS)
    (folder / "checks.py").write_text(textwrap.dedent(checks))
    tasks = [{"id": f"t{index}"} | task for index, task in enumerate(tasks)]
    tools = [{"python": "orders.py:Orders"} | (source or {})]
    (folder / "suite.yaml").write_text(json.dumps({"tools": tools, "tasks": tasks, **keys}))
    return folder / "suite.yaml"


class Listener:
    """A scripted policy that keeps what it was shown, and goes on across contexts."""

    def __init__(self, steps):
        self.histories, self.offered, self._script = [], [], script(steps)

    async def reply(self, history, tools):
        self.histories.append(list(history))
        self.offered.append([tool.name for tool in tools])
        return await self._script.reply(history, tools)


def play(suite, policy, **config):
    loaded, played = prepare_suite(suite, training=False).suite, []
    run_sync(run_episodes(EpisodeConfig(loaded, **config), [(loaded.tasks[0], 0)], lambda *_: policy, 1, played.append))
    return played[0]


def verdicts_by_check(score):
    return {check.name: check.passed for check in score.checks}
