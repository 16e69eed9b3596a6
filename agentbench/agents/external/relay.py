"""Serves an agent's endpoint inside the sandbox. Its source is sent there, so it imports only the standard library.

It starts the agent, and passes each HTTP request to the host and the answer back. Each line is JSON:

    host:  {"argv": …, "env": …, "files": {name: text}, "stdin": …}
    relay: {"path": …, "body": …}                     host: {"status": …, "type": …, "body": …}

It ends as the agent does, with the same status. All that the agent prints goes to stderr.
"""

from __future__ import annotations

import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret = f"/{os.urandom(16).hex()}"  # a box that is granted the network shares the host's loopback
        self.line = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        if not self.path.startswith(f"{self.server.secret}/"):
            return self.send_error(404)
        if not (length := self.headers.get("Content-Length", "")).isdecimal():
            return self.send_error(411)
        body = self.rfile.read(int(length)).decode(errors="replace")
        with self.server.line:
            print(json.dumps({"path": self.path[len(self.server.secret) :], "body": body}), flush=True)
            answer = json.loads(sys.stdin.readline())
        data = answer["body"].encode()
        self.send_response(answer["status"])
        self.send_header("Content-Type", answer["type"])
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
        return None

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    launch, server, folder = json.loads(sys.stdin.readline()), _Server(), tempfile.mkdtemp(prefix="agent-")
    for name, text in launch["files"].items():
        with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123
            file.write(text.encode(errors="replace"))
    url = f"http://127.0.0.1:{server.server_address[1]}{server.secret}/v1"
    own = {name: value.replace("{folder}", folder) for name, value in launch["env"].items()}
    env = {**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "AGENT_FOLDER": folder, **own}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    argv = [word.replace("{folder}", folder) for word in launch["argv"]]
    try:
        status = subprocess.run(argv, env=env, input=launch["stdin"].encode(errors="replace"), stdout=2).returncode
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        status = 127
    os._exit(128 - status if status < 0 else status)  # a thread may still be waiting for the host


if __name__ == "__main__":
    main()
