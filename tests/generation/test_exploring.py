"""Exploring a service: what it may be sent, and what is kept when it fails."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from agentbench.generation.tasks import make_tasks
from agentbench.runner import run_sync
from agentbench.scripts.checking.grader import suite_grader
from agentbench.suites.loading import load_suite

ORDERS = {str(n): {"id": n, "subject": f"Parcel {n}", "city": f"Town {n * 7}"} for n in range(11, 23)}
ID = [{"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}]
SUBJECT = {"type": "object", "required": ["subject"], "properties": {"subject": {"type": "string"}}}
PATHS = {
    "/orders": {
        "get": {
            "operationId": "listOrders",
            "parameters": [{"name": "q", "in": "query", "schema": {"type": "string"}}],
        },
        "post": {
            "operationId": "createOrder",
            "requestBody": {"required": True, "content": {"application/json": {"schema": SUBJECT}}},
        },
    },
    "/orders/{id}": {"get": {"operationId": "getOrder", "parameters": ID}},
    "/orders/{id}/cancel": {"get": {"description": "Cannot be undone", "parameters": ID}},
    "/reset": {"post": {"operationId": "reset"}},
}


@contextmanager
def serving(drops=lambda requests: False):
    """Yield the service's address and the requests that it has had. It hangs up where `drops` says so."""
    requests, orders = [], dict(ORDERS)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.command} {self.path}")
            body, url = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
            if drops(requests):
                return
            if url.path == "/reset":
                answer = {"removed": bool(orders.pop("new", None))}
            elif self.command == "POST":
                answer = orders["new"] = {"id": 99, **json.loads(body)}
            elif url.path == "/orders":
                found = [row for row in orders.values() if parse_qs(url.query).get("q", [""])[0] in row["subject"]]
                answer = {"items": [{key: row[key] for key in ("id", "subject")} for row in found[:10]]}
                answer["total"] = len(found)
            else:
                answer = orders.get(url.path.split("/")[2])
            self.send_response(200 if answer else 404)
            self.end_headers()
            self.wfile.write(json.dumps(answer or {"message": "Not found"}).encode())

        do_POST = do_GET

        def log_request(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr("agentbench.generation.caller._PAUSES", (0.0, 0.001))
    spec = {"openapi": "3.0.3", "info": {"title": "Orders", "version": "1"}, "paths": PATHS}
    (tmp_path / "spec.json").write_text(json.dumps(spec))

    def make(url, **keys):
        source = {"openapi": {"spec": "spec.json", "base_url": url}, **keys}
        (tmp_path / "suite.yaml").write_text(json.dumps({"tools": [source]}))
        return run_sync(make_tasks(load_suite(tmp_path / "suite.yaml"), 12, 0, 300, suite_grader()))

    return make


def test_a_get_that_cancels_is_never_sent_to_shared_state_and_work_outlives_the_service(make):
    with serving() as (url, requests):
        whole = make(url, allow_writes=True)
    assert len(whole.tasks) == 12
    assert all(request.startswith("GET") and "cancel" not in request for request in requests)

    with serving(drops=lambda seen: len(seen) > len(requests) - 8) as (url, _):
        cut = make(url)
    assert cut.outage
    assert [task.prompt for task in cut.tasks] == [task.prompt for task in whole.tasks]


def test_a_reset_that_drops_its_connection_costs_no_task_and_a_new_record_is_checked_by_its_text(make):
    def drops(requests):
        return requests[-1] == "POST /reset" and requests.count("POST /reset") in (3, 9)

    with serving(drops) as (url, requests):
        made = make(url, reset="reset", exclude=["*cancel*"])
    assert requests.count("POST /reset") > 9
    assert (len(made.tasks), made.outage) == (12, None)
    creations = [task for task in made.tasks if task.calls[-1].tool == "createOrder"]
    assert creations
    assert all(json.loads(task.state[0].expected) == task.calls[-1].arguments for task in creations)
