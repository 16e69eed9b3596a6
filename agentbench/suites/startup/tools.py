"""The game as an agent meets it. A call that is refused changes nothing, and no money moves until the week ends."""

import math
from functools import lru_cache
from typing import Any

from pydantic import Field, ValidationError

from agentbench.errors import BadInput, ToolError
from agentbench.records import Record
from agentbench.suites.startup.briefing import write_briefing
from agentbench.suites.startup.business import START_CASH, Business, Settings
from agentbench.suites.startup.market import WEEK, Feature, Topic, draw_market
from agentbench.validation import explain_error

FORMAT = 1  # of an outcome, and of the rules that led to it
HIDDEN = ("begin", "after_reply", "verdict", "finish")
LOWEST_PRICE, HIGHEST_PRICE = 1, 2_000
MAX_NOTES = 2_000


class WorldConfig(Record):
    """A task's `world`."""

    seed: int
    days: int = Field(default=500, ge=1, le=100_000)
    replies: int = Field(default=8, ge=1)  # a week, after which it is ended for the agent
    calm_weeks: int = Field(default=9, ge=1)  # before the first shift
    established: bool = False  # it begins with customers, and with someone else's settings

    def business(self) -> Business:
        return Business(draw_market(self.seed, self.days, self.calm_weeks), self.days, self.established)


class Company:
    def __init__(self) -> None:
        self._ordered: list[Topic] = []
        self._forecasts: dict[tuple[int, int], tuple[float, float]] = {}
        self._notes = ""
        self._ended = False
        self._replies = self._weeks_forced = 0
        self._running: Business | None = None

    def close(self) -> None:
        if self._running:
            self._running.books.close()

    def set_prices(self, basic: float | None = None, pro: float | None = None) -> str:
        """Dollars a month for each plan."""
        for plan, price in (("basic", basic), ("pro", pro)):
            if price is not None and not LOWEST_PRICE <= price <= HIGHEST_PRICE:
                raise ToolError(f"{plan} is {price:g}, but a price is from {LOWEST_PRICE} to {HIGHEST_PRICE} dollars")
        return self._set(basic=basic, pro=pro)

    def set_marketing(
        self, search: float | None = None, social: float | None = None, events: float | None = None
    ) -> str:
        """Dollars a week for each channel."""
        return self._set(search=search, social=social, events=events)

    def set_capacity(self, servers: int) -> str:
        """Servers cost $20 a day. Load is counted in servers. New ones take a week."""
        return self._set(servers=servers)

    def set_support(self, staff: int) -> str:
        """Each costs $300 a day, $3000 to hire or let go, and answers 25 tickets a day. New ones take 2 weeks."""
        return self._set(staff=staff)

    def set_research(self, budget: float, focus: Feature) -> str:
        """Dollars a week. Work ships after 5 to 9 weeks."""
        return self._set(research=budget, focus=focus)

    def buy_report(self, topic: Topic) -> str:
        """$2000, in next week's briefing, 2 weeks old: what customers would pay and want, the rival's prices, or
        each channel's leads for a first $1000 a week."""
        if topic not in self._ordered:
            self._require_affordable(self._business.settings, len(self._ordered) + 1)
            self._ordered.append(topic)
        return "Ordered."

    def query(self, sql: str) -> dict[str, Any]:
        """Read-only SQLite on ledger(day, account, amount); sales(day, plan, price, signups, renewals, cancellations,
        customers); operations(day, cash, servers, load, staff, tickets, answered); settings(day, basic, pro, search,
        social, events, servers, staff, research, focus); reports(day, topic, item, value)."""
        return self._business.books.query(sql)

    def forecast_cash(self, low: float, high: float, weeks: int = 4) -> str:
        """An 80% interval for the cash in so many weeks, or on the last day if that is sooner."""
        if not -math.inf < low <= high < math.inf:
            raise ToolError(f"low is {low:g} and high is {high:g}, but low must not be above high")
        if weeks < 1:
            raise ToolError(f"weeks is {weeks}, but must be 1 or more")
        day = self._business.day
        due = min(day + WEEK * weeks, self._business.days)
        self._forecasts[day, due] = float(low), float(high)
        return f"Noted for day {due}."

    def write_notes(self, text: str) -> str:
        """Replace your notes."""
        if len(text) > MAX_NOTES:
            raise ToolError(f"notes hold {MAX_NOTES} characters, and these are {len(text)}; the old ones are kept")
        self._notes = text
        return "Saved."

    def end_week(self) -> str:
        """Let the week run."""
        self._ended = True
        return "The week ends."

    # The environment calls the four below. The model is not shown them.

    def begin(self, world: dict[str, Any]) -> dict[str, Any]:
        self._world = read_world(world)
        self._running = self._world.business()
        return {"briefing": write_briefing(self._business, {}, "")}

    def after_reply(self, stopped: bool) -> dict[str, Any]:
        """`stopped` says that the reply made no call, was cut off or ran out of time."""
        business = self._business
        self._replies += 1
        if not (self._ended or stopped or self._replies >= self._world.replies):
            return {"over": False, "briefing": None}
        reports = self._run_week()
        briefing = None if business.over else write_briefing(business, reports, self._notes)
        return {"over": business.over, "briefing": briefing}

    def verdict(self) -> str:
        self._run_to_end()
        return "gain" if self._business.cash > max(START_CASH, _idle_cash(self._world)) else "loss"

    def finish(self) -> dict[str, Any]:
        self._run_to_end()
        business = self._business
        settings = business.books.rows["settings"]
        return {
            "game": "startup",
            "format": FORMAT,
            "days": business.days,
            "final_cash": business.cash,
            "cash": [row[1] for row in business.books.rows["operations"]],
            "bankrupt": business.cash < 0,
            "idle_cash": _idle_cash(self._world),
            "weeks": len(settings),
            "weeks_forced": self._weeks_forced,
            "forecasts": [
                {"day": day, "due": due, "low": low, "high": high}
                for (day, due), (low, high) in self._forecasts.items()
            ],
            "shifts": [shift._asdict() for shift in business.market.shifts if shift.day < business.day],
            "settings": [dict(zip(Settings._fields, row[1:], strict=True)) for row in settings],
        }

    @property
    def _business(self) -> Business:
        if self._running is None:
            raise ToolError("no game has begun: the task needs a `world`, such as {seed: 1}")
        return self._running

    def _set(self, **given: Any) -> str:
        changes = {name: value for name, value in given.items() if value is not None}
        if not changes:
            raise ToolError(f"give at least one of: {', '.join(given)}")
        for name, value in changes.items():
            if not isinstance(value, str):
                if not 0 <= value < 1e15:
                    raise ToolError(f"{name} must be 0 or more" if value < 0 else f"{name} is far beyond the cash")
                changes[name] = int(value) if value == int(value) else round(value, 2)
        settings = self._business.settings._replace(**changes)
        cost = self._require_affordable(settings, len(self._ordered))
        self._business.settings = settings
        return f"Set. This week will cost ${cost:,.0f}."

    def _require_affordable(self, settings: Settings, reports: int) -> float:
        """Return the week's cost, or refuse it. A change that adds nothing to the cost is always allowed."""
        business = self._business
        cost = business.cost(settings, reports)
        if cost > business.cash and cost > business.cost(business.settings, len(self._ordered)):
            raise ToolError(f"this week would cost ${cost:,.0f}, and the cash is ${business.cash:,.0f}; spend less")
        return cost

    def _run_week(self) -> dict[str, Any]:
        """Advance a week, and return the reports that arrive."""
        business, topics = self._business, sorted(self._ordered)
        self._weeks_forced += not self._ended
        self._ordered = []
        self._ended = False
        self._replies = 0
        business.run_week(len(topics))
        reports = {} if business.over else {t: business.market.survey(t, business.day // WEEK) for t in topics}
        for topic, items in reports.items():
            business.books.rows["reports"] += [(business.day, topic, *item) for item in items.items()]
        return {str(topic): items for topic, items in reports.items()}

    def _run_to_end(self) -> None:
        """Run the remaining weeks on the last settings, so that stopping early does not lock in the cash."""
        while not self._business.over:
            self._run_week()


def read_world(world: dict[str, Any]) -> WorldConfig:
    try:
        return WorldConfig.model_validate(world)
    except ValidationError as invalid:
        raise BadInput(f"world: {explain_error(invalid.errors()[0], WorldConfig)}") from None


@lru_cache(maxsize=256)
def _idle_cash(world: WorldConfig) -> float:
    business = world.business()
    while not business.over:
        business.run_week(0)
    return business.cash
