import asyncio
import signal
import threading

import pytest

from agentbench.runner import run_sync


def test_an_interrupt_in_a_notebook_stops_the_work():
    ended = []

    async def work():
        await asyncio.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.sleep(10)
        ended.append(True)

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            run_sync(work())

    loop = asyncio.new_event_loop()  # like a notebook's, and unlike `asyncio.run`, it leaves the signal's handler alone
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        loop.run_until_complete(cell())
    finally:
        signal.signal(signal.SIGINT, before)
        loop.close()
    assert not ended
