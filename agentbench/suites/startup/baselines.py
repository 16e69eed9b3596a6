"""Three players that need no model. Each reads only the week's briefing, and answers with an agent's calls."""

import json
import math
import random
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from agentbench.errors import ToolError
from agentbench.suites.startup.briefing import Briefing, read_briefing
from agentbench.suites.startup.business import TICKETS_PER_PERSON
from agentbench.suites.startup.market import CHANNELS, FEATURES, TOPICS, WEEK
from agentbench.suites.startup.tools import Company

Move = tuple[str, dict[str, Any]]  # a tool and its arguments
Player = Callable[[Briefing, int], list[Move]]  # also takes the episode's seed
END: Move = ("end_week", {})


def idle(briefing: Briefing, seed: int) -> list[Move]:
    return [END]


def random_moves(briefing: Briefing, seed: int) -> list[Move]:
    """Make two moves a week, with values of a sensible size."""
    rng, cash = random.Random(f"{seed} {briefing.day}"), briefing.facts["cash"]
    moves: list[Move] = [
        ("set_prices", {"basic": rng.randint(1, 200), "pro": rng.randint(1, 600)}),
        ("set_marketing", {channel: rng.randint(0, 20_000) for channel in CHANNELS}),
        ("set_capacity", {"servers": rng.randint(0, 150)}),
        ("set_support", {"staff": rng.randint(0, 15)}),
        ("set_research", {"budget": rng.randint(0, 30_000), "focus": rng.choice(FEATURES)}),
        ("buy_report", {"topic": rng.choice(TOPICS)}),
    ]
    low, high = sorted(round(cash * rng.uniform(0.5, 1.5)) for _ in range(2))
    return [*rng.sample(moves, 2), ("forecast_cash", {"low": low, "high": high}), END]


def rules(briefing: Briefing, seed: int) -> list[Move]:
    """Follow the reports, keep service ahead of demand, and stop investing when it is too late to earn it back.

    Its numbers were chosen on the validation seeds.
    """
    facts, days_left = briefing.facts, briefing.days - briefing.day
    noted = json.loads(briefing.notes) if briefing.notes.startswith("{") else {}
    known = noted | _summarize_reports(facts.get("reports", {}))
    sales = _sales_moves(facts, known, days_left) if {"worth", "rival"} <= known.keys() else ()
    wanted = [*sales, *_service_moves(facts)]
    current = facts["settings"] | {"budget": facts["settings"]["research"]}
    moves = [(tool, arguments) for tool, arguments in wanted if not arguments.items() <= current.items()]
    if days_left > 50:
        topics = (TOPICS[briefing.day // WEEK % len(TOPICS)],) if briefing.day else TOPICS
        moves += [("buy_report", {"topic": topic}) for topic in topics]
    if known != noted:
        moves.append(("write_notes", {"text": json.dumps(known, separators=(",", ":"))}))
    last = facts["last_week"]
    middle = facts["cash"] + min(4, days_left / WEEK) * (last["income"] - last["spending"])
    margin = 40_000 + 0.8 * last["income"]
    return [*moves, ("forecast_cash", {"low": _thousands(middle - margin), "high": _thousands(middle + margin)}), END]


PLAYERS: dict[str, Player] = {"idle": idle, "random": random_moves, "rules": rules}


def simulate(world: dict[str, Any], player: Player) -> dict[str, Any]:
    """Play a game without the episode loop, and return the same outcome. For searches and a report's curves."""
    with closing(Company()) as company:
        text = company.begin(world)["briefing"]
        while text and (briefing := read_briefing(text)):
            for tool, arguments in player(briefing, world["seed"]):
                with suppress(ToolError):
                    getattr(company, tool)(**arguments)
            text = company.after_reply(stopped=True)["briefing"]
        return company.finish()


def _sales_moves(facts: dict[str, Any], known: dict[str, Any], days_left: int) -> Iterator[Move]:
    level = (known["worth"] * known["rival"]) ** 0.27 * (1.13 if days_left <= 35 else 1)
    if abs(68 * level / facts["settings"]["basic"] - 1) > 0.05:  # less than that is the reports' noise
        yield "set_prices", {"basic": round(68 * level), "pro": round(115 * level)}
    budget = min(50_000 * level**1.3 * min(1, max(0, days_left - 25) / 200), facts["cash"] / 10)
    shares = {channel: 1 if channel == known.get("channel") else 0.02 for channel in CHANNELS}
    yield "set_marketing", {channel: _thousands(share * budget) for channel, share in shares.items()}
    if days_left > 150:
        yield "set_research", {"budget": _thousands(min(8_000, facts["cash"] / 50)), "focus": known["wanted"]}
    else:
        yield "set_research", {"budget": 0, "focus": facts["settings"]["focus"]}


def _service_moves(facts: dict[str, Any]) -> Iterator[Move]:
    last = facts["last_week"]
    yield "set_capacity", {"servers": math.ceil(1.1 * last["peak_load"] + 0.04 * last["signups"]) + 2}
    needed = max(1, math.ceil((last["peak_tickets"] + 0.06 * last["signups"]) / TICKETS_PER_PERSON))
    if facts["settings"]["staff"] != needed + 1:  # letting one go and hiring again costs more than keeping them
        yield "set_support", {"staff": needed}


def _thousands(dollars: float) -> int:
    return 1000 * round(dollars / 1000)


def _summarize_reports(reports: dict[str, Any]) -> dict[str, Any]:
    """Extract what the rules need from the week's reports. Prices are relative to an average market's."""
    summary: dict[str, Any] = {}
    if customers := reports.get("customers"):
        worths = [value for item, value in customers.items() if item != "wanted"]
        summary |= {"worth": round(math.prod(worths) ** (1 / len(worths)) / 104, 2), "wanted": customers["wanted"]}
    if rival := reports.get("rival"):
        summary["rival"] = round((rival["basic"] * rival["pro"]) ** 0.5 / 90, 2)
    if channels := reports.get("channels"):
        summary["channel"] = max(channels, key=channels.get)
    return summary
