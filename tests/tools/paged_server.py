"""An MCP server of the handshake era, written on the wire so that it can misbehave, and quick to start."""

import json
import os
import signal
import sys
import time

MODE = sys.argv[1] if len(sys.argv) > 1 else ""
NAMES = ["count", "shop.stock", "shop_stock", "n" * 70, "hang", "die", "fail", "picture", "token"]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
TOOLS[1]["annotations"] = {"readOnlyHint": True}
TOOLS[4]["annotations"] = {"readOnlyHint": False}
TOOLS[5]["annotations"] = {"destructiveHint": True}
TOOLS[6]["annotations"] = {"title": "Fail"}
calls = []


def result(method, params):
    if method == "initialize":
        info = {"name": "paged", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info} | (
            {"instructions": "Count before you write."} if MODE == "guided" else {}
        )
    if method == "tools/list" and MODE == "--repository":
        return {"tools": [TOOLS[1] | {"name": "git_log"}, TOOLS[0] | {"name": "git_commit"}]}
    if MODE == "--repository":
        log = "".join(f"Commit: {n}f3a9c1\nMessage: Plant tree {n}\n\n" for n in range(1, 5))
        return {"content": [{"type": "text", "text": log}]}
    if method == "tools/list" and MODE == "empty-cursor":
        return {"tools": TOOLS[2:]} if "cursor" in params else {"tools": TOOLS[:2], "nextCursor": ""}
    if method == "tools/list" and MODE == "empty-end":
        return {"tools": TOOLS, "nextCursor": ""}
    if method == "tools/list":
        if params.get("cursor") and MODE != "stuck":
            return {"tools": TOOLS[2:]}
        return {"tools": TOOLS[:2], "nextCursor": "two"}
    name = params["name"]
    calls.append(name)
    if name == "fail" and MODE == "freeze":
        time.sleep(600)
    if name == "fail" and MODE == "endless":
        while True:
            sys.stdout.write("y" * 65536)
    if name == "fail" and MODE == "daemon":  # it ignores SIGTERM, and so does a child that has left its session
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if child := os.fork():
            print(os.getpid(), child, file=open(sys.argv[2], "w"), flush=True)  # noqa: PTH123, SIM115
        else:
            os.setsid()
        time.sleep(600)
    time.sleep(params.get("arguments", {}).get("seconds", 0))
    if name == "die":
        sys.exit(f"disk on fire {os.environ.get('TOKEN')}")
    if name == "picture":
        return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}], "structuredContent": {"n": 1}}
    text = {"count": str(len(calls)), "token": f"{os.environ.get('TOKEN')} {os.environ.get('OTHER')}"}.get(name, name)
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


if __name__ == "__main__":
    if MODE == "broken":
        sys.exit("no such repository")
    print("a banner that is not JSON", flush=True)
    for request in map(json.loads, sys.stdin):
        method, params = request["method"], request.get("params") or {}
        if "id" not in request or params.get("name") == "hang" or MODE == "mute":
            continue
        known = method in ("initialize", "tools/list", "tools/call")
        reply = {"result": result(method, params)} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
