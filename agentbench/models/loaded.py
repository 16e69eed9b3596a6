"""A transformers model in memory, and the policy that plays an episode with it."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from agentbench.errors import BadInput, ContextFull
from agentbench.files import digest
from agentbench.formats.template import Template
from agentbench.models import hardware
from agentbench.models.engine.attention import try_layouts
from agentbench.models.engine.batch import last_logits
from agentbench.models.engine.scheduler import Writer, running
from agentbench.models.engine.speculative import Drafter
from agentbench.models.model import Policies
from agentbench.models.sampling import Sampling
from agentbench.models.vllm import Server
from agentbench.records import Message, Reply, TokenIds, Tool, Usage


@dataclass(frozen=True)
class LoadedModel:
    module: Any  # the torch module, with or without a PEFT wrapper; None where vLLM alone has the weights
    tokenizer: Any
    template: Template
    context: int
    max_tokens: int  # for one reply
    episode_tokens: int = sys.maxsize  # sampled in all
    drafter: Drafter | None = field(default_factory=Drafter)  # what it learns in one round of episodes serves the next
    server: Server | None = None  # generates in the module's place

    @asynccontextmanager
    async def policies(self, sampling: Sampling) -> AsyncIterator[Policies]:
        stop_ids = self.template.stop_ids
        async with (
            self.server.running(self.module, sampling, stop_ids)
            if self.server
            else running(self.module.eval(), sampling, stop_ids, self.drafter)
        ) as writers:
            yield lambda seed: _LocalPolicy(self, writers(), seed)


def load_module(name: str, revision: str | None, device: str, dtype: str) -> Any:
    device = hardware.choose_device(device)
    hardware.prepare(device)
    fix = "choose a smaller model" + ("" if dtype.endswith("16") else ", or set model.dtype=bfloat16")
    try:
        with hardware.out_of_memory(f"loading {name} on {device}", fix):
            config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
            with torch.device("meta"):
                parameters = AutoModelForCausalLM.from_config(config).num_parameters()
            dtype = hardware.choose_dtype(device, parameters) if dtype == "auto" else dtype
            if not getattr(config, "quantization_config", None):
                hardware.require_memory(parameters * getattr(torch, dtype).itemsize, torch.device(device))
            module = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=dtype).to(device).eval()
    except (OSError, ValueError) as error:
        raise BadInput(f"model.name={name}: its weights do not load as a causal language model: {error}") from None
    try_layouts(module, partial(last_logits, module))
    return module


def shared_length(template: Template, history: Sequence[Message], tools: Sequence[Tool], ids: Sequence[int]) -> int:
    """How many of an opening's ids come before the task's own words, and so are the same for every task."""
    before = takewhile(lambda message: message.role != "user", history)
    other = template.opening([*before, Message(role="user", content="\N{SNOWMAN}")], tools)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(ids[:-1], other, strict=False)))


class _LocalPolicy:
    """Keeps the ids that it sampled, and appends only those of new messages."""

    def __init__(self, network: LoadedModel, write: Writer, seed: int) -> None:
        self._network, self._write, self._seed = network, write, seed
        self._left = network.episode_tokens
        self._recalled: list[int] = []  # which the writer has yet to get
        self._messages = self._tokens = self._last_id = 0

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        template, context, first = self._network.template, self._network.context, self._messages == 0
        if first:
            ids = template.opening(history, tools)
        else:
            ids = template.continuation(history, self._messages, tools, self._last_id)
        length = self._tokens + len(ids)
        if length >= context:
            fix = "raise model.context if the model allows, or show it fewer tools and shorter results"
            raise ContextFull(f"the {'prompt' if first else 'history'} has {length} tokens, and {context} fit; {fix}")
        if self._left <= 0:
            raise ContextFull(f"the episode has sampled {self._network.episode_tokens} tokens; raise grpo.max_tokens")
        # What else the cache happens to hold depends on the other episodes, so it is not counted.
        cached = shared_length(template, history, tools, ids) if first else self._tokens
        most = min(self._network.max_tokens, context - length, self._left)
        seed = int(digest([self._seed, len(history)]), 16) % 2**31
        sampled = await self._write([*self._recalled, *ids], most, seed)
        self._recalled = []
        raw, message = template.read(sampled, tools)
        turn = TokenIds(read=tuple(ids), sampled=tuple(sampled), restarts=first)
        self._count(history, turn)
        usage = Usage(new=length - cached, cached=cached, generated=len(sampled))
        return Reply(message=message, raw=raw, truncated=sampled[-1] not in template.stop_ids, usage=usage, ids=turn)

    def recall(self, history: Sequence[Message], tools: Sequence[Tool], reply: Reply) -> None:
        """Takes a stored reply as its own, so that a resumed episode goes on as it would have."""
        if reply.ids:
            self._recalled += [*reply.ids.read, *reply.ids.sampled]
            self._count(history, reply.ids)

    def _count(self, history: Sequence[Message], turn: TokenIds) -> None:
        self._messages, self._last_id = len(history) + 1, turn.sampled[-1]
        self._tokens += len(turn.read) + len(turn.sampled)
        self._left -= len(turn.sampled)
