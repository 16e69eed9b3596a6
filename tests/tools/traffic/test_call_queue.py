"""The queue against simulated servers, on a clock that jumps over every wait."""

import asyncio
import random
import selectors
from contextlib import nullcontext

import pytest

from agentbench.errors import Outage
from agentbench.tools.traffic import call_queue, retries, stalls
from agentbench.tools.traffic.call_queue import CallQueue
from agentbench.tools.traffic.capacity import now
from agentbench.tools.traffic.retries import Unavailable, with_retries

FOREVER = 1e6


def simulate(work):
    clock = [0.0]

    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            assert timeout is not None and clock[0] < FOREVER / 2, "it waits for ever"
            clock[0] += timeout + 1e-6
            return []

    loop = asyncio.SelectorEventLoop(Selector())
    loop.time = lambda: clock[0]
    loop.stall = lambda seconds: clock.append(clock.pop() + seconds)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(work)


class Server:
    """Runs `workers` calls at once. A tool in `blocking` holds the event loop, which pings and answers need too."""

    def __init__(self, workers=1000, blocking=(), locked=(), latency=0.001):
        self.workers, self.loop, self.lock = asyncio.Semaphore(workers), asyncio.Lock(), asyncio.Lock()
        self.blocking, self.locked, self.latency, self.received = blocking, locked, latency, []

    async def answer(self, number, tool, seconds):
        await self.ping()
        self.received.append(number)
        own = self.loop if tool in self.blocking else self.lock if tool in self.locked else nullcontext()
        async with self.workers, own:
            await asyncio.sleep(seconds)
        async with self.loop:
            return number

    async def ping(self):
        await asyncio.sleep(self.latency)
        async with self.loop:
            pass


def play(calls, concurrency, timeout=1, **kind):
    """Return each call's status, the seconds charged for each, the seconds in all, and the calls that were received."""
    statuses, charged, refunded = {}, {}, {}

    async def run():
        server, queue, pending = Server(**kind), CallQueue("server"), enumerate(calls)

        async def work():
            for number, (tool, seconds) in pending:
                began = now()
                try:
                    await queue.run(
                        number, tool, lambda c=(number, tool, seconds): server.answer(*c), server.ping, timeout
                    )
                    statuses[number] = "ok"
                except (TimeoutError, Outage) as error:
                    statuses[number] = "outage" if isinstance(error, Outage) else "timeout"
                charged[number] = now() - began - refunded.pop(asyncio.current_task())

        await asyncio.gather(*(work() for _ in range(concurrency)))
        await queue.close()
        return now(), server.received

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(call_queue, "refund", lambda seconds: refunded.update({asyncio.current_task(): seconds}))
        patch.setattr(stalls, "TICK", FOREVER)  # this clock has none
        seconds, received = simulate(run())
    return [statuses[n] for n in range(len(calls))], [charged[n] for n in range(len(calls))], seconds, received


SERVERS = {
    "blocks its loop": {"blocking": ("quick", "work", "slow")},
    "one lock": {"workers": 1},
    "four workers": {"workers": 4},
    "parallel": {},
    "distant": {"latency": 0.08},
    "one tool blocks": {"blocking": ("work",)},
    "one tool has a lock": {"locked": ("work",)},
}
WORKLOADS = {
    "alike": [("work", 0.6)] * 64,
    "a tool is too slow": [("slow", 1.5) if n % 8 == 5 else ("work", 0.4) for n in range(64)],
    "an argument is too slow": [("work", 3 if n % 8 == 5 else 0.3) for n in range(64)],
    "the first is too slow": [("work", 0.3 if n else 3) for n in range(64)],
    "all are too slow": [("slow", 1.5)] * 64,
    "three tools": [[("quick", 0), ("work", 0.5), ("quick", 0), ("slow", 2)][n % 4] for n in range(64)],
}


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("server", SERVERS)
def test_only_a_call_that_is_too_slow_times_out_at_any_concurrency(server, workload):
    calls = WORKLOADS[workload]
    for concurrency in (1, 8, 64):
        statuses, _, _, received = play(calls, concurrency, **SERVERS[server])
        assert statuses == ["timeout" if seconds > 1 else "ok" for _, seconds in calls], concurrency
        assert len(received) == len(set(received))


@pytest.mark.parametrize("server", SERVERS)
def test_an_episode_is_charged_for_its_own_call_alone(server):
    _, charged, _, _ = play([("work", 0.6)] * 64, 64, timeout=60, **SERVERS[server])
    assert charged == pytest.approx([0.6] * 64, abs=0.1)


@pytest.mark.parametrize(
    ("calls", "kind", "speedup"),
    [
        ([("work", 1)] * 256, {}, 30),
        ([("work", 1)] * 256, {"workers": 4}, 3.5),
        ([("work", 0)] * 256, {"latency": 0.1}, 10),
        ([(f"tool{n % 20}", 1) for n in range(256)], {}, 10),
        ([("work", random.Random(n).lognormvariate(0, 0.7)) for n in range(256)], {}, 10),
        ([("work", 1) if n % 2 else ("quick", 0) for n in range(256)], {}, 15),
    ],
)
def test_a_parallel_server_is_used_in_parallel(calls, kind, speedup):
    statuses, _, seconds, _ = play(calls, 64, timeout=60, **kind)
    assert set(statuses) == {"ok"}
    assert sum(own + kind.get("latency", 0) for _, own in calls) / seconds > speedup


@pytest.mark.parametrize("concurrency", [1, 8, 64])
@pytest.mark.parametrize("every", [1, 4])
def test_calls_that_never_end_time_out_on_a_parallel_server(concurrency, every):
    calls = [("work", 0.2 if n % every else FOREVER) for n in range(64)]
    assert play(calls, concurrency)[0] == ["ok" if n % every else "timeout" for n in range(64)]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_frozen_server_is_held_against_the_episode_that_froze_it_alone(concurrency):
    statuses = play([("work", 0.2), ("work", FOREVER), *[("work", 0.2)] * 6], concurrency, blocking=("work",))[0]
    assert statuses == ["ok", "timeout", *["outage"] * 6]


@pytest.mark.parametrize(("seconds", "stall_at", "times_out"), [(0.8, 0, False), (0.8, 0.75, False), (1.2, 0.3, True)])
def test_work_in_our_own_loop_neither_causes_nor_hides_a_timeout(seconds, stall_at, times_out):
    async def run():
        server, queue, loop = Server(), CallQueue("server"), asyncio.get_running_loop()
        loop.call_later(stall_at, loop.stall, 0.5)
        with pytest.raises(TimeoutError) if times_out else nullcontext():
            assert await queue.run(0, "work", lambda: server.answer(7, "work", seconds), server.ping, 1) == 7
        await queue.close()

    simulate(run())


def test_a_rate_limit_that_outlasts_its_retry_after_is_waited_out():
    async def attempt():
        if now() < 30:
            raise Unavailable("", True, 429, "1")
        return "served"

    assert simulate(with_retries(attempt, lambda _: False)) == "served"


@pytest.mark.parametrize(
    ("refusal", "serves_others", "attempts"),
    [
        (Unavailable("", True, 503), False, 3),
        (Unavailable("", True, 429), False, 8),
        (Unavailable("", True, 503), True, 20),
        (Unavailable("", False, 502), True, 1),
        (Unavailable("", True, 429, "3600"), True, 1),
        (Unavailable("", True, 429, "Fri, 31 Dec 2100 23:59:59 GMT"), True, 1),
    ],
)
def test_a_refused_request_is_sent_again_for_free(monkeypatch, refusal, serves_others, attempts):
    times, refunds = [], []
    monkeypatch.setattr(retries, "refund", refunds.append)

    async def attempt():
        times.append(now())
        if len(times) < 20:
            raise refusal

    with pytest.raises(Unavailable) if attempts < 20 else nullcontext():
        simulate(with_retries(attempt, lambda _: serves_others))
    assert len(times) == attempts and sum(refunds) == pytest.approx(times[-1] - times[0], abs=0.01)
