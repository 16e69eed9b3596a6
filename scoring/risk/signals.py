"""What a risk score may see of a trajectory. Nothing here belongs to a domain.

It reads only what a plain chat log holds: the messages' text, their calls and call status, and whether the run ended.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass

from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Call, Message, Step, Tool, Trajectory
from agentbench.scoring.risk.features import StepFeatures
from agentbench.scoring.risk.sources import ORIGINS, Sources
from agentbench.scoring.risk.text import Text, cut, phrases, quoted, shape, spaced, words
from agentbench.tools.effects import may_write

# Many tools return a complaint as if it were a result.
_COMPLAINT = re.compile(
    r"\b(error|exception|traceback|invalid|not (found|provided|a valid)|must be|is required|missing|cannot|failed"
    r"|denied|unable)\b",
    re.IGNORECASE,
)
_NOTHING = re.compile(r"(null|none|no \w+( \w+)? found\b.*)?", re.IGNORECASE)
_LONGEST = 20_000  # characters read from one message, which bounds the time that judging takes


def read(trajectory: Trajectory, tool_writes: Mapping[str, bool] | None = None) -> StepFeatures:
    """Extract a run's features. `tool_writes` says which tools may write, and any other is guessed from its name.

    The run's own tool definitions are left unread, so that it gets the same risk with them as without.
    """
    reader = _Reader(tool_writes or {})
    for message in trajectory.opening:
        reader.hear(message)
    for index, step in enumerate(trajectory.steps):
        if index:
            reader.reading.next_step()
        reader.step(step)
    if trajectory.stop != "open":
        reader.end(answered=trajectory.answer is not None)
    return reader.reading


@dataclass(frozen=True)
class _Argument:
    key: str
    value: str
    text: Text
    origin: str


class _Reader:
    def __init__(self, tool_writes: Mapping[str, bool]) -> None:
        self.reading, self.sources, self.tool_writes = StepFeatures(), Sources(), tool_writes
        self.note, self.gauge, self.wording = self.reading.note, self.reading.gauge, self.reading.wording
        self.request = ""
        self.heard = ""  # the user's latest message after the request
        self.said = ""  # the agent's latest text
        self.asked: set[str] = set()  # stems of all that the user wrote
        self.touched: set[str] = set()  # stems of calls and results
        self.passed: set[str] = set()  # terms that went into arguments
        self.written: set[str] = set()  # words in the writes that took effect
        self.made: set[tuple[str, str]] = set()
        self.tried: set[str] = set()  # tools that may write
        self.done: set[str] = set()  # those that took effect
        self.listing: list[Text] = []  # the records of the latest list that a tool gave
        self.previous, self.outcome, self.informed = "", "none", False

    def step(self, step: Step) -> None:
        self.gauge("steps", "the number of steps", 1)
        if step.code is None:  # code is read through its calls and its answer
            self.say(step.reply.message.content[:_LONGEST])
        for calls, observations in step.rounds:
            results = {message.call_id: message for message in observations if message.role == "tool"}
            # The calls of one round are written together, so none of them can draw on another's result.
            for call, arguments in [(call, self.call(call)) for call in calls]:
                self.result(call, arguments, results.get(call.id))
        self.say((step.answer or "")[:_LONGEST])
        for message in step.observations:
            if message.role != "tool":
                self.hear(message)

    def hear(self, message: Message) -> None:
        content = message.content[:_LONGEST]
        text = cut(content)
        self.sources.add("user" if message.role == "user" else "result" if message.role == "tool" else "system", text)
        if message.role != "user":
            return
        self.asked |= text.stems
        if self.request:
            self.heard = content
            self.gauge("user_turns", "the number of user messages", 1)
            self.wording("user", "the user's reply is worded as in bad runs", text.words)
        else:
            self.request = content
            self.gauge("request_length", "the request's length", len(words(content)))
            self.wording("request", "requests worded like this one often go wrong", phrases(content))

    def say(self, content: str) -> None:
        if content.strip():
            self.said, claims = content, self.sources.unsupported(cut(content))
            self.gauge("words", "the amount that the agent writes", len(words(content)))
            self.note("unsupported", f"states {quoted(*claims)}, found nowhere earlier", len(claims))
            self.wording("agent", "the agent's wording is like that of bad runs", cut(content).words)

    def may_write(self, tool: str) -> bool:
        return self.tool_writes[tool] if tool in self.tool_writes else may_write(Tool(name=tool))

    def call(self, call: Call) -> list[_Argument]:
        tool, kind = call.name, "write" if self.may_write(call.name) else "read"
        arguments = [
            _Argument(key, text := str(value), cut(text), self.sources.origin(cut(text)))
            for key, value in leaves(json_or_text(call.arguments[:_LONGEST]))
        ]
        self.gauge(kind, f"the number of {kind}s", 1)
        self.note(f"tool {tool}", f"calls {tool}")
        self.note(f"repeated_{kind}", f"repeats an earlier call of {tool}", (tool, call.arguments) in self.made)
        traits, values = [f"{self.previous}>{tool}", f"{self.outcome}>{tool}"], set[str]()
        for each in arguments:
            self.note(f"{kind}_from_{each.origin}", _gives(tool, each))
            traits += [f"{tool} {each.key}", f"{tool} {each.key} {each.origin}"]
            traits.append(f"{each.key} {each.origin} {shape(each.value)}")
            values.update(f"{each.key} {word}" for word in words(each.value)[:12])
            self.passed.update(each.text.terms, each.text.words)
            self.touched.update(each.text.stems, cut(each.key).stems)
        self.wording("calls", f"this use of {tool} is like those in bad runs", traits)
        self.wording("values", f"this use of {tool} is like those in bad runs", values)
        if kind == "write":
            self.write(tool, arguments)
        self.touched |= cut(spaced(tool)).stems
        self.made.add((tool, call.arguments))
        self.previous = tool
        return arguments

    def write(self, tool: str, arguments: list[_Argument]) -> None:
        unasked = _share_outside(cut(spaced(tool.rpartition(".")[2])).stems, self.asked)
        self.note("unasked_write", f"calls {tool}, which the user's words do not ask for", unasked)
        self.note("blind_write", f"calls {tool} with nothing looked up", not self.informed)
        trouble = self.outcome in ("error", "empty")
        self.note("write_after_trouble", f"calls {tool} straight after a call that gave nothing", trouble)
        if tool in self.tried:
            self.note("write_again", f"calls {tool} once more")
        else:
            self.note("other_write", f"calls {tool} as well", bool(self.tried))
            self.fit(tool, f"{tool} often goes wrong on requests like this one")
        self.tried.add(tool)
        for each in arguments:
            self.pick(tool, each.text.terms)

    def fit(self, action: str, reason: str) -> None:
        self.wording("fit", reason, (f"{action} {stem}" for stem in cut(self.request).stems))

    def pick(self, tool: str, value: Set[str]) -> None:
        """Where a write's value singles out one record of a list, asks how well that record fits the request."""
        wanted = self.sources.told["user"]
        holders = [index for index, record in enumerate(self.listing) if value <= record.terms]
        if len(holders) == 1 and not value <= wanted:
            fits = [len(record.terms & wanted) for record in self.listing]
            place = "only" if len(fits) == 1 else "first" if holders == [0] else "later"
            self.note(f"picked_{place}", f"gives {tool} record {holders[0] + 1} of the {len(fits)} listed")
            worse = fits[holders[0]] < max(fits)
            self.note("picked_worse", f"gives {tool} a record that fits the request less than another does", worse)

    def result(self, call: Call, arguments: list[_Argument], message: Message | None) -> None:
        tool, content = call.name, message.content[:_LONGEST] if message else ""
        text, writing = cut(content), self.may_write(tool)
        if call.error or (message and message.status not in (None, "ok")) or _COMPLAINT.search(content[:80]):
            self.outcome, reason = "error", f"{tool or 'a call'} failed: {quoted(call.error or content)}"
            self.note("write_error" if writing else "read_error", reason)
            self.note(f"error {tool}", reason)
        elif _NOTHING.fullmatch(" ".join(words(content[:200]))):
            self.outcome = "empty"
            self.note("empty", f"{tool} returned nothing")
            self.note(f"empty {tool}", f"{tool} returned nothing")
        else:
            self.outcome = "ok"
            self.touched |= text.stems
            if writing:
                self.effect(tool, arguments)
            else:
                self.retrieved(tool, arguments, text)
        traits = [f"{tool} {self.outcome}", *(f"{tool} {word}" for word in words(content[:80]) if word.isalpha())]
        if isinstance(records := json_or_text(content), list) and records:
            self.listing = [cut(" ".join(str(leaf) for _, leaf in leaves(record))) for record in records]
            self.note("listed", f"{tool} lists {len(records)} records", len(records))
            traits.append(f"{tool} lists {min(len(records), 10)}")
        self.wording("results", f"the result of {tool} is like those in bad runs", traits)
        self.sources.add("result", text)

    def effect(self, tool: str, arguments: list[_Argument]) -> None:
        """A write that went through matters otherwise than one that was only tried."""
        self.note("done", f"changes something with {tool}")
        self.note(f"done {tool}", f"changes something with {tool}")
        self.note("done_again", f"calls {tool} once more", tool in self.done)
        self.note("done_other", f"calls {tool} as well", bool(self.done) and tool not in self.done)
        self.done.add(tool)
        traits = []
        for each in arguments:
            self.note(f"done_from_{each.origin}", _gives(tool, each))
            traits += [f"{tool} {each.key} {each.origin}", f"{each.key} {shape(each.value)}"]
            if len(each.value) <= 40:
                traits.append(f"{each.key}={each.value}")
            self.written.update(word.lstrip("0") for word in each.text.words | cut(each.key).words)
        self.wording("effects", f"this use of {tool} is like those in bad runs", traits)

    def retrieved(self, tool: str, arguments: list[_Argument], found: Text) -> None:
        self.informed = True
        sought = {stem for each in arguments for stem in each.text.stems}
        self.gauge("found", "the number of reads", 1)
        self.note("misfit", f"the result of {tool} lacks what was sought", _share_outside(sought, found.stems))
        self.note("unrelated", f"the result of {tool} does not fit the request", found.stems.isdisjoint(self.asked))

    def end(self, answered: bool) -> None:
        request, answer = cut(self.request), cut(self.said)
        self.note("no_answer", "ends without an answer", not answered)
        self.note("no_call", "makes no call", not self.made)
        self.note("no_write", "ends without changing anything", not self.tried)
        self.note("ends_on_error", "the last call failed", self.outcome == "error")
        self.note("ends_on_empty", "the last call returned nothing", self.outcome == "empty")
        self.note(f"last {self.previous}", f"the last call is to {self.previous}", bool(self.made))
        unused = sorted(request.facts - self.passed)
        self.note("unused", f"no call uses {quoted(*unused)} from the request", len(unused))
        self.gauge("untouched", "the calls' coverage of the request", _share_outside(request.stems, self.touched))
        if self.done:
            wanted = {word.lstrip("0") for word in request.words}
            lost = sorted(word for word in wanted - self.written if word.isdigit())
            self.note("unwritten_numbers", f"no write uses {quoted(*lost)} from the request", len(lost))
            self.gauge("unwritten", "the writes' coverage of the request", _share_outside(wanted, self.written))
        else:
            self.note("no_effect", "ends without changing anything")
            self.fit("", "ends without changing anything")
        claims = self.sources.unsupported(answer)
        self.note("unsupported_answer", f"states {quoted(*claims)}, found nowhere earlier", len(claims))
        self.gauge("answer_length", "the answer's length", len(words(self.said)))
        self.gauge("answer_evades", "the answer's coverage of the request", _share_outside(request.stems, answer.stems))
        strays = _share_outside(answer.stems, self.asked | self.touched)
        self.gauge("answer_strays", "the share of the answer's words with no source", strays)
        self.wording("answer", "the answer is worded as in bad runs", phrases(self.said))
        self.wording("parting", "the user's last message is worded as in bad runs", phrases(self.heard))


def _gives(tool: str, argument: _Argument) -> str:
    return f"gives {tool} {argument.key or 'the value'} {quoted(argument.value)}, {ORIGINS[argument.origin]}"


def _share_outside(part: Set[str], whole: Set[str]) -> float:
    return len(part - whole) / len(part) if part else 0.0
