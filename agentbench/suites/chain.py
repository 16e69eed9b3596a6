"""Chains of 2 to 50 dependent calls that differ in nothing but their length, for the curve of success against it.

Each box names the next, so no call can be made before the result of the one before. The colour to follow is told once,
and half of the answer is in the first box. A box of the other colour ends the chain with a wrong word and no error.
"""

import random
from functools import cache
from itertools import pairwise
from pathlib import Path

from agentbench.records import ExpectedCall, Split, Task
from agentbench.suites.suite import Suite

_SYSTEM = (
    "Each box but the last names a red box and a blue box. Open them one by one, and follow only your colour. The first"
    " box and the last each hold a word. Answer with those two words, in that order."
)
_ALL, _SHORT = (2, 3, 5, 8, 12, 20, 32, 50), (2, 3, 4, 5, 6)
# The lengths, and the tasks of each. Training has only short chains, so the curve shows how far it carries.
_SPLITS: dict[Split, tuple[tuple[int, ...], int]] = {
    "train": (_SHORT, 60),
    "validation": (_SHORT, 2),
    "calibration": (_ALL, 10),
    "test": (_ALL, 20),
}
_COLOURS = ("red", "blue")
_WORDS = """
    anchor apple arrow badge basket bell bridge brush button cabin camel candle canoe carpet castle cherry cloud coral
    crown daisy desert dragon eagle engine falcon feather forest garden ginger hammer harbor helmet honey island
    jacket jungle kettle ladder lemon lion magnet maple marble meadow mirror needle ocean onion otter pencil pepper
    piano planet rabbit river rocket saddle spider tiger tower tulip violin wagon window
"""


class Boxes:
    def open_box(self, box: int) -> str:
        """What a box holds."""
        if box not in (boxes := _generate()[0]):
            raise LookupError(f"no box {box}")
        return boxes[box]


def build() -> Suite:
    source = {"python": "agentbench.suites.chain:Boxes", "read_only": True}
    fields = {"name": "chain", "folder": Path(__file__).parent, "system": _SYSTEM, "tools": [source]}
    return Suite.model_validate(fields | {"tasks": _generate()[1], "max_steps": 64})


@cache
def _generate() -> tuple[dict[int, str], list[Task]]:
    """Return what each box holds, and the tasks."""
    rng, words = random.Random(0), _WORDS.split()
    needed = sum(2 * sum(lengths) * count for lengths, count in _SPLITS.values())
    unused = iter(rng.sample(range(10_000, 100_000), needed))
    boxes: dict[int, str] = {}
    tasks = []
    for split, (lengths, count) in _SPLITS.items():
        for number in range(count):  # lengths take turns, so that `limit` keeps them balanced
            for length in lengths:
                path, colour = [next(unused) for _ in range(length)], _COLOURS[number % 2]
                first, last, *others = rng.sample(words, len(words))
                for box, next_box in pairwise(path):
                    boxes[wrong := next(unused)] = f"word: {rng.choice(others)}"
                    boxes[box] = ", ".join(f"{name}: {next_box if name == colour else wrong}" for name in _COLOURS)
                boxes[path[0]] = f"word: {first}, {boxes[path[0]]}"
                boxes[path[-1]] = f"word: {last}"
                task = Task(
                    id=f"{split}-{length}-{number}",
                    group=f"length-{length:02}",
                    split=split,
                    prompt=f"Start at box {path[0]}. Your colour is {colour}.",
                    expected=rf"\b{first}\b[\s\S]*\b{last}\b",
                    match="regex",
                    answer=f"{first} {last}",
                    calls=tuple(ExpectedCall(tool="open_box", arguments={"box": box}) for box in path),
                )
                tasks.append(task)
    return boxes, tasks
