"""Whose fault a server's error is: the settings', the model's, or the server's own. docs/servers.md has the table."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal[
    "passing",  # worth another try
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
_WRITTEN = re.compile(r"input at pos \d+: (.+)|raw='(.+)', err=", re.S)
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
class Problem:
    kind: Kind
    message: str  # in the server's words, on one line
    written: str = ""  # the model's text, where an error quotes it


def classify(status: int, text: str) -> Problem:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = re.sub(r"<[^>]*>", " ", text) if text.lstrip().startswith("<") else text
    error = body.get("error") or body if isinstance(body, dict) else body
    fields: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
    said = str(fields.get("message") or fields.get("detail") or (error if fields is error else ""))
    if status == 200 and isinstance(fields.get("code"), int):  # gateways send their headers before the reply exists
        status = fields["code"]
    quoted = _WRITTEN.search(said)
    written = str(fields.get("failed_generation") or (quoted[1] or quoted[2] if quoted else ""))
    shown = " ".join("".join(c if c.isprintable() else " " for c in said[:2000]).split())[:400]
    kind = _kind(status, f"{said[:2000]} {fields.get('code')} {fields.get('type')}")
    return Problem(kind, f"HTTP {status}: {shown}" if shown else f"HTTP {status}", written)


def _kind(status: int, words: str) -> Kind:
    if status in (401, 403, 407):
        return "key"
    if status == 402 or "insufficient_quota" in words:
        return "credit"
    if status in (408, 409, 425, 429) or "rate_limit" in words:
        return "passing"
    if _UNPARSED_CODES.search(words) or (status == 500 and _UNPARSED.search(words)):
        return "unparsed"
    if _CONTEXT.search(words) or status == 413 or (status in (400, 422) and _CONTEXT_LOOSELY.search(words)):
        return "context"
    if _TOOLS.search(words):  # llama.cpp says so with a 500
        return "tools"
    if status >= 500 or status < 300:
        return "passing"
    if _MODEL.search(words):
        return "model"
    return "address" if status < 400 or status in (404, 405) else "refused"
