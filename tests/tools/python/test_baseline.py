"""A worker serves another episode only if the last one left no trace in it."""

import psutil
import pytest

from tests.tools.driving import in_loop, opened, result_of, write

TRACES = {
    "global": ("n = 0", "global n; n += 1; return n"),
    "nested": ("db = {'a': [{'n': 0}]}", "db['a'][0]['n'] += 1; return db['a'][0]['n']"),
    "key": ("db = {'a': None}", "key = db.popitem()[0]; db[key + 'a'] = None; return len(key)"),
    "default": ("def _seen(items=[]): items.append(1); return len(items)", "return _seen()"),
    "attribute": ("", "look.n = getattr(look, 'n', 0) + 1; return look.n"),
    "class": ("class _C: n = 0", "_C.n += 1; return _C.n"),
    "instance": ("class _C: n = 0\nc = _C()", "c.n += 1; return c.n"),
    "slots": ("class _C: __slots__ = ['n']\nc = _C()", "c.n = getattr(c, 'n', 0) + 1; return c.n"),
    "closure": ("def _make():\n  xs = []\n  return lambda: xs.append(1) or len(xs)\n_f = _make()", "return _f()"),
    "bound": ("_pop = [3, 2, 1].pop", "return _pop()"),
    "counter": ("import itertools\nids = itertools.count(1)", "return next(ids)"),
    "generator": ("ids = (n for n in range(1, 9))", "return next(ids)"),
    "bytes": ("data = bytearray(1)", "data[0] += 1; return data[0]"),
    "order": ("import collections as c\nd = c.OrderedDict({2: 0, 1: 0})", "d.move_to_end([*d][0]); return [*d][0]"),
    "process": ("import sys", "sys.n = getattr(sys, 'n', 0) + 1; return sys.n"),
    "eval": ("", "return eval(\"__import__('sys').argv.append('!') or __import__('sys').argv.count('!')\")"),
    "sibling": ("", "import notes; notes.seen.append(1); return len(notes.seen)"),
}  # fmt: skip


async def looks(toolbox):
    results = []
    for _ in range(3):
        async with toolbox.session() as session:
            results.append(await result_of(session, "look"))
    return results


@pytest.mark.parametrize(("setup", "body"), TRACES.values(), ids=TRACES)
@in_loop
async def test_no_episode_sees_what_the_last_one_left(tmp_path, setup, body):
    write(tmp_path, "notes.py", "seen = []")
    write(tmp_path, "kit.py", f"{setup}\ndef look():\n    {body}")
    async with opened(tmp_path, {"python": "kit.py"}) as toolbox:
        assert await looks(toolbox) == ["1", "1", "1"]


@pytest.mark.parametrize("target", ["kit.py", "kit.py:Shop"])
@in_loop
async def test_a_worker_that_changed_nothing_serves_the_next_episode(tmp_path, target):
    code = """
        from __future__ import annotations
        import enum, re
        from dataclasses import dataclass, field
        from typing import Literal
        class Status(enum.Enum):
            PAID = "paid"
        @dataclass
        class Order:
            status: Status
            items: list[str] = field(default_factory=list)
        ORDERS, ID = {1: Order(Status.PAID)}, re.compile("[0-9]+")
        def look(kind: Literal["all"] = "all"): return len(ORDERS)
        class Shop:
            def __init__(self): self.n = 0
            def look(self):
                self.n += 1
                return self.n
    """
    write(tmp_path, "kit.py", code)
    async with opened(tmp_path, {"python": target}) as toolbox:
        before = set(psutil.Process().children(recursive=True))
        assert await looks(toolbox) == ["1", "1", "1"]
        (worker,) = set(psutil.Process().children(recursive=True)) - before
        await looks(toolbox)
        assert worker.is_running()
    assert not worker.is_running()
