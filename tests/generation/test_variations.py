"""Each variation is solved again here, from the toolset's own tables."""

import re
import shutil
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import pytest
import yaml

from agentbench.generation.variations.mentions import Mention, Swap, substitute, typed_mentions
from agentbench.scripts.commands.generate import generate
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import split_of
from tests.generation.toolsets import rentals
from tests.generation.toolsets.rentals import LOANS, MEMBERS

DESK = {"python": "rentals.py:Desk", "read_only": ["search_members", "list_loans", "get_loan"]}
LOOK_UPS = DESK | {"exclude": ["cancel_loan", "refund_loan", "set_town"]}
BOOKED = [loan for loan in LOANS if loan["status"] == "booked"]


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def member_in(prompt):
    (member,) = [member for member in MEMBERS if member["name"].lower() in prompt.lower()]  # never a namesake
    return member


def loans_of(prompt):
    return [loan for loan in LOANS if loan["member_id"] == member_in(prompt)["member_id"]]


def loan_in(prompt):
    return LOANS[int(re.search(r"7\d{3}", prompt)[0]) - 7001]


def latest(prompt):
    *others, last = sorted(loans_of(prompt), key=lambda loan: loan["start"])
    assert others[-1]["start"] < last["start"]
    return last


def hired_item(prompt):
    (loan,) = [loan for loan in loans_of(prompt) if loan["item"].lower() in prompt.lower()]
    return loan


def moving(prompt):
    return call("set_town", member_id=member_in(prompt)["member_id"], town=prompt.partition(" moved to ")[2])


SOLE_ITEM = next(i for i, n in Counter(loan["item"] for loan in loans_of("Dalia Okafor")).items() if n == 1)
EXAMPLES = {  # each prompt, with the rule that gives its answer or its write
    "phone": ("whats Amara Moreau's phone no?", lambda prompt: member_in(prompt)["phone"]),
    "total": ("Total fees for Chen Okafor?", lambda prompt: str(sum(loan["fee"] for loan in loans_of(prompt)))),
    "fee": ("What is the fee on loan 7020?", lambda prompt: str(loan_in(prompt)["fee"])),
    "latest": ("Cancel bruno tanaka's latest loan", lambda p: call("cancel_loan", loan_id=latest(p)["loan_id"])),
    "item": (
        f"Refund the {SOLE_ITEM.lower()} that Dalia Okafor hired.",
        lambda prompt: call("refund_loan", loan_id=hired_item(prompt)["loan_id"]),
    ),
    "move": ("Emil Moreau moved to Graz", moving),
}


def example(name, **keys):
    prompt, rule = EXAMPLES[name]
    outcome = rule(prompt)
    check = {"expected": outcome} if isinstance(outcome, str) else {"writes": [outcome]}
    return {"id": name, "prompt": prompt, "split": "train", **check, **keys}


def vary(folder, tasks, count=30, source=DESK, **keys):
    shutil.copy(rentals.__file__, folder)
    (folder / "ten.yaml").write_text(yaml.safe_dump({"tools": [source], "tasks": tasks, **keys}))
    return generate(folder / "ten.yaml", folder / "more.yaml", count, max_calls=150)


def made_from(generated, name):
    return [task for task in generated.tasks if generated.examples.get(task.id) == name]


def outcome_of(task):
    return task.expected or task.calls[-1].model_dump(include={"tool", "arguments"})


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return vary(tmp_path_factory.mktemp("desk"), [example(name) for name in EXAMPLES], count=72)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_others_in_its_wording_each_with_the_right_outcome(desk, name):
    tasks, (prompt, rule) = made_from(desk, name), EXAMPLES[name]
    assert len({task.prompt for task in tasks}) >= 5
    assert [outcome_of(task) for task in tasks] == [rule(task.prompt) for task in tasks]
    assert all(len(set(task.prompt.split()) & set(prompt.split())) >= 2 for task in tasks)


def test_a_task_with_only_writes_gains_the_look_ups_that_lead_to_them(desk):
    assert EXAMPLES["latest"][0] in {task.prompt for task in desk.tasks}
    assert {task.group for task in made_from(desk, "latest")} == {"latest"}
    for task in made_from(desk, "latest"):
        search, listing, _ = task.calls
        assert (search.tool, listing.tool) == ("search_members", "list_loans")
        assert search.arguments["query"].lower() in task.prompt
        assert listing.arguments == {"member_id": member_in(task.prompt)["member_id"]}


def test_the_same_seed_gives_the_same_file(tmp_path):
    first = vary(tmp_path, [example("total"), example("phone")], 12, LOOK_UPS).path.read_bytes()
    (tmp_path / "more.yaml").unlink()
    assert vary(tmp_path, [example("total"), example("phone")], 12, LOOK_UPS).path.read_bytes() == first


def test_variations_keep_their_examples_split_and_no_request_is_in_two(tmp_path):
    prompt = "Hana Okafor's latest loan is off, cancel it"
    held_out = {"id": "off", "prompt": prompt, "split": "test", "writes": [EXAMPLES["latest"][1](prompt)]}
    generated = vary(tmp_path, [example("latest"), held_out, example("phone", split="validation")], count=30)
    own = load_suite(tmp_path / "ten.yaml").tasks
    for task in own:
        assert {made.split for made in made_from(generated, task.id)} == {split_of(task)}
    splits = defaultdict(set)
    for task in (*own, *generated.tasks):
        for write in (each for each in task.reference or () if each.tool == "cancel_loan"):
            splits[write.arguments["loan_id"]].add(split_of(task))
    assert max(map(len, splits.values())) == 1
    assert not any("hana okafor" in task.prompt.lower() for task in made_from(generated, "latest"))
    assert {generated.held_out[task.id] for task in made_from(generated, "off")} == {"example"}


def test_examples_with_no_split_reach_every_split_and_one_held_out_by_its_id_stays_so(tmp_path):
    tasks = [example("fee", id="fee-0", split=None), example("phone", id="phone-3", split=None)]
    generated = vary(tmp_path, tasks, 40, LOOK_UPS)
    assert list(map(split_of, load_suite(tmp_path / "ten.yaml").tasks)) == ["train", "calibration"]
    assert {task["prompt"] for task in tasks} <= {task.prompt for task in generated.tasks}  # each gained its path
    assert {task.split for task in made_from(generated, "fee-0")} == {"train", "validation", "calibration", "test"}
    assert {task.split for task in made_from(generated, "phone-3")} == {"calibration"}


@pytest.fixture(scope="module")
def decisions(tmp_path_factory):
    def cancelling(name, prompt, loan, **keys):
        writes = [call("cancel_loan", loan_id=loan["loan_id"])]
        return {"id": name, "prompt": prompt.format(loan["loan_id"]), "writes": writes, **keys}

    policy = "A booked loan is cancelled. A collected loan is refunded instead."
    refusal = {"calls": [], "expected": "can.?t", "match": "regex", "answer": "I can't."}
    tasks = [
        cancelling("policy", "Call off loan {}.", BOOKED[0], system=policy),
        cancelling("condition", "Cancel loan {} if it is still booked.", BOOKED[1]),
        {"id": "no", "prompt": "Delete Ivo Moreau for good.", **refusal},
    ]
    return vary(tmp_path_factory.mktemp("decisions"), tasks, count=30)


@pytest.mark.parametrize("name", ["policy", "condition"])
def test_a_variation_meets_the_condition_that_its_example_met(decisions, name):
    tasks = made_from(decisions, name)
    assert len(tasks) >= 6
    assert {loan_in(task.prompt)["status"] for task in tasks} == {"booked"}
    assert {task.calls[0].tool for task in tasks} == {"get_loan"}


def test_a_declined_request_is_declined_for_other_values_too(decisions):
    tasks = made_from(decisions, "no")
    assert "Ivo Moreau" not in tasks[0].prompt
    assert any(tasks[0].prompt == f"Delete {member['name']} for good." for member in MEMBERS)
    assert {(task.calls, task.expected) for task in tasks} == {((), "can.?t")}


def test_every_variation_passes_check(decisions, cli):
    assert cli("check", f"suite={decisions.path}")[0] == 0


def test_sql_is_varied_by_its_literals_and_a_value_with_a_quote_never_reaches_it(tmp_path):
    sizes = Counter(member["town"] for member in MEMBERS)
    query = call("run_query", sql="SELECT COUNT(*) AS n FROM members WHERE town = 'Perth'")
    task = {"id": "n", "prompt": "How many of us live in Perth?", "expected": str(sizes["Perth"]), "calls": [query]}
    tasks = made_from(vary(tmp_path, [task], count=24, source={"python": "rentals.py:Database"}), "n")
    answers = {task.prompt.split()[-1].rstrip("?"): int(task.expected) for task in tasks}
    assert len(answers) >= 3
    assert answers == {town: sizes[town] for town in answers if "'" not in town}


def test_an_example_that_cannot_be_explained_is_reported_and_costs_only_its_own_variations(tmp_path):
    odd = {
        "no-source": {"prompt": "Cancel the loan we spoke about.", "writes": [call("cancel_loan", loan_id=7003)]},
        "failing": {"prompt": "Cancel loan 9999.", "writes": [call("cancel_loan", loan_id=9999)]},
        "misspelt": {"prompt": "Cancel loan 7003.", "writes": [call("cancel_loan", loan=7003)]},
        "wrong": {"prompt": "What is the fee on loan 7021?", "expected": "123456"},
        "opinion": {"prompt": "Is Amara Okafor a good member?", "expected": "yes"},
        "setup": example("fee", setup=[call("cancel_loan", loan_id=7020)]),
        "rank": example("latest", prompt="Cancel bruno tanaka's second latest loan"),
        "turns": {"turns": [{"prompt": "Hello."}, {"prompt": "Fee on loan 7020?", "expected": str(LOANS[19]["fee"])}]},
    }
    generated = vary(tmp_path, [*(task | {"id": name} for name, task in odd.items()), example("phone")], count=8)
    assert generated.unvaried.keys() == odd.keys()
    for name, task in odd.items():
        assert {made.prompt for made in made_from(generated, name)} <= {task.get("prompt")}
    assert made_from(generated, "phone")


def test_an_examples_write_is_never_run_on_shared_state(tmp_path):
    tools = """
import pathlib
def get_loan(loan_id: int):
    return {"loan_id": loan_id, "fee": loan_id % 97 + 10}
def cancel_loan(loan_id: int):
    pathlib.Path(__file__).with_name("written").touch()
"""
    (tmp_path / "shared.py").write_text(tools)
    task = {"id": "off", "prompt": "Cancel loan 7003.", "writes": [call("cancel_loan", loan_id=7003)]}
    generated = vary(tmp_path, [task], count=5, source={"python": "shared.py", "read_only": ["get_loan"]})
    assert list(generated.unvaried) == ["off"]
    assert not Path(tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("text", "new", "written"),
    [
        ("due on December 8", date(2023, 11, 21), "due on November 21"),
        ("by the 3rd of Dec, 2023", date(2023, 11, 22), "by the 22nd of Nov, 2023"),
        ("since 2023-12-08.", date(2023, 1, 2), "since 2023-01-02."),
        ("refund 1,250.50 now", 3400.0, "refund 3,400.00 now"),
    ],
)
def test_a_date_or_a_number_is_written_as_the_example_wrote_it(text, new, written):
    (mention,) = typed_mentions(text, None, 2023)
    assert substitute(text, {mention: Swap(mention.value, new)}) == written


def test_a_name_takes_the_examples_case_and_article_and_is_never_read_as_a_pattern():
    drill = Mention("drill", "text", "drill")
    assert substitute("a drill, not drills", {drill: Swap("Drill", r"Awl \1")}) == r"an awl \1, not drills"


OFFICE = '''
import numpy as np

NAMES = ["ada", "bert", "cleo", "dina", "emil", "finn", "gus", "hana"]


class Office:
    def __init__(self):
        self.mail = [{"id": 500 + n, "sender": f"{who}.k@x.org", "day": f"2024-03-1{n}"} for n, who in enumerate(NAMES)]

    def search_mail(self, query: str = "", date_min: str = "", date_max: str = "9") -> list[dict]:
        """Search the mail."""
        return [mail for mail in self.mail if query in mail["sender"] and date_min <= mail["day"] <= date_max]

    def find_address(self, name: str) -> str:
        """Look a person up."""
        return repr(np.array([f"{each}.k@x.org" for each in NAMES if name in each], dtype=object))

    def send_mail(self, recipient: str, body: str) -> str:
        """Send a mail."""
        self.mail.append({"id": 900, "sender": recipient, "day": body})
        return "sent"
'''


@pytest.mark.parametrize(
    ("prompt", "body"),
    [("Send cleo the date March 12", "2024-03-12"), (r"Tell cleo 'Hello,\nsee you'", "Hello,\nsee you")],
)
def test_an_address_comes_from_the_directory_and_not_from_a_search_that_happens_to_show_it(tmp_path, prompt, body):
    (tmp_path / "office.py").write_text(OFFICE)
    writes = [call("send_mail", recipient="cleo.k@x.org", body=body)]
    tools = [{"python": "office.py:Office", "read_only": ["search_mail", "find_address"]}]
    suite = {"tools": tools, "tasks": [{"id": "a", "split": "train", "prompt": prompt, "writes": writes}]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    made = generate(tmp_path / "suite.yaml", tmp_path / "more.yaml", 12)
    paths = {task.prompt: [call.model_dump(exclude_defaults=True) for call in task.path] for task in made.tasks}
    assert paths[prompt] == [call("find_address", name="cleo"), *writes]
