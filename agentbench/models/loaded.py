"""A transformers model in memory, and the policy that generates an episode's replies with it."""

import os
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
from agentbench.models.engine.attention import enable_layouts
from agentbench.models.engine.batch import last_logits
from agentbench.models.engine.scheduler import Generate, run_engine
from agentbench.models.engine.speculative import NgramProposer
from agentbench.models.model import Policies
from agentbench.models.sampling import Sampling
from agentbench.models.vllm import VllmServer
from agentbench.records import Message, Reply, TokenIds, Tool, Usage


@dataclass(frozen=True)
class LoadedModel:
    module: Any  # the torch module, with or without a PEFT wrapper; None where vLLM alone has the weights
    tokenizer: Any
    template: Template
    context: int
    max_tokens: int  # for one reply
    episode_tokens: int = sys.maxsize  # the most to sample in one context, which is usually an episode
    proposer: NgramProposer | None = field(default_factory=NgramProposer)  # speculative decoding; None turns it off
    server: VllmServer | None = None  # generates in the module's place
    mixed_precision: bool = False  # training on a CPU multiplies in bfloat16

    @asynccontextmanager
    async def policies(self, sampling: Sampling) -> AsyncIterator[Policies]:
        stop_ids = self.template.stop_ids
        async with (
            self.server.run_engine(self.module, sampling, stop_ids)
            if self.server
            else run_engine(self.module.eval(), sampling, stop_ids, self.proposer)
        ) as new_sequence:
            yield lambda seed: _LocalPolicy(self, new_sequence(), seed)


def empty_module(config: Any) -> Any:
    """Return the model on the meta device: its layers and shapes, with no weights."""
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)


def load_module(name: str, revision: str | None, device: str, dtype: str) -> Any:
    device = hardware.choose_device(device)
    hardware.prepare_device(device)
    fix = "choose a smaller model" + ("" if dtype.endswith("16") else ", or set model.dtype=bfloat16")
    try:
        with hardware.out_of_memory(f"loading {name} on {device}", fix):
            config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
            parameters = empty_module(config).num_parameters()
            dtype = hardware.choose_dtype(device, parameters) if dtype == "auto" else dtype
            if not getattr(config, "quantization_config", None):
                hardware.require_memory(parameters * getattr(torch, dtype).itemsize, torch.device(device))
            with hardware.on_free_cores():
                module = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=dtype).to(device).eval()
    except (OSError, ValueError) as error:
        raise BadInput(f"model.name={name}: its weights do not load as a causal language model: {error}") from None
    with hardware.on_free_cores():
        enable_layouts(module, partial(last_logits, module))
    return module


class _LocalPolicy:
    """Keeps the ids that it sampled, and tokenizes only new messages, since text does not always encode back."""

    def __init__(self, model: LoadedModel, generate: Generate, seed: int) -> None:
        self._model, self._generate, self._seed = model, generate, seed
        self._token_budget = model.episode_tokens
        self._pending_ids: list[int] = []  # of recalled turns, not yet sent to the engine
        self._message_count = self._token_count = self._last_id = 0

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        template, context, first = self._model.template, self._model.context, self._message_count == 0
        if first:
            ids = template.opening(history, tools)
        else:
            ids = template.continuation(history, self._message_count, tools, self._last_id)
        ids += (forced := template.forced_start(history, tools))
        length = self._token_count + len(ids)
        if length >= context:
            fix = "raise model.context if the model allows, or show it fewer tools and shorter results"
            raise ContextFull(f"the {'prompt' if first else 'history'} has {length} tokens, and {context} fit; {fix}")
        if self._token_budget <= 0:
            raise ContextFull(f"the episode has sampled {self._model.episode_tokens} tokens; raise grpo.max_tokens")
        # What else the cache happens to hold depends on the other episodes, so it is not counted.
        cached = self._shared_prompt_length(history, tools, ids) if first else self._token_count
        max_tokens = min(self._model.max_tokens, context - length, self._token_budget)
        seed = int(digest([self._seed, len(history)]), 16) % 2**31
        sampled = await self._generate([*self._pending_ids, *ids], max_tokens, seed)
        self._pending_ids = []
        raw, message = template.read([*forced, *sampled], tools)
        turn = TokenIds(read=tuple(ids), sampled=tuple(sampled), restarts=first)
        self._advance(history, turn)
        usage = Usage(new=length - cached, cached=cached, generated=len(sampled))
        return Reply(message=message, raw=raw, truncated=sampled[-1] not in template.stop_ids, usage=usage, ids=turn)

    def recall(self, history: Sequence[Message], tools: Sequence[Tool], reply: Reply) -> None:
        """Adopt a stored reply, so that a resumed episode goes on as it would have."""
        if reply.ids:
            self._pending_ids += [*reply.ids.read, *reply.ids.sampled]
            self._advance(history, reply.ids)

    def _shared_prompt_length(self, history: Sequence[Message], tools: Sequence[Tool], ids: list[int]) -> int:
        """Count the prompt's tokens before the user's message, which are the same for every task."""
        before = takewhile(lambda message: message.role != "user", history)
        other = self._model.template.opening([*before, Message(role="user", content="\N{SNOWMAN}")], tools)
        return len(os.path.commonprefix([ids[:-1], other]))  # noqa: RUF071

    def _advance(self, history: Sequence[Message], turn: TokenIds) -> None:
        self._message_count, self._last_id = len(history) + 1, turn.sampled[-1]
        self._token_count += len(turn.read) + len(turn.sampled)
        self._token_budget -= len(turn.sampled)
