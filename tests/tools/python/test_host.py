import asyncio
import subprocess
import sys

import pytest

from agentbench.errors import Outage
from tests.tools.driving import call, in_loop, module, opened, result_of, schemas, write


@in_loop
async def test_each_episode_has_its_own_instance_on_one_thread(tmp_path):
    code = """
        import sqlite3
        class Base:
            def count(self): return self.db.execute("select count(*) from t").fetchone()[0]
        class Shop(Base):
            def __init__(self):
                self.db = sqlite3.connect(":memory:")
                self.db.execute("create table t (n)")
            async def add(self): self.db.execute("insert into t values (1)")
            @staticmethod
            def double(n: int): return 2 * n
            @property
            def size(self): raise AssertionError
            def close(self):
                self.db.close()
                with open(__file__ + ".closed", "a") as log: log.write("x")
    """
    write(tmp_path, "shop.py", code)
    async with opened(tmp_path, {"python": "shop.py:Shop"}) as toolbox:
        assert set(schemas(toolbox)) == toolbox.fresh == {"count", "add", "double"}

        async def play(adds):
            async with toolbox.session() as session:
                for _ in range(adds):
                    await result_of(session, "add")
                return await result_of(session, "count"), await result_of(session, "double", n=adds)

        assert await asyncio.gather(play(1), play(3), play(0)) == [("1", "2"), ("3", "6"), ("0", "0")]
    assert (tmp_path / "shop.py.closed").read_text() == "xxxx"  # the trial instance too


@pytest.mark.parametrize(
    "database",
    ["def db(): return DB\nDB = sqlite3.connect('')", "@functools.cache\ndef db(): return sqlite3.connect('')"],
)
@in_loop
async def test_a_modules_sqlite_connection_serves_every_episode(tmp_path, database):
    write(tmp_path, "storage.py", f"import functools, sqlite3\n{database}")
    write(tmp_path, "kit.py", "from storage import db\ndef one(): return db().execute('select 1').fetchone()")
    async with opened(tmp_path, {"python": "kit.py"}) as toolbox, toolbox.session() as a, toolbox.session() as b:
        assert await asyncio.gather(result_of(a, "one"), result_of(b, "one")) == ["[1]", "[1]"]


@pytest.mark.parametrize(
    "code",
    [
        "import threading\nboth = threading.Barrier(2)\ndef meet(): both.wait(30)",
        "import asyncio\nboth = asyncio.Barrier(2)\nasync def meet(): await both.wait()",
    ],
)
@in_loop
async def test_slow_tools_of_two_episodes_run_side_by_side(tmp_path, code):
    async with module(tmp_path, code) as (toolbox, first), toolbox.session() as second:
        assert await asyncio.gather(result_of(first, "meet"), result_of(second, "meet")) == ["null", "null"]


@pytest.mark.parametrize("prefix", ["", "async ", "import sqlite3\nasync "])
@pytest.mark.parametrize(
    ("statement", "seen"),
    [
        ("raise KeyError('A9')", "Error: KeyError: 'A9'"),
        ("sys.exit(4)", "Error: SystemExit: 4"),
        ("raise asyncio.CancelledError", "Error: CancelledError"),
        ("raise TimeoutError('upstream')", "Error: TimeoutError: upstream"),
    ],
)
@in_loop
async def test_whatever_a_tool_raises_is_an_observation(tmp_path, prefix, statement, seen):
    code = f"import asyncio, sys\n{prefix}def bad(): {statement}\n{prefix}def good(): return 1"
    async with module(tmp_path, code) as (_, session):
        message = await call(session, "bad")
        assert (message.status, message.content) == ("error", seen)
        assert await result_of(session, "good") == "1"


@pytest.mark.parametrize(
    "hang",
    [
        "def hang(): time.sleep(600)",
        "async def hang(): await asyncio.sleep(600)",
        "async def hang(): time.sleep(600)",
        "import sqlite3\nasync def hang(): await asyncio.sleep(600)",
    ],
)
@in_loop
async def test_a_tool_that_hangs_times_out_and_the_next_call_works(tmp_path, hang):
    code = f"import asyncio, time\n{hang}\ndef good(): return 1\nasync def fine(): return 2"
    async with module(tmp_path, code, timeout="0.5") as (_, session):
        message = await call(session, "hang")
        assert message.status == "timeout" and "0.5" in message.content
        assert [await result_of(session, "good"), await result_of(session, "fine")] == ["1", "2"]


@pytest.mark.parametrize("prefix", ["", "async "])
@in_loop
async def test_an_endless_loop_is_stopped_and_its_thread_serves_on(tmp_path, prefix):
    code = f"""
        import sqlite3
        db = sqlite3.connect("")
        {prefix}def spin():
            while True: pass
        def one(): return db.execute("select 1").fetchone()
    """
    async with module(tmp_path, code, timeout=0.3) as (_, session):
        assert (await call(session, "spin")).status == "timeout"
        assert await result_of(session, "one") == "[1]"


@in_loop
async def test_a_hang_that_holds_a_shared_connections_thread_is_an_outage_for_others(tmp_path):
    code = """
        import sqlite3, time
        db = sqlite3.connect("")
        def hang(): time.sleep(600)
        def one(): return db.execute("select 1").fetchone()
    """
    async with module(tmp_path, code, timeout=0.3) as (toolbox, session), toolbox.session() as other:
        await call(session, "hang")
        with pytest.raises(Outage, match=r"kit.py.*ProgrammingError"):
            await call(other, "one")


def test_a_tool_that_prints_and_hangs_neither_soils_the_output_nor_holds_the_process(tmp_path):
    write(tmp_path, "kit.py", "import time\nprint('hello')\ndef hang():\n    print('noise')\n    time.sleep(600)")
    script = f"""if True:
        import asyncio, pathlib, sys
        from tests.tools.driving import call, episode
        async def main():
            async with episode(pathlib.Path({str(tmp_path)!r}), dict(python="kit.py", timeout=0.5)) as (_, session):
                print((await call(session, "hang")).status)
        asyncio.run(main())
        print([name for name in ("mcp", "aiohttp", "yaml") if name in sys.modules])
    """
    root = __file__.rsplit("/tests/", 1)[0]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("timeout\n[]\n", "hello\nnoise\n")
