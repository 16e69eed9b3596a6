"""Behind HTTP no state can be seen, so the reading tools and the calls that succeeded decide."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.state.scripted import do, reason, scores, write_suite

ID = [{"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}]
FIELDS = {"type": "object", "properties": {"status": {"type": "string"}, "owner": {"type": "string"}}}
PATHS = {
    "/reset": {"post": {"operationId": "reset"}},
    "/tickets": {"get": {"operationId": "list_tickets"}},
    "/tickets/{id}": {
        "parameters": ID,
        "patch": {"operationId": "update_ticket", "requestBody": {"content": {"application/json": {"schema": FIELDS}}}},
        "delete": {"operationId": "delete_ticket"},
    },
    "/tickets/{id}/close": {"parameters": ID, "post": {"operationId": "close_ticket"}},
}


@pytest.fixture
def api(tmp_path):
    tickets, writes = {}, []

    class Desk(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
            _, *parts = self.path.split("/")
            status = 200
            if parts == ["reset"] or not tickets:
                tickets.update({n: {"id": n, "status": "open", "owner": "Cy"} for n in (1, 2)})
            if len(parts) > 1 and int(parts[1]) not in tickets:
                status = 404
            elif len(parts) > 1:
                writes.append(self.path)
                tickets[int(parts[1])] |= {"status": "closed"} if parts[2:] else body
                if self.command == "DELETE":
                    del tickets[int(parts[1])]
            text = json.dumps({"items": list(tickets.values()), "request": uuid.uuid4().hex}).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "info": {}, "paths": PATHS}))
    with ThreadingHTTPServer(("127.0.0.1", 0), Desk) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield {"openapi": {"spec": "api.json", "base_url": f"http://127.0.0.1:{server.server_port}"}}, writes
        server.shutdown()


CLOSE = do("close_ticket", id=2)


@pytest.mark.parametrize(("keys", "evidence"), [({"reset": "reset"}, "reading"), ({"allow_writes": True}, "calls")])
def test_the_outcome_decides_and_the_verdict_names_its_evidence(tmp_path, api, keys, evidence):
    cases = [
        (False, [do("list_tickets"), "It is closed."]),
        (True, [do("list_tickets"), CLOSE]),
        (True, [do("close_ticket", id=9), do("update_ticket", id=2, status="closed")]),
        (False, [do("update_ticket", id=2, status="closed", owner="Bo")]),
        (False, [do("close_ticket", id=1)]),
        (False, [CLOSE, do("delete_ticket", id=1)]),
    ]
    results = scores(write_suite(tmp_path, api[0] | keys, [{"writes": [CLOSE]}]), *(steps for _, steps in cases))
    assert [score.success for score in results] == [success for success, _ in cases]
    assert evidence in reason(results[1])


def test_a_reference_is_never_played_on_shared_state(tmp_path, api):
    source, writes = api
    assert not scores(write_suite(tmp_path, source | {"allow_writes": True}, [{"writes": [CLOSE]}]), [])[0].success
    assert writes == []
