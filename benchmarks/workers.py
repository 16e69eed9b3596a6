"""Python tools in worker processes: the score at each `concurrency`, and what starting an episode costs.

    python -m benchmarks.workers [scores] [start]

In `scores`, each of 64 episodes makes one call of 0.3 s under `timeout: 1`, through a default `run`. One in sixteen
asks for 1.5 s instead, so the true score is 60 of 64.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentbench.records import Call
from agentbench.tools.python.source import PythonSource
from agentbench.tools.toolbox import open_toolbox
from benchmarks.overhead import AGENTBENCH
from tests.chat_server import calling, chat_server

EPISODES = 64
TOOL = "def get_status(seconds: float):\n    {}\n    return 'done'"
MODULES = {
    "blocking": "import time\n" + TOOL.format("time.sleep(seconds)"),
    "async that blocks": "import time\nasync " + TOOL.format("time.sleep(seconds)"),
    "async": "import asyncio\nasync " + TOOL.format("await asyncio.sleep(seconds)"),
    "SQLite": "import sqlite3, time\ndb = sqlite3.connect(__file__ + '.db')\n"
    "db.create_function('wait', 1, time.sleep)\n" + TOOL.format("db.execute('select wait(?)', [seconds])"),
}
FRAME = "import pandas\norders = pandas.DataFrame({'id': range(1000)})\ndef count_orders(): return len(orders)"


def passed_tasks(module: str, concurrency: int) -> set[str]:
    def agent(body: dict) -> dict | str:
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else calling("get_status", seconds=float(last["content"]))

    tasks = [{"id": f"t{n}", "prompt": "1.5" if n % 16 == 5 else "0.3", "expected": "done"} for n in range(EPISODES)]
    with tempfile.TemporaryDirectory() as name, chat_server(agent, keep=False) as server:
        suite, out = Path(name, "suite.json"), Path(name, "out")
        Path(name, "kit.py").write_text(module)
        suite.write_text(json.dumps({"tools": [{"python": "kit.py", "timeout": 1}], "tasks": tasks}))
        model = ["model=openai", f"model.base_url={server.url}", "model.name=scripted"]
        command = [AGENTBENCH, "run", f"suite={suite}", *model, f"concurrency={concurrency}", f"out={out}"]
        subprocess.run(command, check=True, capture_output=True)
        rows = map(json.loads, (out / "scores.jsonl").read_text().splitlines())
        return {row["task_id"] for row in rows if row["success"]}


def scores() -> None:
    truth = {f"t{n}" for n in range(EPISODES) if n % 16 != 5}
    for kind, module in MODULES.items():
        for concurrency in (1, 8, 64):
            passed = passed_tasks(module, concurrency)
            print(
                f"{kind}, concurrency {concurrency}: {len(passed)} passed, {len(passed ^ truth)} misjudged", flush=True
            )


async def episode_seconds(folder: Path) -> float:
    """The median time from asking for an episode to the result of its first call."""
    times = []
    async with open_toolbox([PythonSource(python="kit.py")], folder) as toolbox:
        for _ in range(50):
            began = time.perf_counter()
            async with toolbox.session() as session:
                message = await session.call(Call(name="count_orders", arguments="{}"))
                times.append(time.perf_counter() - began)
            if message.content != "1000":
                raise SystemExit(message.content)
    return statistics.median(times)


def start() -> None:
    timed = "import time; began = time.perf_counter(); import pandas; print(time.perf_counter() - began)"
    importing = min(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(5))
    with tempfile.TemporaryDirectory() as name:
        Path(name, "kit.py").write_text(FRAME)
        episode = asyncio.run(episode_seconds(Path(name)))
    print(f"an episode {episode * 1000:.1f} ms, importing pandas {importing * 1000:.0f} ms: {episode / importing:.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scores", "start"):
        {"scores": scores, "start": start}[part]()
