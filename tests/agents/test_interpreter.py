import asyncio
import json
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agentbench.clock import EpisodeClock
from agentbench.environments.code.interpreter import Interpreter
from agentbench.errors import Outage
from agentbench.records import Message, Tool
from agentbench.sandboxes.bubblewrap import Bubblewrap

TOOLS = [
    Tool(name="echo", parameters={"properties": {"first": {}, "from": {}}}),
    Tool(name="slow-down"),
    Tool(name="fail"),
]
# Finds every pipe that the code can write to, in its own process and in its parent.
WRITE_EVERYWHERE = """
import glob, os
def everywhere(data):
    for path in glob.glob("/proc/self/fd/*") + glob.glob(f"/proc/{os.getppid()}/fd/[12]"):
        try:
            if path.startswith("/proc/self"):
                os.write(int(os.path.basename(path)), data)
            else:
                os.write(os.open(path, os.O_WRONLY), data)
        except OSError:
            pass
"""
pytestmark = pytest.mark.usefixtures("bubblewrap_is_there")


@asynccontextmanager
async def python(calls):
    async def bridge(call):
        calls.append(call)
        await asyncio.sleep(0.5 if call.name == "slow-down" else 0)
        if call.error or call.name == "fail":
            return Message(role="tool", status="error", content=f"Error: {call.error or 'no'}")
        return Message(role="tool", status="ok", content=call.arguments)

    async with Bubblewrap(memory_mb=512).open() as box:
        yield Interpreter(box, TOOLS, bridge, max_output=200, max_calls=20)


def run(*pieces, seconds=30, calls=None):
    async def work():
        async with python([] if calls is None else calls) as interpreter:
            return [
                await interpreter.run(piece, seconds if n == 0 else 30, EpisodeClock())
                for n, piece in enumerate(pieces)
            ]

    return asyncio.run(work())


def test_variables_are_kept_and_everything_printed_comes_back_in_order():
    _, second = run("import os, sys\nx = 6", "print(x, end='é ')\nprint(7, file=sys.stderr)\nos.system('echo 8')\nx")
    assert (second.status, second.printed) == ("ok", "6é 7\n8\n")


def test_a_tool_is_a_function_whose_json_comes_back_as_a_value():
    calls = []
    (ending,) = run("import datetime\nprint(echo(1, from_=datetime.date(2026, 1, 2))['from'])", calls=calls)
    assert ending.printed == "2026-01-02\n"
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("echo", {"first": 1, "from": "2026-01-02"})]


@pytest.mark.parametrize("call", ["echo(1, 2, 3)", "echo(1, first=2)", "echo(object())", "echo(float('nan'))"])
def test_a_call_that_cannot_be_sent_is_still_recorded(call):
    calls = []
    (ending,) = run(call, calls=calls)
    assert ending.status == "error"
    assert [(call.name, bool(call.error)) for call in calls] == [("echo", True)]


def test_an_error_names_its_line_and_a_tools_error_can_be_caught():
    caught, raised, unread = run("try:\n  fail()\nexcept ToolError as e:\n  print(e)", "print(1)\n{}['k']", "x = (")
    assert caught.printed == "Error: no\n"
    assert (raised.printed, raised.error) == ("1\n", "Line 2: {}['k']\nKeyError: 'k'")
    assert unread.status == "parse_error"


def test_nothing_takes_an_answer_back_and_no_call_follows_it():
    calls = []
    (ending,) = run("try:\n  final_answer({'a': [1, None]})\nexcept:\n  echo(1)\nfinal_answer(2)", calls=calls)
    assert (ending.answer, calls) == ('{"a": [1, null]}', [])


@pytest.mark.parametrize(
    ("code", "lost"),
    [
        ("while True: pass", False),
        ("import os; os.system('yes')", False),
        ("import time\nwhile True:\n  try: time.sleep(9)\n  except BaseException: pass", True),
    ],
)
def test_code_that_never_ends_is_stopped_with_what_it_printed(code, lost):
    stopped, after = run(f"x = 1; print('began')\n{code}", "print('x' in dir())", seconds=0.3)
    assert (stopped.status, stopped.lost) == ("timeout", lost)
    assert stopped.printed.startswith("began\n") and len(stopped.printed) <= 250
    assert after.printed.endswith(f"{not lost}\n")


def test_a_huge_power_is_stopped():
    assert run("9**9**9", seconds=0.3)[0].status == "timeout"


def test_long_output_keeps_its_start_and_its_end():
    (ending,) = run("print('a' * 100 + 'é' * 500_000 + 'z' * 99)")
    assert ending.printed == f"{'a' * 100}\n[cut: 500000 characters]\n{'z' * 99}\n"


def test_a_background_process_holds_nothing_up_and_ends_with_the_box():
    def sleeping():
        found = 0
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                found += file.read_bytes() == f"sleep\0{length}\0".encode()
            except OSError:
                continue
        return found

    async def work():
        async with python([]) as interpreter:
            ending = await interpreter.run(f"import os; os.system('sleep {length} &')", 30, EpisodeClock())
            async with asyncio.timeout(30):
                while not sleeping():
                    await asyncio.sleep(0.05)
        return ending

    length = f"600.{time.time_ns()}"
    assert asyncio.run(work()).status == "ok"
    assert not sleeping()


def test_waiting_for_a_tool_is_not_computing():
    assert run("for _ in range(3): slow_down()", seconds=1)[0].status == "ok"


def test_an_endless_loop_of_calls_is_stopped_even_if_it_catches_errors():
    calls = []
    stopped, after = run("while True:\n  try: echo(1)\n  except Exception: pass", "print(echo(2))", calls=calls)
    assert "20" in stopped.error
    assert (len(calls), after.printed) == (21, "{'first': 2}\n")


def test_threads_get_their_own_results():
    code = (
        "from concurrent.futures import ThreadPoolExecutor as P\nprint([r['first'] for r in P(4).map(echo, range(9))])"
    )
    assert run(code)[0].printed == f"{list(range(9))}\n"


@pytest.mark.parametrize(
    "code",
    [
        "os._exit(3)",
        "os.kill(os.getpid(), 11)",
        "os.kill(os.getppid(), 9); os.read(os.pipe()[0], 1)",
        "os.closerange(0, 99)",
    ],
)
def test_code_that_kills_its_python_is_told_so_and_goes_on(code):
    killed, after = run(f"import os; open('json.py', 'w').write('1/0'); {code}", "print(echo(1))")
    assert (killed.status, killed.lost) == ("error", True)
    assert after.printed == "{'first': 1}\n"


@pytest.mark.parametrize("code", ["input()", "sys.exit(2)", "bytearray(2**31)", "def f(): f()\nf()"])
def test_other_mishaps_are_errors_that_keep_the_variables(code):
    failed, after = run(f"import sys; x = 1\n{code}", "print(x)")
    assert (failed.status, after.printed) == ("error", "1\n")


def test_what_the_code_writes_to_any_pipe_breaks_nothing_and_is_no_result():
    calls = []
    forged = [b'{"id": 1, "ok": true, "value": "forged"}\n', b"\xff[[[", b'\n{"turn": 2, "id": []}\n', b"7\n{"]
    _, during, after = run(
        WRITE_EVERYWHERE, f"for data in {forged}: everywhere(data)\nx = echo(1)", "print(x, '\\ud800')", calls=calls
    )
    assert during.status == "ok"
    assert [call.arguments for call in calls] == ['{"first": 1}']
    assert after.printed == "{'first': 1} \\ud800\n"


def test_a_sandbox_with_no_python_is_an_outage():
    async def work():
        async with python([]) as interpreter:
            interpreter.box.python = "no-such-python"
            await interpreter.run("1", 30, EpisodeClock())

    with pytest.raises(Outage, match="no-such-python"):
        asyncio.run(work())
