import asyncio
import importlib.util
import json
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult
from pydantic import BaseModel
from starlette.responses import Response

from agentbench import limits
from agentbench.clock import EpisodeClock
from agentbench.errors import BadInput, Outage
from agentbench.tools.mcp.code_files import code_files
from agentbench.tools.mcp.results import result_text
from tests.tools.driving import call, episode, in_loop, opened, result_of, schemas, write

HERE = Path(__file__).parent


def paged(*args, server=None, **keys):
    return {"mcp": {"command": "python", "args": ["-S", "paged_server.py", *args], **(server or {})}, **keys}


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


@asynccontextmanager
async def http_server(gate, path="mcp"):
    """The mcp package's own server on loopback, behind a gate that wants a token or answers with a status."""
    server = MCPServer("trees", log_level="CRITICAL")

    @server.tool()
    def size(tree: Tree) -> int:
        return 1 + sum(map(size, tree.children))

    app = server.sse_app() if path == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]
        once = gate["once"].pop() if gate.get("once") and scope.get("method") == "POST" else None
        status = once or gate.get("status") if known else 401
        await (Response(status_code=status) if status and scope["type"] == "http" else app)(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        runner = uvicorn.Server(uvicorn.Config(guarded, log_config=None, ws="none", interface="asgi3"))
        serving = asyncio.create_task(runner.serve([listener]))
        try:
            yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", "auth": {"bearer": "TREE_TOKEN"}}
        finally:
            runner.should_exit = True
            await serving


@in_loop
async def test_every_page_is_read_and_legal_names_map_back():
    async with episode(HERE, paged()) as (toolbox, session):
        assert len(toolbox.tools) == 9
        reached = [await result_of(session, tool.name) for tool in toolbox.tools[1:4]]
        assert reached == ["shop.stock", "shop_stock", "n" * 70]
        assert [tool.read_only for tool in toolbox.tools[:3]] == [False, True, False]
        assert [tool.name for tool in toolbox.tools if tool.writes] == ["hang", "die"]
        with pytest.raises(BadInput, match="mcp: python: count, shop_stock"):
            toolbox.require_safe(training=False)


@pytest.mark.parametrize("mode", ["empty-cursor", "empty-end"])
@in_loop
async def test_an_empty_cursor_is_followed_and_may_also_end_the_list(mode):
    async with opened(HERE, paged(mode)) as toolbox:
        assert len(toolbox.tools) == 9


@in_loop
async def test_errors_hangs_and_pictures_are_observations():
    async with episode(HERE, paged(timeout=1)) as (_, session):
        assert (await call(session, "hang")).status == "timeout"
        assert (await call(session, "fail")).status == "error"
        assert (await call(session, "count", text="\ud83d")).status == "malformed_arguments"
        assert await result_of(session, "picture") == '[image: image/png]\n{"n":1}'


@in_loop
async def test_a_call_that_freezes_a_shared_server_counts_against_its_own_episode_alone(monkeypatch):
    monkeypatch.setattr(limits, "OVERDUE_SECONDS", 0)
    async with (
        episode(HERE, paged("freeze", timeout=1, read_only="count")) as (toolbox, culprit),
        toolbox.session() as reader,
        toolbox.session() as writer,
    ):
        await result_of(writer, "token")
        assert (await call(culprit, "fail")).status == "timeout"
        assert await result_of(reader, "count") == "1"  # on a new server
        with pytest.raises(Outage, match="stuck"):  # whatever it wrote is not on that one
            await call(writer, "count")
        assert (await call(culprit, "count")).status == "timeout"


@in_loop
async def test_waiting_behind_other_episodes_uses_up_neither_limit():
    async def play(toolbox):
        clock = EpisodeClock(max_seconds=1)
        clock.start()
        async with toolbox.session() as session:
            with clock.charging():
                count = int(await result_of(session, "count", seconds=0.1))
        return count, clock.out_of_time

    async with opened(HERE, paged(timeout=1)) as toolbox:
        results = await asyncio.gather(*(play(toolbox) for _ in range(16)))
    assert sorted(results) == [(count, False) for count in range(1, 17)]


@pytest.mark.parametrize(
    ("blocks", "structured", "text"),
    [
        (["Found 1 row."], {"rows": [7]}, 'Found 1 row.\n{"rows":[7]}'),
        (["Found 1 row."], {"count": 1}, 'Found 1 row.\n{"count":1}'),
        (["Found:", '{"id": 7}'], {"id": 7}, 'Found:\n{"id": 7}'),
        (["17"], {"result": 17}, "17"),
        (["17"], {"result": "17"}, "17"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        (['{"id": 7}', '{"id": 8}'], {"result": [{"id": 7}, {"id": 8}]}, '{"id": 7}\n{"id": 8}'),
        (['[{"id": 7}]'], {"entities": [{"id": 7}]}, '[{"id": 7}]'),
        (["[DIR] a"], {"content": "[DIR] a"}, "[DIR] a"),
        (
            [{"type": "image", "data": "AAAA", "mimeType": "image/png"}],
            {"png": "AAAA", "width": 3},
            '[image: image/png]\n{"png":"[base64]","width":3}',
        ),
        ([{"type": "resource", "resource": {"uri": "file:///7", "mimeType": "text/csv", "blob": "YSxi"}}], None, "a,b"),
        ([], {"result": []}, '{"result":[]}'),
        (
            [{"type": "resource_link", "uri": "file:///7", "name": "Q3 report", "description": "Sales"}],
            None,
            "[resource_link: file:///7, Q3 report, Sales]",
        ),
    ],
)
def test_the_whole_result_reaches_the_model_once(blocks, structured, text):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    assert result_text(CallToolResult.model_validate({"content": content, "structuredContent": structured})) == text


@in_loop
async def test_a_servers_instructions_and_script_are_known():
    async with opened(HERE, paged("guided")) as toolbox:
        assert (toolbox.instructions, toolbox.files) == ("Count before you write.", (HERE / "paged_server.py",))


def test_a_servers_code_is_its_scripts_and_what_they_import_but_not_its_data(tmp_path):
    code = {"app/__main__.py": "", "app/__init__.py": "", "lib/a.ts": ""}
    for name, text in (code | {"main.js": "import a from './lib/a.js'", "other.py": "", "notes.json": ""}).items():
        write(tmp_path, name, text)
    files = code_files(["env", "-m", "app", "main.js", "notes.json"], tmp_path, named_by_path=False)
    assert set(files) == {tmp_path / name for name in (*code, "main.js")}


@in_loop
async def test_an_endless_line_meets_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MCP_MESSAGE_BYTES", 2 * limits.MB)
    async with episode(HERE, paged("endless")) as (_, session):
        with pytest.raises(Outage, match="2 MB"):
            await call(session, "fail")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt daemons")
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_server_or_child_of_one_outlives_the_command(tmp_path, ending):
    pids = tmp_path / "pids"
    script = f"""
        import asyncio, pathlib
        from tests.tools.driving import call, episode
        async def main():
            async with episode(pathlib.Path({str(HERE)!r}), {paged("daemon", str(pids))!r}) as (_, session):
                await call(session, "fail")
        asyncio.run(main())
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], cwd=HERE.parents[1]) as command:
        while command.poll() is None and not (pids.exists() and pids.read_text().endswith("\n")):
            time.sleep(0.05)
        processes = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
        command.send_signal(ending)
    assert len(processes) == 2 and not psutil.wait_procs(processes, timeout=60)[1]


@pytest.mark.parametrize("path", ["mcp", "sse"])
@in_loop
async def test_a_refusal_is_retried_and_ends_no_other_episode(monkeypatch, path):
    monkeypatch.setenv("TREE_TOKEN", "open-sesame")
    gate, tree = {"once": [503]}, {"name": "a"}
    async with http_server(gate, path) as server, episode(HERE, {"mcp": server}) as (toolbox, session):
        gate["once"] = [429, 503]
        assert await result_of(session, "size", tree=tree) == "1"
        async with toolbox.session() as other:
            gate["once"] = [502]  # it may have run
            with pytest.raises(Outage, match="HTTP 502"):
                await call(other, "size", tree=tree)
            gate["once"] = [413]
            assert (await call(other, "size", tree=tree)).status == "error"
        assert await result_of(session, "size", tree=tree) == "1"


@pytest.mark.parametrize(("fresh", "counts"), [("false", ["1", "2"]), ("true", ["1", "1"])])
@in_loop
async def test_a_fresh_server_is_started_for_each_episode(fresh, counts):
    async with opened(HERE, paged(fresh=fresh)) as toolbox:
        for count in counts:
            async with toolbox.session() as session:
                assert await result_of(session, "count") == count
        assert bool(toolbox.at_risk) == (fresh == "false")


@in_loop
async def test_a_server_that_dies_is_an_outage_with_its_last_words_and_is_started_again(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "swordfish")
    monkeypatch.setenv("OTHER", "not for the server")
    async with opened(HERE, paged(server={"env": {"TOKEN": "${MY_TOKEN}"}})) as toolbox:
        async with toolbox.session() as session, toolbox.session() as bystander:
            assert await result_of(session, "token") == "[secret] None"
            for victim, tool in ((session, "die"), (bystander, "count")):
                with pytest.raises(Outage, match=r"\n  disk on fire \[secret\]"):
                    await call(victim, tool)
        async with toolbox.session() as session:
            assert await result_of(session, "count") == "1"


@pytest.mark.parametrize(
    ("entry", "pattern"),
    [
        (paged("stuck"), '"two"'),
        (paged("broken"), "\n  no such repository"),
        (paged("mute", server={"startup_timeout": 0.5}), r"0\.5.*startup_timeout"),
        ({"mcp": {"command": "no-such-server"}}, '"no-such-server"(?!.*args)'),
        ({"mcp": {"command": "python server.py"}}, '"python server.py".*args'),
    ],
)
@in_loop
async def test_a_server_that_cannot_list_its_tools_is_refused(entry, pattern):
    with pytest.raises(BadInput, match=pattern):
        async with opened(HERE, entry):
            pass


@in_loop
async def test_streamable_http_with_a_token_a_recursive_model_and_outages(monkeypatch):
    gate, tree = {}, {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]}
    async with http_server(gate) as server:
        with pytest.raises(BadInput, match=r"HTTP 401.*bearer"):
            async with opened(HERE, {"mcp": server}):
                pass
        monkeypatch.setenv("TREE_TOKEN", "open-sesame")
        async with episode(HERE, {"mcp": server}) as (toolbox, session):
            assert "$ref" not in json.dumps(schemas(toolbox))
            assert await result_of(session, "size", tree=tree) == "3"
            gate["status"] = 503
            with pytest.raises(Outage, match="HTTP 503"):
                await call(session, "size", tree=tree)
        gate.clear()
        monkeypatch.setenv("TREE_PATH", "mcp")
        async with opened(HERE, {"mcp": server | {"url": server["url"].replace("/mcp", "/${TREE_PATH}")}}) as toolbox:
            assert [tool.name for tool in toolbox.tools] == ["size"]
        for status in (404, 524):  # a tunnel that has closed, and a gateway that gave up
            gate.clear()
            async with episode(HERE, {"mcp": server}) as (_, session):
                gate["status"] = status
                with pytest.raises(Outage, match=f"HTTP {status}"):
                    await call(session, "size", tree=tree)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Outage, match=f"127.0.0.1:{deaf.getsockname()[1]}/mcp"):
            async with opened(HERE, {"mcp": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"}}):
                pass


@pytest.mark.skipif(not importlib.util.find_spec("mcp_server_git"), reason="needs: pip install mcp-server-git")
@in_loop
async def test_the_git_server_from_pypi_reads_a_repository(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Plant the first tree"], check=True)
    entry = {"mcp": {"command": "mcp-server-git", "args": ["--repository", "."]}}
    async with episode(tmp_path, entry) as (toolbox, session):
        assert "Plant the first tree" in await result_of(session, "git_log", repo_path=".")
        assert (await call(session, "git_show", repo_path=".", revision="nothing")).status == "error"
        assert "git_commit" in toolbox.at_risk and "git_log" not in toolbox.at_risk
