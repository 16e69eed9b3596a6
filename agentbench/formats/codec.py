"""Tokenize chat text so that only the template and the call syntax, never a message, can produce a control token."""

import re
from typing import Any

from agentbench.records import Message, Tool


class Codec:
    def __init__(self, tokenizer: Any, template_source: str) -> None:
        from transformers.utils import chat_template_utils  # loads torch

        self._tokenizer = tokenizer
        self._mark = chat_template_utils.mark_control_tokens
        self._encode = chat_template_utils.encode_marked_chat
        # Qwen's `<tool_call>` and `<think>` are not flagged special, while Gemma's added "\n" and "<td>" are text.
        self.control_tokens: dict[str, int] = {
            token.content: token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special
            or (len(token.content.strip()) > 2 and token.content in template_source)
            or re.fullmatch(r"(?i)[<\[].*(tool|think).*[>\]]", token.content)
        }
        self.control_ids = frozenset(self.control_tokens.values())
        longest_first = sorted(self.control_tokens, key=len, reverse=True)
        self.control_pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._start, self._end = self._mark("x", re.compile("x")).split("x")

    def escape_message(self, message: Message) -> Message:
        """Mark each control token in a message, so that it is encoded as plain text."""
        calls = tuple(call.model_copy(update=self._mark_fields(call, "name", "arguments")) for call in message.calls)
        return message.model_copy(update={"calls": calls, **self._mark_fields(message, "content", "thinking")})

    def escape_tool(self, tool: Tool) -> Tool:
        return tool.model_copy(update=self._mark_fields(tool, "description", "parameters"))

    def encode(self, text: str) -> list[int]:
        text = self._restore_marks(text).encode(errors="replace").decode()  # tokenizers refuse half of a surrogate pair
        if self._start in text or self._end in text:
            return self._encode(self._tokenizer, text)
        return self._tokenizer.encode(text, add_special_tokens=False)

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def unescape(self, text: str) -> str:
        return self._restore_marks(text).replace(self._start, "").replace(self._end, "")

    def _mark_fields(self, record: object, *fields: str) -> dict[str, Any]:
        return {field: self._mark(getattr(record, field), self.control_pattern) for field in fields}

    def _restore_marks(self, text: str) -> str:
        """Restore the marks that a template escaped by printing a dict with `| string`, as SmolLM3's does."""
        start, end = (repr(mark)[1:-1] for mark in (self._start, self._end))
        if start not in text:
            return text
        escaped = rf"{re.escape(start)}({self.control_pattern.pattern}){re.escape(end)}"
        return re.sub(escaped, rf"{self._start}\1{self._end}", text)
