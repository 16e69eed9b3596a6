"""Extracts a risk score's features from a trajectory. None of them is specific to a domain.

It reads only what a plain chat log holds: the messages' text, their calls and call status, and whether the run ended.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

from agentbench.identifiers import split_camel_case
from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Call, Message, Step, Tool, Trajectory
from agentbench.scoring.risk.features import StepFeatures
from agentbench.scoring.risk.sources import ORIGINS, Sources
from agentbench.scoring.words import Text, phrases, quoted, shape, split_tokens, words
from agentbench.tools.effects import may_write

# Many tools return an error message as an ordinary result.
_ERROR_TEXT = re.compile(
    r"\b(error|exception|traceback|invalid|not (found|provided|a valid)|must be|is required|missing|cannot|failed"
    r"|denied|unable)\b",
    re.IGNORECASE,
)
_EMPTY_RESULT = re.compile(r"(null|none|no \w+( \w+)? found\b.*)?", re.IGNORECASE)
_MAX_CHARACTERS = 20_000  # characters read from one message, which bounds the time that judging takes


def extract_features(trajectory: Trajectory, tool_writes: Mapping[str, bool] | None = None) -> StepFeatures:
    """Extract a run's features. `tool_writes` says which tools may write, and any other is guessed from its name.

    The run's own tool definitions are left unread, so that it gets the same risk with them as without.
    """
    extractor = _FeatureExtractor(tool_writes or {})
    for message in trajectory.opening:
        extractor.add_input(message)
    for index, step in enumerate(trajectory.steps):
        if index:
            extractor.features.steps.append(defaultdict(float))
        extractor.add_step(step)
    if trajectory.stop != "open":
        extractor.add_ending(answered=trajectory.answer is not None)
    return extractor.features


@dataclass(frozen=True)
class _Argument:
    key: str
    value: str
    text: Text
    origin: str


class _FeatureExtractor:
    def __init__(self, tool_writes: Mapping[str, bool]) -> None:
        self.features, self.sources, self.tool_writes = StepFeatures(), Sources(), tool_writes
        self.event, self.amount = self.features.add_event, self.features.add_amount
        self.ngrams = self.features.add_ngrams
        self.request = ""
        self.last_user_text = ""  # the user's latest message after the request
        self.last_reply = ""  # the agent's latest text
        self.user_stems: set[str] = set()  # stems of all that the user wrote
        self.tool_stems: set[str] = set()  # stems of calls and results
        self.argument_terms: set[str] = set()  # terms that went into arguments
        self.written_words: set[str] = set()  # words in the writes that took effect
        self.calls_made: set[tuple[str, str]] = set()
        self.writes_tried: set[str] = set()  # tools that may write
        self.writes_done: set[str] = set()  # those that took effect
        self.listing: list[Text] = []  # the records of the latest list that a tool gave
        self.last_tool, self.outcome = "", "none"  # the latest call's tool, and how it ended
        self.has_read = False

    def add_step(self, step: Step) -> None:
        self.amount("steps", "the number of steps", 1)
        if step.code is None:  # code is read through its calls and its answer
            self.add_reply(step.reply.message.content[:_MAX_CHARACTERS])
        for calls, observations in step.rounds:
            results = {message.call_id: message for message in observations if message.role == "tool"}
            # The calls of one round are written together, so none of them can draw on another's result.
            for call, arguments in [(call, self.add_call(call)) for call in calls]:
                self.add_result(call, arguments, results.get(call.id))
        self.add_reply((step.answer or "")[:_MAX_CHARACTERS])
        for message in step.observations:
            if message.role != "tool":
                self.add_input(message)

    def add_input(self, message: Message) -> None:
        content = message.content[:_MAX_CHARACTERS]
        text = split_tokens(content)
        self.sources.add("user" if message.role == "user" else "result" if message.role == "tool" else "system", text)
        if message.role != "user":
            return
        self.user_stems |= text.stems
        if self.request:
            self.last_user_text = content
            self.amount("user_turns", "the number of user messages", 1)
            self.ngrams("user", "the user's reply is worded as in bad runs", text.words)
        else:
            self.request = content
            self.amount("request_length", "the request's length", len(words(content)))
            self.ngrams("request", "requests worded like this one often go wrong", phrases(content))

    def add_reply(self, content: str) -> None:
        if content.strip():
            self.last_reply = content
            claims = self.sources.unsupported(split_tokens(content))
            self.amount("words", "the amount that the agent writes", len(words(content)))
            self.event("unsupported", f"states {quoted(*claims)}, found nowhere earlier", len(claims))
            self.ngrams("agent", "the agent's wording is like that of bad runs", split_tokens(content).words)

    def may_write(self, tool: str) -> bool:
        return self.tool_writes[tool] if tool in self.tool_writes else may_write(Tool(name=tool))

    def add_call(self, call: Call) -> list[_Argument]:
        tool, kind = call.name, "write" if self.may_write(call.name) else "read"
        arguments = [
            _Argument(key, text := str(value), split_tokens(text), self.sources.origin(split_tokens(text)))
            for key, value in leaves(json_or_text(call.arguments[:_MAX_CHARACTERS]))
        ]
        self.amount(kind, f"the number of {kind}s", 1)
        self.event(f"tool {tool}", f"calls {tool}")
        self.event(f"repeated_{kind}", f"repeats an earlier call of {tool}", (tool, call.arguments) in self.calls_made)
        ngrams, values = [f"{self.last_tool}>{tool}", f"{self.outcome}>{tool}"], set[str]()
        for argument in arguments:
            self.event(f"{kind}_from_{argument.origin}", _describe_argument(tool, argument))
            ngrams += [f"{tool} {argument.key}", f"{tool} {argument.key} {argument.origin}"]
            ngrams.append(f"{argument.key} {argument.origin} {shape(argument.value)}")
            values.update(f"{argument.key} {word}" for word in words(argument.value)[:12])
            self.argument_terms.update(argument.text.terms, argument.text.words)
            self.tool_stems.update(argument.text.stems, split_tokens(argument.key).stems)
        self.ngrams("calls", f"this use of {tool} is like those in bad runs", ngrams)
        self.ngrams("values", f"this use of {tool} is like those in bad runs", values)
        if kind == "write":
            self.add_write(tool, arguments)
        self.tool_stems |= split_tokens(split_camel_case(tool)).stems
        self.calls_made.add((tool, call.arguments))
        self.last_tool = tool
        return arguments

    def add_write(self, tool: str, arguments: list[_Argument]) -> None:
        unasked = _share_outside(split_tokens(split_camel_case(tool.rpartition(".")[2])).stems, self.user_stems)
        self.event("unasked_write", f"calls {tool}, which the user's words do not ask for", unasked)
        self.event("blind_write", f"calls {tool} with nothing looked up", not self.has_read)
        trouble = self.outcome in ("error", "empty")
        self.event("write_after_trouble", f"calls {tool} straight after a call that gave nothing", trouble)
        if tool in self.writes_tried:
            self.event("write_again", f"calls {tool} once more")
        else:
            self.event("other_write", f"calls {tool} as well", bool(self.writes_tried))
            self.add_request_fit(tool, f"{tool} often goes wrong on requests like this one")
        self.writes_tried.add(tool)
        for argument in arguments:
            self.add_record_choice(tool, argument.text.terms)

    def add_request_fit(self, action: str, reason: str) -> None:
        self.ngrams("fit", reason, (f"{action} {stem}" for stem in split_tokens(self.request).stems))

    def add_record_choice(self, tool: str, value: Set[str]) -> None:
        """If a write's value singles out one record of the last list, note how well that record fits the request."""
        wanted = self.sources.terms["user"]
        holders = [index for index, record in enumerate(self.listing) if value <= record.terms]
        if len(holders) == 1 and not value <= wanted:
            fits = [len(record.terms & wanted) for record in self.listing]
            place = "only" if len(fits) == 1 else "first" if holders == [0] else "later"
            self.event(f"picked_{place}", f"gives {tool} record {holders[0] + 1} of the {len(fits)} listed")
            worse = fits[holders[0]] < max(fits)
            self.event("picked_worse", f"gives {tool} a record that fits the request less than another does", worse)

    def add_result(self, call: Call, arguments: list[_Argument], message: Message | None) -> None:
        tool, content = call.name, message.content[:_MAX_CHARACTERS] if message else ""
        text, writing = split_tokens(content), self.may_write(tool)
        if call.error or (message and message.status not in (None, "ok")) or _ERROR_TEXT.search(content[:80]):
            self.outcome, reason = "error", f"{tool or 'a call'} failed: {quoted(call.error or content)}"
            self.event("write_error" if writing else "read_error", reason)
            self.event(f"error {tool}", reason)
        elif _EMPTY_RESULT.fullmatch(" ".join(words(content[:200]))):
            self.outcome = "empty"
            self.event("empty", f"{tool} returned nothing")
            self.event(f"empty {tool}", f"{tool} returned nothing")
        else:
            self.outcome = "ok"
            self.tool_stems |= text.stems
            if writing:
                self.add_effect(tool, arguments)
            else:
                self.add_retrieval(tool, arguments, text)
        ngrams = [f"{tool} {self.outcome}", *(f"{tool} {word}" for word in words(content[:80]) if word.isalpha())]
        if isinstance(records := json_or_text(content), list) and records:
            self.listing = [split_tokens(" ".join(str(leaf) for _, leaf in leaves(record))) for record in records]
            self.event("listed", f"{tool} lists {len(records)} records", len(records))
            ngrams.append(f"{tool} lists {min(len(records), 10)}")
        self.ngrams("results", f"the result of {tool} is like those in bad runs", ngrams)
        self.sources.add("result", text)

    def add_effect(self, tool: str, arguments: list[_Argument]) -> None:
        """Add the features of a write that succeeded, which matters differently from one that was only tried."""
        self.event("done", f"changes something with {tool}")
        self.event(f"done {tool}", f"changes something with {tool}")
        self.event("done_again", f"calls {tool} once more", tool in self.writes_done)
        self.event("done_other", f"calls {tool} as well", bool(self.writes_done) and tool not in self.writes_done)
        self.writes_done.add(tool)
        ngrams = []
        for argument in arguments:
            self.event(f"done_from_{argument.origin}", _describe_argument(tool, argument))
            ngrams += [f"{tool} {argument.key} {argument.origin}", f"{argument.key} {shape(argument.value)}"]
            if len(argument.value) <= 40:
                ngrams.append(f"{argument.key}={argument.value}")
            self.written_words.update(
                word.lstrip("0") for word in argument.text.words | split_tokens(argument.key).words
            )
        self.ngrams("effects", f"this use of {tool} is like those in bad runs", ngrams)

    def add_retrieval(self, tool: str, arguments: list[_Argument], result: Text) -> None:
        self.has_read = True
        sought = {stem for argument in arguments for stem in argument.text.stems}
        self.amount("found", "the number of reads", 1)
        self.event("misfit", f"the result of {tool} lacks what was sought", _share_outside(sought, result.stems))
        self.event(
            "unrelated", f"the result of {tool} does not fit the request", result.stems.isdisjoint(self.user_stems)
        )

    def add_ending(self, answered: bool) -> None:
        request, answer = split_tokens(self.request), split_tokens(self.last_reply)
        self.event("no_answer", "ends without an answer", not answered)
        self.event("no_call", "makes no call", not self.calls_made)
        self.event("no_write", "ends without changing anything", not self.writes_tried)
        self.event("ends_on_error", "the last call failed", self.outcome == "error")
        self.event("ends_on_empty", "the last call returned nothing", self.outcome == "empty")
        self.event(f"last {self.last_tool}", f"the last call is to {self.last_tool}", bool(self.calls_made))
        unused = sorted(request.facts - self.argument_terms)
        self.event("unused", f"no call uses {quoted(*unused)} from the request", len(unused))
        self.amount("untouched", "the calls' coverage of the request", _share_outside(request.stems, self.tool_stems))
        if self.writes_done:
            wanted = {word.lstrip("0") for word in request.words}
            lost = sorted(word for word in wanted - self.written_words if word.isdigit())
            self.event("unwritten_numbers", f"no write uses {quoted(*lost)} from the request", len(lost))
            self.amount("unwritten", "the writes' coverage of the request", _share_outside(wanted, self.written_words))
        else:
            self.event("no_effect", "ends without changing anything")
            self.add_request_fit("", "ends without changing anything")
        claims = self.sources.unsupported(answer)
        self.event("unsupported_answer", f"states {quoted(*claims)}, found nowhere earlier", len(claims))
        self.amount("answer_length", "the answer's length", len(words(self.last_reply)))
        self.amount(
            "answer_evades", "the answer's coverage of the request", _share_outside(request.stems, answer.stems)
        )
        strays = _share_outside(answer.stems, self.user_stems | self.tool_stems)
        self.amount("answer_strays", "the share of the answer's words with no source", strays)
        self.ngrams("answer", "the answer is worded as in bad runs", phrases(self.last_reply))
        self.ngrams("parting", "the user's last message is worded as in bad runs", phrases(self.last_user_text))


def _describe_argument(tool: str, argument: _Argument) -> str:
    return f"gives {tool} {argument.key or 'the value'} {quoted(argument.value)}, {ORIGINS[argument.origin]}"


def _share_outside(part: Set[str], whole: Set[str]) -> float:
    return len(part - whole) / len(part) if part else 0.0
