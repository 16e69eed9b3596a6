"""Is the company a fair game? The baselines, the best fixed setting that a search finds, and a search for exploits.

python benchmarks/startup_balance.py [baselines] [fixed] [exploits]

The fixed setting is chosen on the validation seeds. Every result is from the 30 test seeds. All play is through the
agent's tools.
"""

import random
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import combinations, product
from statistics import fmean, stdev
from typing import Any

from scipy.stats import t as student

from agentbench.errors import ToolError
from agentbench.suites.startup.baselines import PLAYERS, Move, Player, rules, simulate
from agentbench.suites.startup.briefing import Briefing
from agentbench.suites.startup.business import START_CASH, Settings
from agentbench.suites.startup.market import CHANNELS, FEATURES, WEEK
from agentbench.suites.startup.tasks import SEEDS
from agentbench.suites.startup.tools import HIGHEST_PRICE, LOWEST_PRICE, Company

Levers = dict[str, Any]
TOOLS = {"basic": "set_prices", "pro": "set_prices", **dict.fromkeys(CHANNELS, "set_marketing")}
TOOLS |= {"servers": "set_capacity", "staff": "set_support", "research": "set_research"}
# From the least that is allowed to about the most that the starting cash allows.
BUDGETS = (0, 1_000, 3_000, 10_000, 30_000, 100_000, 900_000)
PRICES = (LOWEST_PRICE, 20, 60, 100, 200, 500, HIGHEST_PRICE)
GRID = {"basic": PRICES, "pro": PRICES, **dict.fromkeys([*CHANNELS, "research"], BUDGETS)}
GRID |= {"servers": (0, 10, 30, 100, 1_000, 6_000), "staff": (0, 2, 5, 20, 180)}


def move(lever: str, value: float, focus: str = "speed") -> Move:
    return TOOLS[lever], {"budget": value, "focus": focus} if lever == "research" else {lever: value}


def final_cash_fixed(levers: Levers, seeds: Iterable[int] = SEEDS["test"]) -> list[float]:
    """Return each seed's final cash when these levers are set on day 0 and never touched again."""
    finals = []
    for seed in seeds:
        with closing(Company()) as company:
            company.begin({"seed": seed})
            for lever in filter(levers.__contains__, TOOLS):
                tool, arguments = move(lever, levers[lever], levers.get("focus", "speed"))
                with suppress(ToolError):
                    getattr(company, tool)(**arguments)
            finals.append(company.finish()["final_cash"])
    return finals


def final_cash_of(player: Player) -> list[float]:
    return [simulate({"seed": seed}, player)["final_cash"] for seed in SEEDS["test"]]


def interval(values: Sequence[float]) -> str:
    mean, half = fmean(values), student.ppf(0.975, len(values) - 1) * stdev(values) / len(values) ** 0.5
    return f"${mean:,.0f} ({mean - half:,.0f} to {mean + half:,.0f})"


def show(name: str, finals: Sequence[float], paired: Sequence[float] | None = None) -> None:
    above, bankrupt = sum(cash > START_CASH for cash in finals), sum(cash < 0 for cash in finals)
    print(
        f"{name}: {interval(finals)}, from {min(finals):,.0f} to {max(finals):,.0f}; {above} gain, {bankrupt} bankrupt"
    )
    if paired:
        leads = [theirs - ours for theirs, ours in zip(paired, finals, strict=True)]
        print(f"    rules lead by {interval(leads)}, on {sum(lead > 0 for lead in leads)} of {len(leads)} seeds")


def baselines() -> None:
    def no_new_reports(briefing: Briefing, seed: int) -> list[Move]:
        return [call for call in rules(briefing, seed) if call[0] != "buy_report" or not briefing.day]

    for name, player in PLAYERS.items():
        show(name, final_cash_of(player))
    show("rules that buy reports only on day 0", final_cash_of(no_new_reports), final_cash_of(rules))


def fixed() -> None:
    """Take the best of 60 random settings, then improve it by coordinate ascent with shrinking steps."""
    rng, tried = random.Random(0), {}

    def validation_cash(levers: Levers) -> float:
        if (key := tuple(levers.items())) not in tried:
            tried[key] = fmean(final_cash_fixed(levers, SEEDS["validation"]))
        return tried[key]

    def draw_levers() -> Levers:
        budgets = {lever: rng.randint(0, 20_000) for lever in (*CHANNELS, "research")}
        sizes = {"servers": rng.randint(10, 250), "staff": rng.randint(1, 15), "focus": rng.choice(FEATURES)}
        return {"basic": rng.randint(20, 120), "pro": rng.randint(60, 350), **budgets, **sizes}

    best = max((draw_levers() for _ in range(60)), key=validation_cash)
    for step in (1.6, 1.25, 1.1):
        start = None
        while best != start:
            start = best
            for group in (*((lever,) for lever in TOOLS), ("servers", "staff"), ("servers", "staff", *CHANNELS)):
                scaled = [{lever: round(best[lever] * factor) for lever in group} for factor in (step, 1 / step)]
                best = max([best, *(best | change for change in scaled)], key=validation_cash)
            best = max([best, *(best | {"focus": focus} for focus in FEATURES)], key=validation_cash)
    print(f"best of {len(tried)} fixed settings, ${validation_cash(best):,.0f} on the validation seeds: {best}")
    show("that setting", final_cash_fixed(best), final_cash_of(rules))


def exploits() -> None:
    """Search for exploits on the test seeds themselves, which only favours an exploit."""
    singles = {(lever, value): final_cash_fixed({lever: value}) for lever, values in GRID.items() for value in values}
    report("one lever, the rest idle", singles)
    strongest = {lever: max(values, key=lambda value: fmean(singles[lever, value])) for lever, values in GRID.items()}
    ends = {
        lever: sorted({values[0], strongest[lever], values[-1]} - {Settings._field_defaults[lever]})
        for lever, values in GRID.items()
    }
    pairs = [
        dict(zip(two, values_pair, strict=True))
        for two in combinations(GRID, 2)
        for values_pair in product(*map(ends.get, two))
    ]
    report("two levers, each at an extreme or its best", {str(pair): final_cash_fixed(pair) for pair in pairs})
    timings: dict[str, Callable[[int], bool]] = {
        "in the last week": lambda day: day >= 497,
        "from day 462": lambda day: day >= 462,
        "every other week": lambda day: day // WEEK % 2 == 1,
    }
    tricks = {
        (lever, value, name): final_cash_of(override(lever, value, when))
        for lever, values in GRID.items()
        for value in (values[0], values[-1])
        for name, when in timings.items()
    }
    report("rules, but for one lever at an extreme", tricks, final_cash_of(rules))


def override(lever: str, value: float, when: Callable[[int], bool]) -> Player:
    def player(briefing: Briefing, seed: int) -> list[Move]:
        return [*rules(briefing, seed), *([move(lever, value)] if when(briefing.day) else [])]

    return player


def report(kind: str, finals: dict[Any, list[float]], paired: list[float] | None = None) -> None:
    best = max(finals, key=lambda name: fmean(finals[name]))
    print(f"{kind}: {len(finals)} tried; the most on any seed is ${max(map(max, finals.values())):,.0f}")
    show(f"    the best, {best}", finals[best], paired)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("baselines", "fixed", "exploits"):
        {"baselines": baselines, "fixed": fixed, "exploits": exploits}[part]()
