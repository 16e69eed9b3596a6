"""Classify a server's error as the fault of the settings, the model or the server. docs/servers.md has the table."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

FailureKind = Literal[
    "transient",  # worth another try
    "context",
    "unparsed",  # the server could not read what the model wrote
    "key",
    "credit",
    "model",
    "tools",  # the server takes no native tools
    "address",
    "refused",  # for a reason not known here
]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_UNPARSED = _any_of(
    r"failed to parse (input at pos|tool call)|output that does not match the expected",  # llama.cpp
    r"error parsing tool call|returned invalid tool call arguments|incomplete GLM tool call",  # Ollama
    r"XML syntax error|failed to parse (XML|JSON):|empty function name|mismatched arg_key|tool '.*' not found",
    r"failed to parse (Laguna|function call|arguments|value for)|ATEM |Glimmer (call|function|recipient)",
    r"invalid tool call: |empty (Laguna tool call|argument) name|no tool calls? found",
    r'tool ".*" is not declared|required argument ".*" is missing for tool',
    r"HarmonyError|tokens remaining in message header|while expecting start token",  # gpt-oss in vLLM and SGLang
)
_UNPARSED_CODES = _any_of(r"tool_use_failed|output_parse_failed|tokens remaining in message header")  # Groq, vLLM
_QUOTED_GENERATION = re.compile(r"input at pos \d+: (.+)|raw='(.+)', err=", re.S)
# llama.cpp's HTTP 500 "Context size has been exceeded" is left out: its slots share a cache, so others can cause that.
_CONTEXT = _any_of(
    r"maximum context length|context_length_exceeded|longer than the maximum model length",  # vLLM, SGLang, OpenAI
    r"longer than the (model's )?context length|exceeds the maximum allowed length",  # Ollama, SGLang
    r"exceeds the available context size|exceed_context_size",  # llama.cpp
    r"but the model takes at most",  # transformers serve
    r"tokens \+ `max_new_tokens` must be|current length is \d+ while limit is",  # TGI, Cerebras
)
_CONTEXT_LOOSELY = _any_of(
    r"context[ _-](length|size|window|limit)|(prompt|input|context|request)( is)? too long|too many tokens",
    r"max_(completion_)?tokens'? is too large|max_tokens must be at least 1, got|reduce the length of the messages",
)
_MODEL = _any_of(
    r"model\b.{0,200}(does not exist|not found|not a chat model)|(unknown|invalid|no such) model",
    r"model_not_(found|supported)|not supported by any provider|server is pinned to",
)
_TOOLS = _any_of(
    r"enable-auto-tool-choice|tool-call-parser|requires --jinja|not support (tools|tool use|function)|support tool use",
    r"(tools?|function)[ _]?(calling|use|calls)?\W{0,3}(is|are)? ?(not |un)(supported|enabled)",
)


@dataclass(frozen=True)
class RequestFailure:
    kind: FailureKind
    message: str  # in the server's words, on one line
    generation: str = ""  # the model's text, where an error quotes it


def classify_error(status: int, text: str) -> RequestFailure:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = re.sub(r"<[^>]*>", " ", text) if text.lstrip().startswith("<") else text
    error = body.get("error") or body if isinstance(body, dict) else body
    fields: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
    detail = str(fields.get("message") or fields.get("detail") or (error if fields is error else ""))
    if status == 200 and isinstance(fields.get("code"), int):  # gateways send their headers before the reply exists
        status = fields["code"]
    quoted = _QUOTED_GENERATION.search(detail)
    generation = str(fields.get("failed_generation") or (quoted[1] or quoted[2] if quoted else ""))
    one_line = " ".join("".join(c if c.isprintable() else " " for c in detail[:2000]).split())[:400]
    kind = _failure_kind(status, f"{detail[:2000]} {fields.get('code')} {fields.get('type')}")
    return RequestFailure(kind, f"HTTP {status}: {one_line}" if one_line else f"HTTP {status}", generation)


def _failure_kind(status: int, text: str) -> FailureKind:
    if status in (401, 403, 407):
        return "key"
    if status == 402 or "insufficient_quota" in text:
        return "credit"
    if status in (408, 409, 425, 429) or "rate_limit" in text:
        return "transient"
    if _UNPARSED_CODES.search(text) or (status == 500 and _UNPARSED.search(text)):
        return "unparsed"
    if _CONTEXT.search(text) or status == 413 or (status in (400, 422) and _CONTEXT_LOOSELY.search(text)):
        return "context"
    if _TOOLS.search(text):  # llama.cpp says so with a 500
        return "tools"
    if status >= 500 or status < 300:
        return "transient"
    if _MODEL.search(text):
        return "model"
    return "address" if status < 400 or status in (404, 405) else "refused"
