"""`model.engine=vllm`: token ids go to a `vllm serve` subprocess, and the sampled ids come back.

It is another program because vLLM pins versions of torch and transformers that this package may not have.
Written from the source of vLLM 0.28 and 0.35.
"""

import asyncio
import gc
import json
import logging
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import time
import weakref
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import torch

from agentbench.clock import refund
from agentbench.errors import BadInput, Outage
from agentbench.models.engine.scheduler import NewSequence
from agentbench.models.sampling import Sampling

_BASE_MODEL = "base"
_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)  # what --max-lora-rank takes
_ENVIRONMENT = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
# vLLM must not join the training's own process group, nor ask for the key of a user's other server.
_NOT_INHERITED = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_", "VLLM_API_KEY")
# Ends the server's processes when the pipe closes, so also if this one is killed.
_KILL_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@"'


def find_command(command: str | None) -> str:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if found := shutil.which(command or "vllm", path=path):
        return found
    place = f"model.vllm_command={command}" if command else "model.engine=vllm"
    fix = 'pip install ".[vllm]" in the clone, or install vLLM elsewhere and set model.vllm_command=VENV/bin/vllm'
    raise BadInput(f"{place}: no such program is installed; {fix}")


@dataclass(frozen=True)
class VllmConfig:
    command: str
    name: str
    revision: str | None
    dtype: str
    device: str
    context: int
    memory: float | None  # --gpu-memory-utilization
    arguments: Sequence[str]

    def argv(self, socket: Path, rank: int | None) -> list[str]:
        options = {
            "--uds": socket,
            "--served-model-name": _BASE_MODEL,
            "--revision": self.revision,
            "--tokenizer-revision": self.revision,
            "--dtype": self.dtype,
            "--max-model-len": self.context,
            "--gpu-memory-utilization": self.memory,
            "--generation-config": "vllm",  # or the model's own defaults would change the sampling
            "--max-lora-rank": rank and next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank),
        }
        pairs = [str(word) for pair in options.items() if pair[1] is not None for word in pair]
        return [self.command, "serve", self.name, *pairs, *(["--enable-lora"] if rank else []), *self.arguments]

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        if self.device.startswith("cuda") and ("LOCAL_RANK" in os.environ or ":" in self.device):
            index = int(self.device.partition(":")[2] or os.environ["LOCAL_RANK"])
            visible = inherited.get("CUDA_VISIBLE_DEVICES", "").split(",")
            inherited["CUDA_VISIBLE_DEVICES"] = visible[index] if visible[0] and index < len(visible) else str(index)
        return _ENVIRONMENT | inherited


class VllmServer:
    """Starts at its first use, and serves one round of episodes after another until it is closed or dropped."""

    def __init__(self, config: VllmConfig, adapter: Path | None = None) -> None:
        self._config, self._adapter = config, adapter
        self._process: _VllmProcess | None = None
        self._rounds = 0

    @asynccontextmanager
    async def run_engine(self, module: Any, sampling: Sampling, stop_ids: frozenset[int]) -> AsyncIterator[NewSequence]:
        """Generate with the adapter that `module` has now, or with the stored one if there is no module."""
        self._rounds += 1
        with tempfile.TemporaryDirectory(prefix="agentbench-adapter-") as scratch:
            adapter = self._adapter
            if hasattr(module, "peft_config"):
                module.save_pretrained(scratch, selected_adapters=["default"], save_embedding_layers=False)
                adapter = Path(scratch)
            if self._process is None or self._process.exited:
                self._process = _VllmProcess(self._config, _lora_rank(adapter) if adapter else None)
            process = self._process
            # A new name each time, since vLLM's prefix cache knows an adapter by its name.
            name = f"adapter-{self._rounds}" if adapter else _BASE_MODEL
            settings = {
                "model": name,
                "temperature": sampling.temperature,
                "top_p": sampling.top_p or 1.0,
                "top_k": sampling.top_k or 0,
                "stop_token_ids": sorted(stop_ids),
                "return_token_ids": True,
            }
            batch = _SharedTime()
            async with process.session() as session:
                await process.wait_until_ready(session)
                if adapter:
                    request = {"lora_name": name, "lora_path": str(adapter.resolve())}
                    await process.post(session, "load_lora_adapter", request)

                async def generate(tokens: list[int], ids: Sequence[int], max_tokens: int, seed: int) -> list[int]:
                    request = settings | {"prompt": [*tokens, *ids], "max_tokens": max_tokens, "seed": seed}
                    with batch.joined():
                        sampled = _output_ids(await process.post(session, "completions", request))
                    tokens += [*ids, *sampled]
                    return sampled

                yield lambda: partial(generate, [])
                if adapter:
                    with suppress(Outage):  # the episodes have reported it
                        await process.post(session, "unload_lora_adapter", {"lora_name": name})

    def close(self) -> None:
        if self._process:
            self._process.stop()


class _SharedTime:
    """Shares each moment equally among the requests in flight, since vLLM does not say what each one cost."""

    def __init__(self) -> None:
        self._requests = 0
        self._share = 0.0  # what a request that had always been in flight would have been charged
        self._at = time.perf_counter()

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Count the block as a request, and refund to its episode all of its time but its share."""
        began, share = self._count(+1)
        try:
            yield
        finally:
            ended, later_share = self._count(-1)
            refund((ended - began) - (later_share - share))

    def _count(self, change: int) -> tuple[float, float]:
        now = time.perf_counter()
        self._share += (now - self._at) / max(1, self._requests)
        self._at, self._requests = now, self._requests + change
        return now, self._share


class _VllmProcess:
    def __init__(self, config: VllmConfig, rank: int | None) -> None:
        gc.collect()  # an earlier server or model may still hold the GPU
        torch.cuda.empty_cache()
        folder = Path(tempfile.mkdtemp(prefix="agentbench-vllm-"))  # only this user can reach the socket in it
        self._socket, self._log = folder / "socket", folder / "log"
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                ["sh", "-c", _KILL_WITH_PARENT, "sh", *config.argv(self._socket, rank)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=config.environment(),
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, self._child, folder)
        logging.getLogger("agentbench").info(f"Starting vLLM, which takes a while. Its log is {self._log}.")

    @property
    def exited(self) -> bool:
        return self._child.poll() is not None

    def session(self) -> aiohttp.ClientSession:
        connector = aiohttp.UnixConnector(str(self._socket), limit=0, force_close=True)
        return aiohttp.ClientSession("http://localhost", connector=connector, timeout=aiohttp.ClientTimeout())

    async def wait_until_ready(self, session: aiohttp.ClientSession) -> None:
        """Wait for the health check, with no time limit, since vLLM may be downloading the model."""
        while not self.exited:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with session.get("/health", timeout=aiohttp.ClientTimeout(5)) as response:
                    if response.status == 200:
                        return
            await asyncio.sleep(0.2)
        raise BadInput(f"model.engine=vllm: vLLM did not start; {self._diagnose()}")

    async def post(self, session: aiohttp.ClientSession, path: str, request: dict[str, Any]) -> str:
        try:
            async with session.post(f"/v1/{path}", json=request) as response:
                text = await response.text(errors="replace")
        except aiohttp.ClientError:
            raise Outage(f"vLLM has stopped; {self._diagnose()}") from None
        if response.status == 200:
            return text
        with suppress(ValueError, LookupError, TypeError):
            text = str(json.loads(text)["error"]["message"])
        if response.status >= 500 and path != "load_lora_adapter":
            raise Outage(f"vLLM failed ({text[:300]}); {self._diagnose()}")
        raise BadInput(
            f"model.engine=vllm: vLLM refused /v1/{path} ({text[:300]}); set model.engine=null to do without"
        )

    def _diagnose(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines()[-400:]
        for symptom, fix in (
            ("less than desired GPU memory", "lower model.vllm_memory"),
            ("available KV cache memory", "lower model.context, or raise model.vllm_memory"),
            ("No available memory for the cache", "raise model.vllm_memory"),
            ("out of memory", "lower model.vllm_memory or concurrency"),
        ):
            if evidence := next((line for line in lines if symptom in line), None):
                return f"it is out of memory, so {fix}: {evidence[-300:]}"
        errors = [line for line in lines if "Error: " in line or "error: " in line]
        return "its log says: " + " ".join(line[-300:] for line in errors[:1] + errors[1:][-1:] or lines[-2:])


def _stop(child: "subprocess.Popen[bytes]", folder: Path) -> None:
    with suppress(subprocess.TimeoutExpired):
        child.communicate(timeout=30)  # closes the pipe
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    shutil.rmtree(folder, ignore_errors=True)


def _lora_rank(adapter: Path) -> int:
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    return max([config.get("r", 1), *(config.get("rank_pattern") or {}).values()])


def _output_ids(text: str) -> list[int]:
    with suppress(ValueError, LookupError, TypeError):
        choice = json.loads(text)["choices"][0]
        if choice["finish_reason"] in ("stop", "length") and choice["token_ids"]:
            return choice["token_ids"]
    raise Outage(f"vLLM gave no finished reply with token ids: {text[:300]}")
