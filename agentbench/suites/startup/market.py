"""All that the company cannot change: its customers, its rival and its luck.

A market is drawn whole from the seed before the first turn, so no call can move it, and a longer game on one seed
begins as the shorter one does.
"""

import random
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

Channel = Literal["search", "social", "events"]
Feature = Literal["speed", "security", "integrations"]
Topic = Literal["customers", "rival", "channels"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
FEATURES: tuple[Feature, ...] = get_args(Feature)
TOPICS: tuple[Topic, ...] = get_args(Topic)
PLANS = ("basic", "pro")
RIVAL_PRICES = (50, 160)  # dollars a month, in an average market
WEEK = 7
REPORT_AGE = 2  # weeks

_KINDS = ("budgets", "rival", "channel", "taste")
_BEST_CHANNEL, _OTHER_CHANNEL = 2.8, 0.3  # leads a day for the root of a day's dollars
_SURVEY_NOISE = 0.06


class CustomerSegment(NamedTuple):
    name: str
    size: float  # possible customers
    leads: float  # its share of all leads
    worth: tuple[float, float]  # dollars a month that its median member would pay for each plan
    churn: float  # the share that leaves at each bill, even if content


_SEGMENTS = (
    CustomerSegment("freelancers", 30_000, 0.55, (40, 65), 0.05),
    CustomerSegment("teams", 12_000, 0.33, (70, 175), 0.03),
    CustomerSegment("enterprises", 4_000, 0.12, (100, 400), 0.015),
)


class DailyNoise(NamedTuple):
    demand: float
    usage: float
    churn: float
    rounding: tuple[tuple[float, float], ...]  # for each segment's plans: makes whole sign-ups and whole renewals


class Week(NamedTuple):
    budgets: float  # scales what everyone would pay
    rival: float  # the rival's prices, relative to those budgets
    channels: tuple[float, ...]
    wanted: Feature
    discovery: float  # how well this week's research turns out
    delay: int  # weeks until it ships
    days: tuple[DailyNoise, ...]


class Shift(NamedTuple):
    day: int
    kind: str
    toward: str  # "up" or "down" for what can be charged, or else the channel or feature that now leads


@dataclass(frozen=True)
class Market:
    seed: int
    segments: tuple[CustomerSegment, ...]
    weeks: tuple[Week, ...]
    shifts: tuple[Shift, ...]

    def survey(self, topic: Topic, week: int) -> dict[str, float | str]:
        """Return the report that arrives in `week`: out of date, with noise that asking again does not change."""
        then, rng = self.weeks[max(0, week - REPORT_AGE)], random.Random(f"{self.seed} {topic} {week}")

        def noisy(value: float) -> float:
            return round(value * rng.lognormvariate(0, _SURVEY_NOISE), 1)

        if topic == "channels":
            return {
                name: noisy(WEEK * reach * (1000 / WEEK) ** 0.5)
                for name, reach in zip(CHANNELS, then.channels, strict=True)
            }
        if topic == "rival":
            return {p: noisy(price * then.budgets * then.rival) for p, price in zip(PLANS, RIVAL_PRICES, strict=True)}
        worths = {
            f"{segment.name}_{plan}": noisy(worth * then.budgets)
            for segment in self.segments
            for plan, worth in zip(PLANS, segment.worth, strict=True)
        }
        return {**worths, "wanted": then.wanted}


def weeks_in(days: int) -> int:
    """Count weeks, including a short last one."""
    return -(-days // WEEK)


@lru_cache(maxsize=64)
def draw_market(seed: int, days: int, calm_weeks: int) -> Market:
    """Draw a market. After `calm_weeks`, something shifts every six to ten weeks, and everything drifts between."""
    rng = random.Random(f"{seed} market")
    segments = tuple(_jitter(segment, rng) for segment in _SEGMENTS)
    levels = {"budgets": rng.uniform(0.85, 1.2), "rival": rng.uniform(0.85, 1.2)}
    best, wanted = rng.choice(CHANNELS), rng.choice(FEATURES)
    drifts = [0.0] * (2 + len(CHANNELS))
    weeks: list[Week] = []
    shifts: list[Shift] = []
    deck: list[str] = []
    next_shift = calm_weeks
    for week in range(weeks_in(days)):
        if week == next_shift:
            deck = deck or rng.sample(_KINDS, len(_KINDS))
            kind, toward = deck.pop(), ""
            if kind == "channel":
                toward = best = rng.choice([name for name in CHANNELS if name != best])
            elif kind == "taste":
                toward = wanted = rng.choice([name for name in FEATURES if name != wanted])
            else:
                toward = "down" if levels[kind] > 1 else "up"
                levels[kind] = rng.uniform(0.6, 0.75) if toward == "down" else rng.uniform(1.35, 1.65)
            shifts.append(Shift(week * WEEK, kind, toward))
            next_shift += rng.randint(6, 10)
        drifts = [0.9 * drift + rng.uniform(-0.025, 0.025) for drift in drifts]
        reach = [_BEST_CHANNEL if name == best else _OTHER_CHANNEL for name in CHANNELS]
        mood = rng.uniform(0.85, 1.15)
        weeks.append(
            Week(
                budgets=levels["budgets"] * (1 + drifts[0]),
                rival=levels["rival"] * (1 + drifts[1]),
                channels=tuple(base * (1 + drift) for base, drift in zip(reach, drifts[2:], strict=True)),
                wanted=wanted,
                discovery=rng.uniform(0.3, 1.7),
                delay=rng.randint(5, 9),
                days=tuple(_draw_day(mood, rng) for _ in range(WEEK)),
            )
        )
    return Market(seed, segments, tuple(weeks), tuple(shifts))


def _jitter(segment: CustomerSegment, rng: random.Random) -> CustomerSegment:
    basic, pro = (worth * rng.uniform(0.9, 1.1) for worth in segment.worth)
    return segment._replace(size=segment.size * rng.uniform(0.8, 1.2), worth=(basic, pro))


def _draw_day(mood: float, rng: random.Random) -> DailyNoise:
    rounding = tuple((rng.random(), rng.random()) for _ in range(len(_SEGMENTS) * len(PLANS)))
    return DailyNoise(mood * rng.uniform(0.6, 1.4), rng.uniform(0.9, 1.1), rng.uniform(0.6, 1.4), rounding)
