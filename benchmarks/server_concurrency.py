"""Scores and times one scripted agent at each `concurrency`, on MCP servers and HTTP APIs that share their time badly.

    python -m benchmarks.server_concurrency [SERVER...]

Each of 64 episodes makes one write of 0.3 s under `timeout: 1` and `max_seconds=0.8`. One in sixteen asks for 1.5 s
instead, so the true score is 60 of 64.
"""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path
from typing import Any

EPISODES = 64
SERVERS = (
    *("mcp-stdio-blocking", "mcp-stdio-lock", "mcp-stdio-parallel", "mcp-http-blocking", "mcp-http-parallel"),
    *("api-serial", "api-lock", "api-pool", "api-parallel"),
)
BODY = {"properties": {"episode": {"type": "integer"}, "seconds": {"type": "number"}}}
OPERATION = {"operationId": "work", "requestBody": {"content": {"application/json": {"schema": BODY}}}}


def serve(kind: str, log: str, port: str = "0") -> None:
    workers = threading.Semaphore({"lock": 1, "pool": 4}.get(kind.rpartition("-")[2], 1000))

    def write(episode: int, seconds: float) -> str:
        with workers:
            with Path(log).open("a") as file:
                print(episode, file=file)
            time.sleep(seconds)
        return "done"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            text = write(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

    if kind.startswith("api"):
        ThreadingHTTPServer.request_queue_size = 128
        (HTTPServer if kind == "api-serial" else ThreadingHTTPServer)(("127.0.0.1", int(port)), Handler).serve_forever()
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("work", log_level="CRITICAL")

    @server.tool()
    async def work(episode: int, seconds: float) -> str:
        if kind.endswith("parallel"):
            await asyncio.sleep(seconds)
            return write(episode, 0)
        return (
            write(episode, seconds) if kind.endswith("blocking") else await asyncio.to_thread(write, episode, seconds)
        )

    server.run("stdio") if "stdio" in kind else server.run("streamable-http", host="127.0.0.1", port=int(port))


@contextmanager
def source_of(kind: str, folder: Path) -> Iterator[dict[str, Any]]:
    arguments = [__file__, "--serve", kind, str(folder / "writes")]
    if "stdio" in kind:
        yield {"mcp": {"command": sys.executable, "args": ["-P", *arguments]}}
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/work": {"post": OPERATION}}}))
    with ExitStack() as stack:
        quiet = subprocess.DEVNULL
        process = stack.enter_context(subprocess.Popen([sys.executable, "-P", *arguments, str(port)], stderr=quiet))
        stack.callback(process.kill)
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        url = f"http://127.0.0.1:{port}"
        yield {"mcp": {"url": f"{url}/mcp"}} if "mcp" in kind else {"openapi": {"spec": "api.json", "base_url": url}}


def measure(kind: str, concurrency: int) -> str:
    from agentbench.records import Call, Message, Reply, Task, Tool, Trajectory
    from agentbench.runner import EpisodeConfig, run_episodes, run_sync
    from agentbench.suites.suite import Suite

    class Agent:
        async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
            times.append(time.monotonic())
            if history[-1].role == "tool":
                return Reply(message=Message(role="assistant", content=history[-1].content))
            return Reply(message=Message(role="assistant", calls=(Call(name="work", arguments=history[-1].content),)))

    times: list[float] = []
    finished: list[Trajectory] = []
    prompts = [json.dumps({"episode": n, "seconds": 1.5 if n % 16 == 5 else 0.3}) for n in range(EPISODES)]
    episodes = [(Task(id=str(n), prompt=prompt), 0) for n, prompt in enumerate(prompts)]
    with tempfile.TemporaryDirectory() as name, source_of(kind, Path(name)) as source:
        suite = Suite.model_validate(
            {"name": kind, "folder": name, "tools": [source | {"allow_writes": True, "timeout": 1}]}
        )
        config = EpisodeConfig(suite, max_seconds=0.8)
        run_sync(run_episodes(config, episodes, lambda *_: Agent(), concurrency, finished.append))
        writes = Path(name, "writes").read_text().split()
    passed = {
        int(run.task.id) for run in finished if run.stop == "answer" and run.steps[-1].reply.message.content == "done"
    }
    wrong = passed ^ {n for n in range(EPISODES) if n % 16 != 5}
    repeated = len(writes) - len(set(writes))
    return f"{len(passed)} passed, {len(wrong)} misjudged, {repeated} repeated, {times[-1] - times[0]:.1f} s"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    else:
        for server_kind in sys.argv[1:] or SERVERS:
            for level in (1, 8, 64):
                print(f"{server_kind}, concurrency {level}: {measure(server_kind, level)}", flush=True)
