"""Plants a key of each kind, has every tool and server repeat it, and looks for it in all that the product leaves."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import yaml

from agentbench.sandboxes.bubblewrap import Bubblewrap
from tests.chat_server import calling, chat_server, completion, error, results
from tests.sandboxes.conftest import why_not

MARK = "7f3a9c1e"  # in every key, and unchanged by any escaping
NAMED = ("FOR_MODEL", "FOR_API", "FOR_SPEC", "FOR_MCP", "FOR_BOX", "FOR_PYTHON")  # nothing in these names says "key"
KEYS = {name: f"{MARK}/{name}+x" for name in (*NAMED, "HF_TOKEN", "WANDB_API_KEY")}
PYTHON_TOOLS = f'''
import os

def settings(token: str = os.environ["HF_TOKEN"]) -> dict:
    """Shows the settings."""
    shown = {{name: os.environ[name] for name in {("FOR_MODEL", "FOR_PYTHON", "HF_TOKEN", "WANDB_API_KEY")}}}
    print("a tool prints", shown)
    return shown

def connect() -> str:
    """Fails."""
    raise ConnectionError(os.environ["DATABASE_URL"])
'''
SPEC = {"openapi": "3.0.0", "paths": {"/echo": {"get": {"operationId": "echo", "responses": {}}}}}
CALLS = [calling(name) for name in ("settings", "connect", "token", "echo")]
CALLS += [calling("bash", command="echo $FOR_BOX"), calling("die")]


@pytest.fixture(autouse=True)
def planted(monkeypatch):
    for name, value in (KEYS | {"DATABASE_URL": f"postgresql://shop:{MARK}db@localhost/shop"}).items():
        monkeypatch.setenv(name, value)


@contextmanager
def echoing_api():
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(SPEC if self.path.startswith("/spec") else heard[-1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


def write_suite(tools, **rest):
    tasks = [{"id": name, "prompt": name, "expected": "done"} for name in ("echoes", "breaks", "dies")]
    Path("kit.py").write_text(PYTHON_TOOLS)
    Path("suite.yaml").write_text(yaml.safe_dump({"tools": tools, "tasks": tasks, **rest}))


def holding_a_key():
    """The suite is the user's own file."""
    files = (file for file in Path().rglob("*") if file.is_file() and file.name != "suite.yaml")
    return [str(file) for file in files if MARK.encode() in file.read_bytes()]


def command_lines():
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            yield " ".join(child.cmdline())


def test_no_planted_key_is_in_any_file_output_or_command_line(cli):
    pytest.importorskip("submitit")
    lines, midway = set(), []

    def script(body):
        lines.update(command_lines())
        task, made = body["messages"][0]["content"], len(results(body))
        if made < 5 or task == "dies":
            return completion(CALLS[made], usage=None)
        midway.extend(holding_a_key())
        said = f"done with {server.headers[-1]['Authorization']}"
        return completion(said, usage=None) if task == "echoes" else error(500, said)

    with echoing_api() as (url, heard), chat_server(script) as server:
        mcp = {"command": "python", "args": ["-S", str(Path(__file__).parent / "tools" / "paged_server.py")]}
        api = {"spec": f"{url}/spec?code=${{FOR_SPEC}}", "base_url": f"{url}?api_key={MARK}url"}
        tools = [
            {"python": "kit.py", "secrets": ["FOR_PYTHON"]},
            {"mcp": mcp | {"env": {"TOKEN": f"{MARK}written", "OTHER": "${FOR_MCP}"}}, "fresh": True},
            {"openapi": api | {"auth": {"bearer": "FOR_API"}, "headers": {"X-Api-Key": f"{MARK}header"}}},
            {"workspace": True},
        ]
        write_suite(tools, sandbox={"env": ["FOR_BOX"]})
        run = "run", "suite=suite.yaml", f"sandbox={'none' if why_not(Bubblewrap) else 'bubblewrap'}", "model=openai"
        run += f"model.base_url={server.url}", "model.name=a", "model.api_key_env=FOR_MODEL", "model.retries=0"
        commands = [
            (3, *run, "out=job", "hydra/launcher=submitit_local"),
            (0, "check", "suite=suite.yaml", run[2]),
            (3, "report", "runs=job", "out=report.html"),
            (0, "export", "runs=job", "out=chat"),
            (0, "export", "runs=job", "out=atif", "format=atif"),
            (2, "generate", "suite=suite.yaml", "out=generated.yaml"),
        ]
        printed = ""
        for expected, *arguments in commands:
            status, said = cli(*arguments)
            assert status == expected, said
            printed += said

    assert (holding_a_key(), midway) == ([], [])
    assert MARK not in printed + "".join(lines) + json.dumps(server.requests)
    # Each key did reach its own service, and each place that was searched exists.
    assert MARK in server.headers[0]["Authorization"] and heard[0].count(MARK) == 3 and heard[-1].count(MARK)
    longest = max(map(results, server.requests), key=len)
    assert [result.count("[secret]") for result in longest] == [4, 1, 2, 3, 1]
    assert "a tool prints" in printed and "disk on fire [secret]" in Path("job/outages.jsonl").read_text()
    assert all(any(part in line for line in lines) for part in ("sweeps.jobs", "paged_server", "wandb"))
    for pattern in ("config.yaml", "steps/*.jsonl", "**/*.wandb", "**/*.pkl", "**/cell.json", "**/output.log"):
        assert list(Path("job").glob(pattern)), pattern


def test_code_that_prints_or_answers_with_a_granted_variable_leaves_it_nowhere(cli):
    write_suite([], sandbox={"env": ["FOR_BOX"]})
    code = "```python\nimport os\nprint(dict(os.environ))\nfinal_answer(os.environ['FOR_BOX'])\n```"
    with chat_server(lambda body: code) as server:
        model = "model=openai", f"model.base_url={server.url}", "model.name=a"
        status, printed = cli("run", "suite=suite.yaml", "agent=code", "sandbox=none", *model, "out=out", "limit=1",
                              "wandb.mode=disabled")  # fmt: skip
    assert (status, holding_a_key(), MARK in printed) == (0, [], False)
    assert json.loads(Path("out/scores.jsonl").read_text())["answer"] == "[secret]"


def test_a_key_in_an_imported_log_is_not_stored(cli, tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "log.jsonl"
    messages = [{"role": "user", "content": "Which token?"}, {"role": "assistant", "content": KEYS["HF_TOKEN"]}]
    log.write_text(json.dumps({"messages": messages}) + "\n")
    assert cli("import", f"path={log}", "out=out")[0] == 0
    assert holding_a_key() == [] and "[secret]" in Path("out/trajectories/episodes.jsonl").read_text()


@pytest.mark.parametrize(
    "settings",
    [
        [f"model.base_url=http://127.0.0.1:1/v1?key={MARK}"],
        [f"model.base_url=http://127.0.0.1:1/sk-{MARK * 3}/v1"],
        ["-m", f"+model.extra_body.extra_headers.Authorization={MARK}a,{MARK}b"],
        ["+model.extra_body.user=${oc.env:HF_TOKEN}"],
        [f"model.api_key_env=ak_{MARK}"],
        ["hydra/launcher=joblib", f"+hydra.job.env_set.MY_TOKEN={MARK}x"],
        ["hydra/launcher=joblib", f"model.api_key={MARK}x"],
        [f"--api-key={MARK}x"],
    ],
)
def test_a_key_among_the_settings_is_refused_before_anything_is_written(cli, settings):
    model = "model=openai", "model.name=a", *["model.base_url=http://127.0.0.1:1/v1"] * ("base_url" not in settings[0])
    status, printed = cli("run", "suite=shop", "out=out", *model, *settings)
    assert (status, MARK in printed, list(Path().iterdir())) == (2, False, [])


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        ({"mcp": {"command": "python", "args": ["--token", f"{MARK}x"]}}, "list of processes"),
        ({"mcp": {"command": "python", "args": [f"postgresql://shop:{MARK}x@localhost"]}}, "list of processes"),
        ({"mcp": {"url": "http://127.0.0.1:1", "auth": {"bearer": f"ak_{MARK}"}}}, "not its value"),
        ({"mcp": {"url": "http://127.0.0.1:1", "headers": [f"Authorization: Bearer {MARK}x"]}}, "keys and values"),
        ({"python": "broken.py"}, "RuntimeError: [secret]"),
    ],
)
def test_a_refused_suite_does_not_repeat_its_key(cli, entry, told):
    write_suite([entry])
    Path("broken.py").write_text("import os\nraise RuntimeError(os.environ['HF_TOKEN'])")
    status, printed = cli("check", "suite=suite.yaml")
    assert (status, told in printed, MARK in printed) == (2, True, False), printed
