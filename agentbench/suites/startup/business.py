"""The company, and what a week does to it. Money is counted in whole cents, so the books balance exactly."""

import random
from collections import defaultdict, deque
from typing import NamedTuple

from agentbench.suites.startup.books import Books
from agentbench.suites.startup.market import FEATURES, PLANS, RIVAL_PRICES, WEEK, DailyNoise, Feature, Market, Week

START_CASH = 1_000_000  # dollars, as are the costs below
OVERHEAD, SERVER, SALARY = 1_800, 20, 300  # a day
HIRING, REPORT = 3_000, 2_000  # for one person, hired or let go; for one report
SERVER_WEEKS, STAFF_WEEKS = 1, 2  # until more of them are of use
BILLING = 30  # days from one bill of a customer to the next
TICKETS_PER_PERSON = 25  # a day

_USAGE = (0.01, 0.03)  # servers for a customer of each plan
_TICKETS = (0.02, 0.04)  # a day, from a customer of each plan
_ELASTICITY = 3  # what people would pay is log-logistic, with this shape
_ORGANIC, _REFERRALS = 3.0, 0.002  # leads a day, and from each content customer


class Settings(NamedTuple):
    """Prices are dollars a month, and budgets dollars a week."""

    basic: float = 40
    pro: float = 120
    search: float = 0
    social: float = 0
    events: float = 0
    servers: int = 5
    staff: int = 1
    research: float = 0
    focus: Feature = "speed"

    @property
    def marketing(self) -> tuple[float, float, float]:
        return self.search, self.social, self.events


class Offer(NamedTuple):
    """How one plan stands with one segment this week."""

    plan: int
    leads: float  # sign-ups on an average day
    willing: float  # the share of the segment that prefers it to the rival and to nothing
    churn: float


class Business:
    def __init__(self, market: Market, days: int, established: bool) -> None:
        self.market, self.days, self.day = market, days, 0
        self.books = Books()
        self.cents = 100 * START_CASH
        self.settings = _inherited_settings(market.seed) if established else Settings()
        self.satisfaction = 0.9
        self._quality = dict.fromkeys(FEATURES, 0.0)
        self._shipping: defaultdict[int, list[tuple[Feature, float]]] = defaultdict(list)
        self._awareness = list(self.settings.marketing)
        # What was paid for in recent weeks. The least of it is what works.
        self._servers = deque([self.settings.servers] * (SERVER_WEEKS + 1), SERVER_WEEKS + 1)
        self._staff = deque([self.settings.staff] * (STAFF_WEEKS + 1), STAFF_WEEKS + 1)
        # A cohort is one segment on one plan. For each day of the billing cycle: how many are due, and the share of
        # their segment that was willing when they last paid.
        self._cohorts = [0] * (len(market.segments) * len(PLANS))  # customers
        offers = self._offers(market.weeks[0])
        due = [round(60 * offer.willing) if established else 0 for offer in offers]
        self._due = [list(due) for _ in range(BILLING)]
        self._willing = [[offer.willing for offer in offers] for _ in range(BILLING)]
        self._cohorts = [BILLING * count for count in due]
        self.books.rows["ledger"].append((0, "capital", float(START_CASH)))
        self._close_day(0, [[0, 0, 0] for _ in PLANS], 1.0)

    @property
    def cash(self) -> float:
        return self.cents / 100

    @property
    def over(self) -> bool:
        return self.cents < 0 or self.day >= self.days

    @property
    def customers(self) -> tuple[int, int]:
        return sum(self._cohorts[::2]), sum(self._cohorts[1::2])

    def cost(self, settings: Settings, reports: int) -> float:
        """Return the dollars that the coming week would cost under these settings, before any income."""
        daily = sum(cents for _, cents in _daily_costs(settings))
        once = sum(cents for _, cents in self._one_off_costs(settings, reports))
        return (daily * min(WEEK, self.days - self.day) + once) / 100

    def run_week(self, reports: int) -> None:
        number, settings = self.day // WEEK, self.settings
        week, ledger = self.market.weeks[number], self.books.rows["ledger"]
        self.books.rows["settings"].append((self.day, *settings))
        costs = _daily_costs(settings)
        owed = [*costs, *self._one_off_costs(settings, reports)]
        self._servers.append(settings.servers)
        self._staff.append(settings.staff)
        self._awareness = [0.6 * old + 0.4 * new for old, new in zip(self._awareness, settings.marketing, strict=True)]
        self._research(number, week)
        offers, prices = self._offers(week), (round(100 * settings.basic), round(100 * settings.pro))
        for noise in week.days:
            self.day += 1
            sales = self._bill(offers, noise)
            moves = [(PLANS[plan], prices[plan] * (new + kept)) for plan, (new, kept, _) in enumerate(sales)]
            for account, cents in moves + [(account, -cents) for account, cents in owed]:
                if cents:
                    self.cents += cents
                    ledger.append((self.day, account, cents / 100))
            owed = costs
            self.satisfaction += 0.08 * (self._close_day(self.day, sales, noise.usage) - self.satisfaction)
            if self.over:
                return

    def _one_off_costs(self, settings: Settings, reports: int) -> list[tuple[str, int]]:
        return [("hiring", 100 * HIRING * abs(settings.staff - self._staff[-1])), ("reports", 100 * REPORT * reports)]

    def _research(self, number: int, week: Week) -> None:
        """Queue this week's research and ship what is due. Returns diminish, and quality decays."""
        progress = 0.045 * week.discovery * (self.settings.research / 10_000) ** 0.5
        self._shipping[number + week.delay].append((self.settings.focus, progress))
        self._quality = {feature: 0.975 * level for feature, level in self._quality.items()}
        for feature, gain in self._shipping.pop(number, ()):
            self._quality[feature] += gain

    def _offers(self, week: Week) -> list[Offer]:
        quality = sum(level * (0.9 if name == week.wanted else 0.05) for name, level in self._quality.items())
        appeal = week.budgets * (0.85 + 0.5 * quality / (1 + quality))
        bought = sum(reach * (spent / WEEK) ** 0.5 for reach, spent in zip(week.channels, self._awareness, strict=True))
        leads = (_ORGANIC + _REFERRALS * sum(self._cohorts) * self.satisfaction + bought) * self.satisfaction
        prices, offers = (self.settings.basic, self.settings.pro), []
        for index, segment in enumerate(self.market.segments):
            ours = [(worth * appeal / price) ** _ELASTICITY for worth, price in zip(segment.worth, prices, strict=True)]
            theirs = zip(segment.worth, RIVAL_PRICES, strict=True)
            others = 1 + 0.5 * sum((worth / (price * week.rival)) ** _ELASTICITY for worth, price in theirs)
            unreached = max(0.0, 1 - sum(self._cohorts[2 * index : 2 * index + 2]) / segment.size)
            for plan, pull in enumerate(ours):
                willing = pull / (pull + others)
                churn = segment.churn + 0.08 * (1 - willing) + 0.5 * (1 - self.satisfaction)
                signups = leads * segment.leads * unreached * pull / (sum(ours) + others)
                offers.append(Offer(plan, signups, willing, churn))
        return offers

    def _bill(self, offers: list[Offer], noise: DailyNoise) -> list[list[int]]:
        """Return each plan's sign-ups, renewals and cancellations. Those priced out by a rise leave unbilled."""
        due, was_willing = self._due[self.day % BILLING], self._willing[self.day % BILLING]
        sales = [[0, 0, 0], [0, 0, 0]]
        for cohort, (plan, leads, willing, churn) in enumerate(offers):
            joining, staying = noise.rounding[cohort]
            share = min(1.0, willing / was_willing[cohort]) * max(0.0, 1 - churn * noise.churn)
            new, kept = int(leads * noise.demand + joining), int(due[cohort] * share + staying)
            lost = due[cohort] - kept
            due[cohort], was_willing[cohort] = new + kept, willing
            self._cohorts[cohort] += new - lost
            counts = sales[plan]
            counts[0] += new
            counts[1] += kept
            counts[2] += lost
        return sales

    def _close_day(self, day: int, sales: list[list[int]], usage: float) -> float:
        """Write the day's rows, and return its service quality, from 0 to 1."""
        rows, (basic, pro) = self.books.rows, self.customers
        servers, staff = min(self._servers), min(self._staff)
        load = usage * (basic * _USAGE[0] + pro * _USAGE[1])
        uptime = min(1.0, servers / load) ** 2 if load else float(servers > 0)
        tickets = round(usage * (basic * _TICKETS[0] + pro * _TICKETS[1]) * (2 - uptime))
        answered = min(tickets, staff * TICKETS_PER_PERSON)
        rows["sales"].append((day, "basic", self.settings.basic, *sales[0], basic))
        rows["sales"].append((day, "pro", self.settings.pro, *sales[1], pro))
        rows["operations"].append((day, self.cents / 100, servers, round(load, 1), staff, tickets, answered))
        return uptime * (0.4 + 0.6 * answered / tickets if tickets else 1.0)


def _daily_costs(settings: Settings) -> list[tuple[str, int]]:
    return [
        ("overhead", 100 * OVERHEAD),
        ("marketing", round(100 * sum(settings.marketing) / WEEK)),
        ("servers", 100 * SERVER * settings.servers),
        ("support", 100 * SALARY * settings.staff),
        ("research", round(100 * settings.research / WEEK)),
    ]


def _inherited_settings(seed: int) -> Settings:
    """Draw the poor settings that an established company starts with."""
    rng = random.Random(f"{seed} settings")
    budgets = [rng.randrange(0, 30_000, 5_000), 0, 0]
    search, social, events = rng.sample(budgets, len(budgets))
    return Settings(
        search=search,
        social=social,
        events=events,
        basic=rng.randrange(15, 50, 5),
        pro=rng.randrange(60, 160, 10),
        servers=rng.choice([50, 70, 180, 260]),
        staff=rng.choice([2, 4, 10, 14]),
    )
