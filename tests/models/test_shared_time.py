"""A local episode's time is its share of the batch. The clock here is a fake that only the work moves."""

import asyncio

import pytest

from agentbench import LocalModel, Message, clock
from agentbench.clock import EpisodeClock
from agentbench.models import vllm
from agentbench.models.engine import scheduler
from agentbench.models.sampling import Sampling
from agentbench.runner import run_sync


class FakeTime:
    now = 0.0

    def perf_counter(self):
        return self.now


@pytest.fixture
def fake(monkeypatch):
    fake = FakeTime()
    for module in (clock, scheduler, vllm):
        monkeypatch.setattr(module, "time", fake)
    return fake


async def timed(work):
    episode = EpisodeClock()
    episode.start()
    await work
    return episode.elapsed()


def test_the_episodes_of_a_batch_share_its_time_by_their_tokens(tiny, fake):
    loaded = LocalModel(name=tiny, max_tokens=4).load()

    def a_second_a_token(_, ids, __):
        fake.now += ids[0].numel()

    async def together():
        async with loaded.policies(Sampling(0)) as policies:
            prompts = ["a", "b", "c", "d " + "17 Zürich? " * 30]
            replies = (policies(0).reply([Message(role="user", content=prompt)], ()) for prompt in prompts)
            return await asyncio.gather(*map(timed, replies))

    loaded.module.get_input_embeddings().register_forward_hook(a_second_a_token)
    *short, long = run_sync(together())
    assert sum(short) + long == pytest.approx(fake.now) and 0 < 2 * max(short) < long


def test_vllm_s_requests_share_each_moment_equally(fake):
    batch = vllm._SharedTime()

    async def request(done):
        with batch.joined():
            await done.wait()

    async def together():
        ends = [asyncio.Event(), asyncio.Event()]
        episodes = [asyncio.create_task(timed(request(end))) for end in ends]
        await asyncio.sleep(0)
        for end, episode in zip(ends, episodes, strict=True):
            fake.now += 4
            end.set()
            await episode
        return [episode.result() for episode in episodes]

    assert run_sync(together()) == [2, 6]
