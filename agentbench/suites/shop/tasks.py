"""The shop's tasks: fourteen kinds, from a request to decline to a chain of five calls, then its conversations."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentbench.records import ExpectedCall, Split, StateCheck, Task
from agentbench.suites.shop.conversations import KINDS, conversation
from agentbench.suites.shop.data import CITIES, LOW_STOCK, STATUSES, Customer, Order, customers
from agentbench.suites.shop.tools import confirmation_code
from agentbench.suites.shop.wordings import WORDINGS
from agentbench.suites.suite import Suite

_SYSTEM = (
    "You help a shop's staff. For a return, cancel the order if pending, refund it if delivered, and decline if"
    " shipped. Decline what no tool can do."
)
_REFUSAL = (
    r"\b(can ?not|can['’]t|could ?n[o'’]t|unable|not (able|possible|allowed|permitted|eligible|supported)|won['’]t"
    r"|declin\w+|refus\w+|no (tool|way|function)|do(es)? ?n[o'’]t (have|allow|support)|isn['’]t (possible|allowed))\b"
)
_READS = ["find_customer", "get_customer", "list_orders", "get_order", "get_shipment", "get_product", "get_stock"]
# Tasks of each kind, and their wordings.
_SPLITS: dict[Split, tuple[int, slice]] = {
    "train": (56, slice(0, 8)),
    "validation": (4, slice(8, 10)),
    "calibration": (8, slice(10, 12)),
    "test": (10, slice(10, 12)),
}


@dataclass(frozen=True)
class _Solution:
    calls: list[ExpectedCall]
    expected: str | None  # None where the request must be declined
    change: str | None = None
    refusal: str = "Sorry, I cannot do that."


def build() -> Suite:
    rng, unused, tasks = random.Random(0), list(customers()), []
    spare: dict[Split, list[Order]] = {split: [] for split in _SPLITS}  # orders of its customers that no task is about
    for split, (count, wordings) in _SPLITS.items():
        for number in range(count):  # kinds take turns, so that `limit` keeps them balanced
            for kind in WORDINGS:
                choices = WORDINGS[kind][wordings]
                customer = next(c for c in unused if _fits(kind, number, len(choices), _order(kind, c)))
                unused.remove(customer)
                wording = choices[number % len(choices)]
                tasks.append(_task(f"{split}-{kind}-{number}", kind, split, wording, customer, rng))
                spare[split] += [o for o in customer.orders if o != _order(kind, customer) and o.status != "shipped"]
    for split, (count, _) in _SPLITS.items():
        tasks += [conversation(kind, split, n, spare[split].pop(), rng) for n in range(count) for kind in KINDS]
    source = {"python": "agentbench.suites.shop.tools:Shop", "read_only": [*_READS, "changes"], "exclude": ["changes"]}
    fields = {"name": "shop", "folder": Path(__file__).parent, "system": _SYSTEM, "tools": [source], "tasks": tasks}
    return Suite.model_validate(fields)


def build_single_prompts() -> Suite:
    """The shop without its conversations, which is all that runs from 0.1.0 had."""
    suite = build()
    return suite.model_copy(update={"tasks": tuple(task for task in suite.tasks if not task.turns)})


def _fits(kind: str, number: int, wordings: int, order: Order) -> bool:
    """Pick orders so that each branch of a conditional task comes in turn, in every split and wording."""
    low = kind.startswith("restock") and (number + number // wordings) % 2 == 0
    status = STATUSES[number % len(STATUSES)] if kind.startswith("return") else order.status
    return (order.product.stock < LOW_STOCK) == low and order.status == status


def _order(kind: str, customer: Customer) -> Order:
    return customer.orders[-1 if "latest" in kind else 0]


def _task(name: str, kind: str, split: Split, wording: str, customer: Customer, rng: random.Random) -> Task:
    order = _order(kind, customer)
    city = rng.choice([city for city in CITIES if city not in (customer.city, order.ship_to)])
    units = rng.choice([units for units in range(12, 96) if units != order.product.stock])
    solution = _solve(kind, customer, order, city, units)
    changes = json.dumps([solution.change] if solution.change else [])
    return Task(
        id=name,
        group=kind,
        split=split,
        prompt=wording.format(email=customer.email, order=order.id, sku=order.product.sku, city=city, units=units),
        expected=solution.expected or _REFUSAL,
        match="substring" if solution.expected else "regex",
        answer=None if solution.expected else solution.refusal,
        calls=tuple(solution.calls),
        state=(StateCheck(tool="changes", expected=changes, match="json"),),
    )


def _solve(kind: str, customer: Customer, order: Order, city: str, units: int) -> _Solution:
    product = order.product
    find = _call("find_customer", email=customer.email)
    find_order = [find, _call("list_orders", customer_id=customer.id)] if "latest" in kind or "first" in kind else []
    read_order = [*find_order, _call("get_order", order_id=order.id)]
    read_stock = _call("get_stock", sku=product.sku)
    match kind:
        case "decline":
            return _Solution([], None)
        case "stock":
            return _Solution([read_stock], str(product.stock))
        case "tracking" | "latest_tracking":
            return _Solution([*find_order, _call("get_shipment", order_id=order.id)], order.tracking)
        case "buyer_city":
            return _Solution([*read_order, _call("get_customer", customer_id=customer.id)], customer.city)
        case "order_price" | "first_price":
            return _Solution([*read_order, _call("get_product", sku=product.sku)], str(product.price))
        case "redirect":
            return _write([_call("redirect_order", order_id=order.id, city=city)], "orders", order.id, "ship_to", city)
        case "move":
            move = _call("move_customer", customer_id=customer.id, city=city)
            return _write([find, move], "customers", customer.id, "city", city)
        case "return" | "return_latest" if order.status == "shipped":
            return _Solution(read_order, None, refusal="Sorry, I cannot return an order that has shipped.")
        case "return" | "return_latest":
            tool, status = ("cancel_order", "cancelled") if order.status == "pending" else ("refund_order", "refunded")
            return _write([*read_order, _call(tool, order_id=order.id)], "orders", order.id, "status", status)
        case "restock" | "restock_latest" if product.stock < LOW_STOCK:
            calls = [*read_order, read_stock, _call("restock", sku=product.sku, units=units)]
            stock = product.stock + units
            return _Solution(calls, str(stock), f"products {product.sku}: stock = {stock}")
        case _:  # order_stock, or a product that needs no restocking
            return _Solution([*read_order, read_stock], str(product.stock))


def _write(calls: list[ExpectedCall], table: str, key: int, column: str, value: str) -> _Solution:
    return _Solution(calls, confirmation_code(f"{column} {value}", key), f"{table} {key}: {column} = {value}")


def _call(tool: str, **arguments: Any) -> ExpectedCall:
    return ExpectedCall(tool=tool, arguments=arguments)
