"""The message that opens each week: a line of text, a line of JSON and the agent's notes."""

import json
import re
from typing import Any, NamedTuple

from agentbench.suites.startup.business import Business
from agentbench.suites.startup.market import PLANS, WEEK

_SYLLABLES = [consonant + vowel for consonant in "bdfklmnprstvz" for vowel in "aeiou"]
_BRIEFING = re.compile(r"^\w+, day (\d+) of (\d+)\.\n(\{.*\})\nNotes: ((?s:.*))", re.MULTILINE)


class Briefing(NamedTuple):
    day: int
    days: int
    facts: dict[str, Any]
    notes: str


def write_briefing(business: Business, reports: dict[str, Any], notes: str) -> str:
    facts: dict[str, Any] = {
        "cash": int(business.cash),
        "customers": dict(zip(PLANS, business.customers, strict=True)),
        "settings": business.settings._asdict(),
        "last_week": _last_week(business),
    }
    line = json.dumps(facts | ({"reports": reports} if reports else {}), separators=(",", ":"))
    name = _company_name(business.market.seed)
    return f"{name}, day {business.day} of {business.days}.\n{line}\nNotes: {notes or '(empty)'}"


def read_briefing(text: str) -> Briefing | None:
    match = _BRIEFING.search(text)
    return Briefing(int(match[1]), int(match[2]), json.loads(match[3]), match[4]) if match else None


def _last_week(business: Business) -> dict[str, float]:
    rows = business.books.rows
    sales, days = rows["sales"][-WEEK * len(PLANS) :], rows["operations"][-WEEK:]
    income = sum(price * (signups + renewals) for _, _, price, signups, renewals, _, _ in sales)
    before = rows["operations"][max(0, business.day - WEEK)][1]
    return {
        "income": round(income),
        "spending": round(before + income - business.cash),
        "signups": sum(row[3] for row in sales),
        "cancellations": sum(row[5] for row in sales),
        "peak_load": max(row[3] for row in days),
        "peak_tickets": max(row[5] for row in days),
    }


def _company_name(seed: int) -> str:
    """Give each of the first 17 million seeds a distinct name, since tasks are told apart by their prompts."""
    number, base = (seed + 1) * 7_368_787, len(_SYLLABLES)
    return "".join(_SYLLABLES[number // base**digit % base] for digit in range(4)).title()
