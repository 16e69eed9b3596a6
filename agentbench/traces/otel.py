"""Reconstruct conversations from OpenTelemetry GenAI spans."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from agentbench.formats.chat_messages import content_text
from agentbench.inputs.json_text import json_or_text
from agentbench.records import Call, Message, Reply, Stop, Trajectory
from agentbench.traces.assembly import Turn, assemble, calls_finish_tool, tool_result
from agentbench.traces.fields import build_call, read_tools
from agentbench.traces.source import Json, Records, TraceFile
from agentbench.traces.spans import Event, Span, is_span, logged_events, raw_spans, read_span

_ENVELOPES = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches", "spans")


def recognises(record: Json) -> bool:
    return is_span(record) or any(isinstance(record.get(key), list) for key in _ENVELOPES)


def read(records: Records, source: TraceFile) -> Iterator[Trajectory]:
    spans: dict[tuple[str, str], Span] = {}
    logged: defaultdict[str, list[Event]] = defaultdict(list)
    lines = {}
    for line, record in records:
        batch = []
        with source.skip_malformed(line):
            for span_id, event in logged_events(record):
                logged[span_id].append(event)
            batch = raw_spans(record)
        for number, raw in enumerate(batch, 1):
            where = f"{line} (span {number})" if len(batch) > 1 else line
            with source.skip_malformed(where):
                span = read_span(raw)
                span.inputs(), span.outputs()  # so that a broken one is named by its own place
                span.id = span.id or f"{line}.{number}"
                spans[span.trace, span.id], lines[span.id] = span, where
    for span in spans.values():
        span.events += logged.get(span.id, ())
    for name, members in _episodes(spans, source).items():
        with source.skip_malformed(lines[members[0].id]):
            yield _trajectory(name, members)


def _episodes(spans: dict[tuple[str, str], Span], source: TraceFile) -> dict[str, list[Span]]:
    """Group the spans by conversation, in order. Those inside a tool's span are a subagent's."""
    episodes: defaultdict[str, list[Span]] = defaultdict(list)
    ordered = sorted((span for span in spans.values() if span.kind), key=lambda span: (span.start, -span.end))
    names = {span.trace: str(name) for span in reversed(ordered) if (name := span.get("gen_ai.conversation.id"))}
    callers: dict[tuple[str, str], str] = {}  # a prompt and a call's id → the conversation that made the call
    for span in ordered:
        ancestors = _ancestors(span, spans)
        if ancestors and ancestors[0].kind == span.kind != "agent":
            continue  # the same request, traced by two libraries
        tool = next((ancestor for ancestor in ancestors if ancestor.kind == "tool"), None)
        # With no span around the loop, each request is a trace of its own, tied to the last by the calls it repeats.
        inputs = span.inputs() if span.kind == "model" and not ancestors else []
        prompt = next((turn.content for turn in inputs if isinstance(turn, Message) and turn.role == "user"), "")
        earlier = (callers[prompt, call.id] for call in _calls(inputs) if (prompt, call.id) in callers)
        name = names.setdefault(span.trace, next(earlier, span.trace or source.stem))
        if inputs:
            callers |= {(prompt, call.id): name for call in _calls(span.outputs()) if call.id}
        episodes[f"{name}/{tool.id}" if tool else name].append(span)
    return episodes


def _ancestors(span: Span, spans: dict[tuple[str, str], Span]) -> list[Span]:
    lineage = {span.id: span}
    while (parent := spans.get((span.trace, span.parent or ""))) and parent.id not in lineage:
        span = lineage[parent.id] = parent
    return [ancestor for ancestor in list(lineage.values())[1:] if ancestor.kind]


def _calls(turns: list[Turn]) -> list[Call]:
    return [call for turn in turns if isinstance(turn, Reply) for call in turn.message.calls]


def _trajectory(name: str, spans: list[Span]) -> Trajectory:
    requests = [span for span in spans if span.kind == "model"]
    conversation = _Conversation()
    for span in spans:
        if span.kind == "tool":
            conversation.add_tool_span(span)
        else:
            conversation.add_inputs(span.inputs())
            if span.kind == "model" and not span.error:
                conversation.add_outputs(span.outputs())
    agent = next((span for span in spans if span.kind == "agent"), None)
    if agent and not requests:
        conversation.add_agent_outputs(agent.outputs())
    error = requests[-1].failure if requests else None
    stop: Stop | None = "outage" if error else "answer" if calls_finish_tool(conversation.turns) else None
    declared = next(filter(None, (span.get("gen_ai.tool.definitions") for span in spans)), None)
    used = {span.get("gen_ai.tool.name"): span.get("gen_ai.tool.description") for span in spans if span.kind == "tool"}
    models = (span.get("gen_ai.request.model", "gen_ai.response.model") for span in [*requests, *spans])
    return assemble(
        conversation.turns,
        id=name,
        tools=read_tools(declared or [{"name": tool, "description": text} for tool, text in used.items() if text]),
        stop=stop,
        error=error,
        seconds=max(span.end for span in spans) - spans[0].start if spans[0].start and spans[0].end else None,
        model=next(filter(None, models), None),
    )


class _Conversation:
    """A call shows up to three times: in a reply, as a tool's span, and in the next request. It is kept once."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._latest: int | None = None  # where the latest reply is in `turns`
        self._results: dict[int, int] = {}  # a call's position in that reply → where its result is in `turns`

    @property
    def _message(self) -> Message:
        reply = None if self._latest is None else self.turns[self._latest]
        return reply.message if isinstance(reply, Reply) else Message(role="assistant")

    def add_outputs(self, turns: list[Turn]) -> None:
        for turn in turns:
            if isinstance(turn, Reply):
                calls = [c.model_copy(update={"id": c.id or self._new_id(n)}) for n, c in enumerate(turn.message.calls)]
                self._latest, self._results = len(self.turns), {}
                self.turns.append(turn)
                self._set_reply(turn.message.model_copy(update={"calls": tuple(calls)}))
            elif turn.role == "tool":
                self._add_result(turn, len(self._results))
            else:
                self.turns.append(turn)

    def add_inputs(self, history: list[Turn]) -> None:
        """Add what follows the last reply in a request. The rest repeats the conversation so far."""
        replies = [index for index, turn in enumerate(history) if isinstance(turn, Reply)]
        if self._latest is None:
            systems = [turn for turn in history if isinstance(turn, Message) and turn.role == "system"]
            self.turns[:0] = [turn for turn in systems if turn not in self.turns]
            seen = list(self.turns)
            self.add_outputs([turn for turn in history if turn not in seen])
            return
        last = history[replies[-1]] if replies else None
        if isinstance(last, Reply) and self._message == Message(role="assistant"):  # only requests were captured
            self._set_reply(last.message)
        new_messages = [turn for turn in history[replies[-1] if replies else 0 :] if isinstance(turn, Message)]
        for position, message in enumerate(message for message in new_messages if message.role == "tool"):
            self._add_result(message, position)
        since = self.turns[self._latest if replies else 0 :]
        self.turns += [message for message in new_messages if message.role != "tool" and message not in since]

    def add_tool_span(self, span: Span) -> None:
        name, call_id = span.get("gen_ai.tool.name"), span.get("gen_ai.tool.call.id")
        arguments = span.get("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.input", "tool_arguments")
        call = build_call(call_id or self._new_id(0), name, arguments)
        calls = list(self._message.calls)
        unanswered = [n for n, other in enumerate(calls) if n not in self._results and other.name == call.name]
        same_id = (n for n, other in enumerate(calls) if other.id == call.id)
        same_arguments = (n for n in unanswered if json_or_text(calls[n].arguments) == json_or_text(call.arguments))
        position = next(chain(same_id, same_arguments, unanswered), None)
        if position is None:  # replies were not captured, or code made the call
            if self._latest is None:
                self.add_outputs([Reply(message=Message(role="assistant"))])
            position = len(calls)
            self._set_reply(self._message.model_copy(update={"calls": (*calls, call)}))
        output = span.get("gen_ai.tool.call.result", "gen_ai.output", "gen_ai.tool.output", "tool_response")
        text, call_id = content_text(output) or span.error or "", self._message.calls[position].id
        self._add_result(tool_result(call_id, text, "error" if span.error else None), position)

    def add_agent_outputs(self, turns: list[Turn]) -> None:
        """Add the output of an agent's span, where no request was traced. Its calls may have spans already."""
        self.add_outputs(turns[-1:] if self._latest is not None else turns)

    def _add_result(self, message: Message, position: int) -> None:
        """Keep the first result, from the tool's span, which knows the status. The next request may supply its text."""
        calls = self._message.calls
        position = next((n for n, call in enumerate(calls) if call.id == message.call_id), position)
        if position >= len(calls):
            self.turns.append(message)
        elif position not in self._results:
            self._results[position] = len(self.turns)
            self.turns.append(message.model_copy(update={"call_id": calls[position].id}))
        elif isinstance(earlier := self.turns[self._results[position]], Message) and not earlier.content:
            self.turns[self._results[position]] = message.model_copy(update={"call_id": calls[position].id})

    def _set_reply(self, message: Message) -> None:
        if self._latest is not None:
            self.turns[self._latest] = self.turns[self._latest].model_copy(update={"message": message})

    def _new_id(self, position: int) -> str:
        return f"call{len(self.turns):03}{position:02}"
