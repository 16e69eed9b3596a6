"""Publishing, through huggingface_hub itself, to a fake Hub on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from huggingface_hub import constants

from tests.scoring.made_runs import episode, make_run, whole_text

TOKEN = "a-token-of-no-known-shape"
PUSH = ("report", "runs=run", "out=page.html", "space=me/study")


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"id": "me/study", **self.server.space})

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        hub.seen.append((self.path, self.headers["Authorization"]))
        if hub.refusing:
            return self.reply(500, {"error": f"no room for {TOKEN}"})
        url = f"{constants.ENDPOINT}/spaces/me/study"
        if self.path == "/api/repos/create":
            asked, existed = json.loads(body), bool(hub.space)
            hub.space = hub.space or {"private": asked["visibility"] == "private", "sdk": asked["sdk"]}
            return self.reply(409 if existed else 200, {"url": url})
        if self.path == "/api/spaces/me/study/preupload/main":
            files = [file | {"uploadMode": "regular", "shouldIgnore": False} for file in json.loads(body)["files"]]
            return self.reply(200, {"files": files})
        if self.path == "/api/spaces/me/study/commit/main":
            added = (line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file")
            hub.files |= {file["path"]: base64.b64decode(file["content"]).decode() for file in added}
            return self.reply(200, {"commitUrl": f"{url}/commit/1", "commitOid": "1"})
        return self.reply(200 if self.path == "/api/validate-yaml" else 404, {})

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Hub)
    server.space, server.files, server.seen, server.refusing = {}, {}, [], False
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = {"ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN_PATH": str(tmp_path / "token")}
    for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": True}).items():
        monkeypatch.setattr(constants, name, value)
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "token").write_text(TOKEN)
    make_run(tmp_path / "run", [episode("t", content=f"17, says {TOKEN}")])
    yield server
    server.shutdown()
    server.server_close()


def test_a_space_is_static_private_listed_first_and_masked(hub, cli, tmp_path):
    status, printed = cli(*PUSH)
    assert status == 0 and hub.space == {"private": True, "sdk": "static"}
    assert printed.index("index.html") < printed.index("secrets in 1 text") < printed.index("/spaces/me/study")
    assert hub.files["index.html"] == (tmp_path / "page.html").read_bytes().decode()
    assert "17, says [secret]" in whole_text(tmp_path / "page.html") and TOKEN not in printed
    assert yaml.safe_load(hub.files["README.md"].split("---")[1])["sdk"] == "static"
    assert {header for _, header in hub.seen} == {f"Bearer {TOKEN}"}


def test_a_dry_run_or_a_no_sends_nothing(hub, cli, monkeypatch):
    assert cli(*PUSH, "dry_run=true")[0] == 0 and hub.seen == []
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: "")
    assert cli(*PUSH)[0] == 0 and hub.seen == []


@pytest.mark.parametrize(
    ("space", "setting"),
    [
        ({"private": False, "sdk": "static"}, "public=true"),
        ({"private": True, "visibility": "protected", "sdk": "static"}, "public=true"),
        ({"private": True, "sdk": "gradio"}, "space=me/study"),
        ({"private": True, "sdk": "static", "siblings": [{"rfilename": "app.js"}]}, "space=me/study"),
    ],
)
def test_a_space_that_is_open_or_holds_other_work_gets_nothing(hub, cli, space, setting):
    hub.space = space
    status, printed = cli(*PUSH)
    assert status == 2 and setting in printed and hub.files == {}
    assert ("public=true" in printed) is (setting == "public=true")


def test_a_public_space_must_be_asked_for(hub, cli):
    assert "PUBLIC" in cli(*PUSH, "public=true")[1] and hub.space["private"] is False and hub.files


def test_a_failed_push_keeps_the_page_and_the_token(hub, cli, tmp_path):
    hub.refusing = True
    status, printed = cli(*PUSH)
    assert status == 2 and "page.html" in printed and TOKEN not in printed
    (tmp_path / "token").unlink()
    assert "hf auth login" in cli(*PUSH)[1] and (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [
        (["out=p.html", "space=study"], "YOUR-NAME/study"),
        (["out=p.html", "space=a/b/c"], "space=a/b/c"),
        (["out=p.csv", "space=me/study"], "out=p.csv"),
        (["out=p.html", "public=true"], "public=true"),
    ],
)
def test_bad_settings_are_refused_before_any_request(hub, cli, arguments, setting):
    status, printed = cli("report", "runs=run", *arguments)
    assert status == 2 and setting in printed and hub.seen == []
