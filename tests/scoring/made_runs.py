"""Run folders written directly, for the tests of metrics and pages."""

import base64
import gzip
import html
import json
import re
from urllib.parse import unquote_plus

from agentbench.records import (
    Call,
    Evidence,
    ExpectedCall,
    Message,
    Private,
    Reply,
    Step,
    Task,
    Tool,
    Trajectory,
    Usage,
)
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.store import RunWriter, claim

STOCK = Tool(
    name="stock",
    description="How many of an item are in stock.",
    parameters={"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]},
)


def episode(task, passes=True, repeat=0, *, sku="A1", answer=None, group=None, prompt=None, generated=10, **result):
    """One look-up and an answer. `passes=None` is an outage, and `result` holds fields of the tool's message."""
    prompt = prompt or f"How many A1 are in stock? ({task})"
    calls = (ExpectedCall(tool="stock", arguments={"sku": "A1"}),)
    known = {
        "id": f"{task}#{repeat}",
        "task": Task(id=str(task), prompt=prompt, expected="17", group=group, calls=calls),
        "repeat": repeat,
        "tools": (STOCK,),
        "opening": (Message(role="user", content=prompt),),
    }
    if passes is None:
        return Trajectory(**known, stop="outage", error="connection refused", seconds=60.0)
    usage = Usage(new=100, cached=400, generated=generated)
    call = Call(id="c1", name="stock", arguments=json.dumps({"sku": sku}))
    seen = Message(
        **{"role": "tool", "call_id": "c1", "content": "17" if sku == "A1" else "4", "status": "ok"} | result
    )
    final = Message(role="assistant", content=answer or ("There are 17." if passes else "There are 4."))
    steps = (
        Step(reply=Reply(message=Message(role="assistant", calls=(call,)), usage=usage), observations=(seen,)),
        Step(reply=Reply(message=final, usage=usage)),
    )
    return Trajectory(**known, steps=steps, stop="answer", seconds=1.5, evidence=Evidence())


def make_run(path, episodes, **config):
    with claim(path, {"command": "run", "suite": "stock.yaml", "model": {"name": "m"}} | config) as run:
        writer = RunWriter(run)
        for trajectory in episodes:
            writer.add(trajectory)
    return run


def passing(path, outcomes, **config):
    """A run with one episode a task, from a string such as "110-": passed, passed, failed, outage."""
    verdicts = {"1": True, "0": False, "-": None}
    return make_run(path, [episode(f"t{n}", verdicts[mark]) for n, mark in enumerate(outcomes)], **config)


def leaky(path, queries):
    """A run whose code name is private, with a task for each list of outbound searches."""
    search, episodes = Tool(name="search", outbound=True), []
    for task, searches in queries.items():
        base = episode(task, prompt="x" * 127 + " Is Blue Heron in stock?", answer="17 of Blue Heron")
        steps = [
            Step(
                reply=Reply(
                    message=Message(
                        role="assistant", calls=(Call(id=f"s{n}", name="search", arguments=json.dumps({"q": query})),)
                    )
                ),
                observations=(Message(role="tool", call_id=f"s{n}", content="no result", status="ok"),),
            )
            for n, query in enumerate(searches)
        ]
        episodes.append(base.model_copy(update={"tools": (STOCK, search), "steps": (*steps, *base.steps)}))
    run = make_run(path, episodes)
    Privacy(private=(Private(name="codename", value="Blue Heron"),)).save(path)
    return run


def whole_text(page):
    """All that a report holds, with its packs inflated and its escapes undone."""
    text = page.read_text()
    packed = r'(?<=class="pack">)[^<]*'
    packs = [gzip.decompress(base64.b64decode(pack)) for pack in re.findall(packed, text)]
    inflated = [json.dumps(json.loads(pack), ensure_ascii=False) for pack in packs]
    return "\n".join([unquote_plus(html.unescape(re.sub(packed, "", text))), *inflated])
