import json
import sys
from pathlib import Path

import pytest

from agentbench.errors import BadInput
from agentbench.generation.suite_file import suite_text
from agentbench.records import Task
from agentbench.suites.loading import load_suite
from agentbench.tools.mcp.targets import resolve_target
from agentbench.tools.toolbox import open_toolbox
from tests.tools.driving import in_loop, result_of, write

PAGED = {"command": "python", "args": ["-S", str(Path(__file__).with_name("paged_server.py"))]}
KEY = "ntn_4f9a1c77e2b0Zq81mXw3"


def loaded(folder, servers):
    write(folder, "suite.yaml", f"mcpServers: {json.dumps(servers)}")
    return load_suite(folder / "suite.yaml")


def targets(suite):
    return {source.mcp.name: resolve_target(source, source.mcp, suite.folder)[0] for source in suite.tools}


def test_a_file_of_vs_code_is_read_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "open-sesame")
    monkeypatch.setenv("REGION", "north")
    write(tmp_path, ".env", "MODE='dry run'\n")
    text = """
        {
            // Don't commit "keys"
            "inputs": [{"id": "shop-token", "type": "promptString", "password": true}],
            "servers": {
                "local": {
                    "type": "stdio", "command": "python -S", "args": ["${workspaceFolder}/a.py", "${env:REGION}", 7],
                    "env": {"LEVEL": "${UNSET_LEVEL:-info}", "PORT": 80, "DEBUG": true}, /* and more */
                    "envFile": "${workspaceFolder}/.env", "autoApprove": [], "timeout": 30000,
                },
                "shop": {
                    "type": "streamable-http", "url": "${UNSET_BASE:-http://127.0.0.1:9}/mcp",
                    "headers": {"Authorization": "Bearer ${input:shop-token}"},
                },
                "old": {"serverUrl": "http://127.0.0.1:9/sse"},
                "off": {"command": "no-such-server", "disabled": true},
            },
        }
    """
    write(tmp_path, ".vscode/mcp.json", text)
    suite = loaded(tmp_path, [".vscode/mcp.json", {"shop": {"read_only": True}}])
    local, shop, old = targets(suite).values()
    assert (local.command[1:], local.cwd) == (("-S", f"{tmp_path}/a.py", "north", "7"), tmp_path)
    assert local.env == {"MODE": "dry run", "LEVEL": "info", "PORT": "80", "DEBUG": "true"}
    assert shop == ("http://127.0.0.1:9/mcp", {"Authorization": "Bearer open-sesame"}, False) and old.sse
    assert [(source.timeout, source.read_only) for source in suite.tools[:2]] == [(30, False), (60, True)]


@pytest.mark.parametrize(
    "entry",
    [
        {"command": {"path": "python", "args": ["-S", "~/a.py"], "env": {"AREA": "north"}}},
        {"type": "local", "command": ["python", "-S", "~/a.py"], "environment": {"AREA": "{env:REGION}"}},
        {"transport": {"type": "stdio", "command": "python", "args": ["-S", "~/a.py"], "env": {"AREA": "$REGION"}}},
        {"command": f"{sys.executable} -S ~/a.py", "env": {"AREA": "${REGION}"}},
    ],
)
def test_each_clients_way_to_write_a_command_gives_the_same_server(tmp_path, monkeypatch, entry):
    monkeypatch.setenv("REGION", "north")
    write(tmp_path, "mcp.json", json.dumps({"mcpServers": {"_comment": "ours", "a": entry | {"timeout": 5000.0}}}))
    suite = loaded(tmp_path, "mcp.json")
    [target] = targets(suite).values()
    assert (target.command[1:], target.env) == (("-S", f"{Path.home()}/a.py"), {"AREA": "north"})
    assert suite.tools[0].timeout == 5


@pytest.mark.parametrize("inline", [True, False])
@in_loop
async def test_a_typed_key_reaches_its_server_and_no_result_or_copy_of_the_suite(tmp_path, monkeypatch, inline):
    monkeypatch.setenv("LEVEL", "verbose")
    servers = {"paged": PAGED | {"env": {"TOKEN": KEY, "OTHER": "${LEVEL}"}}}
    write(tmp_path, "mcp.json", json.dumps({"mcpServers": servers}))
    suite = loaded(tmp_path, servers if inline else "mcp.json")
    text = suite_text(suite.model_copy(update={"tasks": (Task(id="a", prompt="b"),)}), tmp_path / "out", "a copy")
    assert KEY not in text + repr(suite) and not suite.tools[0].written_keys
    write(tmp_path, "out/copy.yaml", text)
    copy = load_suite(tmp_path / "out/copy.yaml")
    assert targets(copy)["paged"].env["TOKEN"] == KEY
    async with open_toolbox(copy.tools, copy.folder) as toolbox, toolbox.session() as session:
        assert await result_of(session, "token") == "[secret] verbose"


@pytest.mark.parametrize(
    "entry",
    [
        PAGED | {"env": {"NOTION": KEY}},
        PAGED | {"env": {"HEADERS": json.dumps({"Authorization": f"Bearer {KEY}"})}},
        PAGED | {"env": {"TOKEN": f"${{UNSET_TOKEN:-{KEY}}}"}},
        {"url": "http://127.0.0.1:9/mcp", "headers": {"X-Shop": KEY}},
        {"url": f"http://127.0.0.1:9/s/{KEY}/mcp"},
    ],
)
def test_a_key_is_secret_under_any_name(tmp_path, entry):
    suite = loaded(tmp_path, {"shop": entry})
    target, secrets = resolve_target(suite.tools[0], suite.tools[0].mcp, tmp_path)
    assert KEY not in suite.model_dump_json() and KEY in str(target) and KEY in secrets


@in_loop
async def test_tools_of_one_name_are_told_apart_by_their_servers(tmp_path):
    git = PAGED | {"args": [*PAGED["args"], "--repository"], "include": "git_log"}
    servers = {"a": PAGED | {"include": ["count", "token"]}, "b.c": PAGED | {"include": "count"}, "git": git}
    suite = loaded(tmp_path, servers)
    async with open_toolbox(suite.tools, suite.folder) as toolbox:
        assert [tool.name for tool in toolbox.tools] == ["a_count", "a_token", "b_c_count", "git_log"]


@pytest.mark.parametrize(
    ("servers", "pattern"),
    [
        ("lost.json", 'suite.yaml:1: .*"lost.json"'),
        ("broken.json", r"broken.json:2: .*JSON"),
        (["mcp.json", {"pagde": {"read_only": True}}], '"pagde".*"paged"'),
        ({"a": PAGED | {"exlude": "die"}}, 'server "a".*"exlude".*"exclude"'),
        ({"a": {"command": ["python", KEY], "args": ["a"]}}, 'server "a": command'),
        ({"a": {"type": "ws", "url": "ws://127.0.0.1:9"}}, 'server "a".*"ws"'),
        ({"a": {"url": "http://127.0.0.1:9", "oauth": {}}}, 'server "a": oauth'),
        ({"a": {"command": "python", "args": ["--token", KEY]}}, 'server "a": args.*env'),
        ({"a": {"command": "python", "args": ["${SHOP_API_KEY}"]}}, "mcp: a: args.*env"),
        ({"a": {"command": "python", "args": ["${UNSET_PATH}"]}}, "mcp: a: .*UNSET_PATH"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place_and_without_its_key(tmp_path, monkeypatch, servers, pattern):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    write(tmp_path, "mcp.json", json.dumps({"mcpServers": {"paged": PAGED}}))
    write(tmp_path, "broken.json", f'{{\n"a": "{KEY}" "b"}}')
    with pytest.raises(BadInput, match=pattern) as refused:
        targets(loaded(tmp_path, servers))
    assert KEY not in str(refused.value)
