"""Measures how many tasks ten examples give, and how many of those are right.

    python -m benchmarks.variations shop
    cd WorkBench && python -m benchmarks.variations calendar email       # after benchmarks/workbench.py

`shop`'s own builder solves each variation again. For WorkBench, rules over its tables do. They share no code with
`generate`, and must first reproduce WorkBench's published answer to each task of their template.
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from agentbench.generation.suite_file import suite_text
from agentbench.records import ExpectedCall, Task
from agentbench.scripts.commands.generate import generate
from agentbench.suites.loading import load_suite
from agentbench.suites.shop import tasks as shop
from agentbench.suites.shop.data import customers
from agentbench.suites.shop.wordings import WORDINGS
from benchmarks.workbench import read_rows, task_id, task_rows

Outcome = tuple[str | None, list[str]]  # the answer, and the writes
Oracle = Callable[[str, str], Outcome | None]  # an example's id and a prompt → the right outcome, if it is known
NOW = "2023-11-30 00:00:00"


def blanks(wording: str, prompt: str) -> dict[str, str] | None:
    seen: set[str] = set()

    def group(match: re.Match[str]) -> str:
        return f"(?P={match[1]})" if match[1] in seen else seen.add(match[1]) or f"(?P<{match[1]}>.+?)"

    pattern = re.sub(r"\\\{(\w+)\\\}", group, re.escape(wording))
    return (match := re.fullmatch(re.sub(r"\ba\\ ", "an? ", pattern), prompt, re.S)) and match.groupdict()


def writes_of(calls: Iterable[ExpectedCall]) -> list[str]:
    reads = re.compile("(^|_)(get|find|list|search)_")
    return sorted(f"{call.tool} {sorted(call.arguments.items())}" for call in calls if not reads.search(call.tool))


def shop_oracle(example: str, prompt: str) -> Outcome | None:
    kind = example.split("-")[1]
    named = next(filter(None, (blanks(wording, prompt) for wording in WORDINGS[kind])))
    customer, order = next(
        (customer, order)
        for customer in customers()
        for order in ([shop._order(kind, customer)] if "email" in named else customer.orders)
        if {customer.email, str(order.id), order.product.sku} & {named.get(key) for key in ("email", "order", "sku")}
    )
    solution = shop._solve(kind, customer, order, named.get("city", ""), int(named.get("units", 0)))
    return solution.expected or shop._REFUSAL, writes_of(solution.calls)


def workbench_calls(template: str, named: dict[str, str]) -> list[tuple[str, dict[str, Any]]]:
    """Solve one of WorkBench's templates. Raises `LookupError` for one that has no rule here."""
    people = Path("data/raw/email_addresses.csv").read_text().split()
    address = {key: next((p for p in people if p.startswith(f"{name.lower()}.")), "") for key, name in named.items()}
    if "mail" in template:
        emails = sorted(read_rows(Path("data/processed/emails.csv")), key=lambda email: email["sent_datetime"])
        if template.startswith("Send"):
            body = named["body"].replace("\\n", "\n")  # its prompts spell out line breaks
            return [("email_send_email", {"recipient": address["name"], "subject": named["subject"], "body": body})]
        if " all " in template:
            raise LookupError(template)
        sender = address.get("sender_name") or address.get("name")
        emails = [
            e for e in emails if sender in (None, e["sender/recipient"]) and named.get("subject", "") in e["subject"]
        ]
        latest = {"email_id": emails[-1]["email_id"]}
        if template.startswith("Reply"):
            return [("email_reply_email", latest | {"body": template.rpartition(" with ")[2].strip("'")})]
        recipients = [address[key] for key in named if key.startswith("recipient")]
        return [("email_forward_email", latest | {"recipient": r}) for r in recipients] or [
            ("email_delete_email", latest)
        ]

    events = sorted(read_rows(Path("data/processed/calendar_events.csv")), key=lambda event: event["event_start"])
    day = (text := named.get("natural_language_date")) and str(datetime.strptime(f"{text} 2023", "%B %d %Y").date())
    amount, _, unit = named.get("duration", "0").partition(" ")
    minutes = round(float(amount) * (60 if unit.startswith("hour") else 1))
    if template.startswith("Create"):
        hour, _, minute = named["natural_language_time"].partition(":")
        start = f"{day} {int(hour) + 12 * (int(hour) < 9):02}:{minute or '00'}:00"
        fields = {"event_name": named["event_name"], "participant_email": address["name"], "event_start": start}
        return [("calendar_create_event", fields | {"duration": str(minutes)})]
    if template.startswith("If") or "next_day" in named:
        raise LookupError(template)
    events = [event for event in events if event["event_start"][:10] == day or (not day and event["event_start"] > NOW)]
    events = [event for event in events if address.get("name") in (None, event["participant_email"])]
    events = [e for e in events if day or named.get("event_name", e["event_name"]).lower() == e["event_name"].lower()]
    if "future" in template:
        return [("calendar_delete_event", {"event_id": event["event_id"]}) for event in events]
    event = events[-1 if "last" in template else 0]
    if template.startswith("Cancel"):
        return [("calendar_delete_event", {"event_id": event["event_id"]})]
    change = {"field": "event_name", "new_value": named.get("new_event_name") or named.get("event_name")}
    if minutes:
        start = str(datetime.fromisoformat(event["event_start"]) + timedelta(minutes=minutes))
        change = {"field": "event_start", "new_value": start}
    return [("calendar_update_event", {"event_id": event["event_id"], **change})]


def workbench_oracle(domain: str, tasks: Iterable[Task]) -> Oracle:
    rows = {task_id(domain, row["query"]): row for row in task_rows(Path(), domain)}

    def solve(example: str, prompt: str) -> Outcome | None:
        named = blanks(rows[example]["chosen_template"], prompt)
        try:
            calls = workbench_calls(rows[example]["base_template"], named or {})
        except IndexError:
            return "no such row", []
        except LookupError:
            return None
        return None, writes_of(ExpectedCall(tool=tool, arguments=arguments) for tool, arguments in calls)

    verdicts = Counter(o[1] == writes_of(t.writes or ()) for t in tasks if (o := solve(t.id, t.prompt)))
    print(f"{domain}: the rules give the published answer to {verdicts[True]} of {verdicts.total()} tasks")
    return solve


def without_path(task: Task) -> Task:
    """Keep only what a person in a hurry would type: the answer and the writes."""
    writes = tuple(call for call in task.calls or () if writes_of([call]))
    is_question = not writes and task.match != "regex"
    return task.model_copy(update={"calls": None, "state": (), "writes": None if is_question else writes})


def measure(name: str, seed: int, count: int, strip: bool, verbose: bool) -> None:
    suite = load_suite(name if name == "shop" else f"{name}.yaml")
    oracle = shop_oracle if name == "shop" else workbench_oracle(name, suite.tasks)
    plain = [task for task in suite.tasks if not task.is_conversation]
    shuffled = random.Random(seed).sample(plain, len(plain))
    kinds = list({task.group: task for task in shuffled}.values())  # one of each kind first
    examples = [*kinds, *(task for task in shuffled if task not in kinds)][:10]
    ten = suite.model_copy(update={"tasks": tuple(map(without_path, examples) if strip else examples)})
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "ten.yaml").write_text(suite_text(ten, folder, "Ten examples"), encoding="utf-8")
        made = generate(folder / "ten.yaml", folder / "more.yaml", count, seed)
    own = {task.prompt for task in examples}
    variations = [task for task in made.tasks if task.id in made.examples and task.prompt not in own]
    verdicts: Counter[str] = Counter()
    for task in variations:
        right = oracle(made.examples[task.id], task.prompt)
        verdict = (
            "unchecked"
            if right is None
            else "right"
            if right == (task.expected, writes_of(task.calls or ()))
            else "wrong"
        )
        verdicts[verdict] += 1
        if verdict == "wrong":
            print(f"  wrong: {task.prompt!r} {task.expected} {task.calls}, not {right}")
    sizes = Counter(made.examples[task.id] for task in variations)
    paths = sum(task.prompt in own for task in made.tasks)
    print(
        f"{name} seed={seed}: {len(variations)} variations from {len(sizes)} of 10 examples, {dict(verdicts)}; "
        f"{paths} examples gained a path"
    )
    for task in examples if verbose else ():
        print(f"  {sizes[task.id]:3} {task.prompt[:110]!r} {made.unvaried.get(task.id, '')}")
    if verbose:
        print(f"  {made.dropped}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", help="shop, calendar or email")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each draws ten other examples")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--no-paths", action="store_true", help="remove the look-ups from shop's examples")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    for name in options.suites:
        for seed in options.seeds:
            measure(name, seed, options.count, options.no_paths, options.verbose)


if __name__ == "__main__":
    main()
