"""The suites and games that come with agentbench."""

from agentbench.records import Task, Trajectory
from agentbench.suites.game import Game
from agentbench.suites.startup.game import CompanyGame

# A suite's name → the function that builds it, which is imported only when the suite is asked for.
BUNDLED = {
    "shop": "agentbench.suites.shop.tasks:build",
    "shop-v1": "agentbench.suites.shop.tasks:build_single_prompts",
    "research": "agentbench.suites.research.tasks:build",
    "chain": "agentbench.suites.chain:build",
    "startup": "agentbench.suites.startup.tasks:build",
    "startup-short": "agentbench.suites.startup.tasks:build_short",
    "rainlog": "agentbench.suites.profiles:rainlog",
    "transformers": "agentbench.suites.profiles:transformers",
}
GAMES: tuple[Game, ...] = (CompanyGame(),)


def game_of_task(task: Task) -> Game | None:
    return next((game for game in GAMES if game.has_task(task)), None)


def game_of_episode(trajectory: Trajectory) -> Game | None:
    return next((game for game in GAMES if game.has_outcome(trajectory)), None)
