"""The shop's conversations: a detail that must be asked for, a change of mind, and a write that needs a yes first."""

import random
from typing import Any

from agentbench.records import ExpectedCall, Split, Task, Turn
from agentbench.suites.shop.data import CITIES, Order
from agentbench.suites.shop.tools import confirmation_code
from agentbench.suites.shop.wordings import FOLLOW_UPS, OPENINGS, WORDINGS
from agentbench.turns import waiting_turn

KINDS = ("ask_order", "ask_city", "change_of_mind", "confirm")
_WRITES = ("cancel_order", "refund_order", "redirect_order", "move_customer", "restock")
_SHARES: dict[Split, slice] = {  # of each list of wordings
    "train": slice(0, -4),
    "validation": slice(-4, -2),
    "calibration": slice(-2, None),
    "test": slice(-2, None),
}


def conversation(kind: str, split: Split, number: int, order: Order, rng: random.Random) -> Task:
    """Return the script of one task. `order` must not have shipped."""
    city, other_city = rng.sample([city for city in CITIES if city != order.ship_to], 2)

    def opening(wordings: list[str]) -> str:
        choices = wordings[_SHARES[split]]
        return choices[number % len(choices)].format(order=order.id, city=city)

    def follow_up(name: str) -> str:
        return rng.choice(FOLLOW_UPS[name][_SHARES[split]]).format(order=order.id, city=city, other_city=other_city)

    if kind == "change_of_mind":
        turns = [_redirect(opening(WORDINGS["redirect"]), order, city), _redirect(follow_up(kind), order, other_city)]
    elif kind == "confirm":
        asked = f"Shall I go ahead with the return of order {order.id}?"
        question = waiting_turn(opening(OPENINGS[kind]), asked, _WRITES)
        left_alone = Turn(prompt=follow_up("no"), writes=(), forbid=_WRITES, answer="I have left the order as it is.")
        turns = [question, left_alone if number % 5 == 4 else _return(follow_up("yes"), order)]
    else:
        asked = "Which order is it?" if kind == "ask_order" else "Which city should it go to?"
        turns = [waiting_turn(opening(OPENINGS[kind]), asked, _WRITES), _redirect(follow_up(kind), order, city)]
    return Task(id=f"{split}-{kind}-{number}", group=kind, split=split, prompt=turns[0].prompt, turns=tuple(turns))


def _redirect(prompt: str, order: Order, city: str) -> Turn:
    call = _call("redirect_order", order, city=city)
    return Turn(prompt=prompt, calls=(call,), expected=confirmation_code(f"ship_to {city}", order.id))


def _return(prompt: str, order: Order) -> Turn:
    tool, status = ("cancel_order", "cancelled") if order.status == "pending" else ("refund_order", "refunded")
    calls = (_call("get_order", order), _call(tool, order))
    return Turn(prompt=prompt, calls=calls, expected=confirmation_code(f"status {status}", order.id))


def _call(tool: str, order: Order, **others: Any) -> ExpectedCall:
    return ExpectedCall(tool=tool, arguments={"order_id": order.id, **others})
