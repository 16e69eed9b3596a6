"""The startup's tasks: each is a seeded world."""

from pathlib import Path
from typing import Any

from agentbench.records import Split, StateCheck, Task
from agentbench.suites.startup.briefing import write_briefing
from agentbench.suites.startup.market import weeks_in
from agentbench.suites.startup.tools import HIDDEN, WorldConfig, read_world
from agentbench.suites.suite import Suite

_SYSTEM = (
    "You run a software company, a week at a time. End the last day with as much cash as you can; below zero you are"
    " bankrupt. Overhead is $1800 a day. Customers pay every 30 days, and leave over high prices, overloaded servers"
    " and unanswered tickets. Effects are delayed and noisy, and the market changes unannounced. Settings stay until"
    " you change them. Each week, within {replies} replies: decide, forecast the cash, and call end_week. You then"
    " forget all but your notes."
)
SEEDS: dict[Split, range] = {
    "train": range(1000, 1100),
    "validation": range(100, 112),
    "calibration": range(200, 230),
    "test": range(30),
}


def build(days: int = 500) -> Suite:
    return _suite("startup" if days == 500 else f"startup-{days}", {"days": days}, ())


def build_short() -> Suite:
    """Build the short game: eight weeks in charge of an established company, without SQL."""
    return _suite("startup-short", {"days": 56, "replies": 3, "calm_weeks": 3, "established": True}, ("query",))


def _suite(name: str, rules: dict[str, Any], excluded: tuple[str, ...]) -> Suite:
    world = read_world({"seed": 0, **rules})
    source = {
        "python": "agentbench.suites.startup.tools:Company",
        "read_only": ["query"],
        "exclude": [*HIDDEN, *excluded],
    }
    return Suite.model_validate(
        {
            "name": name,
            "folder": Path(__file__).parent,
            "system": _SYSTEM.format(replies=world.replies),
            "tools": [source],
            "max_steps": weeks_in(world.days) * world.replies,
            "tasks": [_task(split, {"seed": seed, **rules}) for split, seeds in SEEDS.items() for seed in seeds],
        }
    )


def _task(split: Split, world: dict[str, Any]) -> Task:
    opening = WorldConfig(**world | {"days": 1}).business()  # the first day is all that a prompt needs of the market
    opening.days = world["days"]
    return Task(
        id=f"{split}-{world['seed']}",
        split=split,
        prompt=write_briefing(opening, {}, ""),
        world=world,
        state=(StateCheck(tool="verdict", expected="gain", match="exact"),),
    )
