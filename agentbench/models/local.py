"""`model=hf`: a model from the Hub or a folder, run on this machine."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field, field_validator

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.formats.template import Template
from agentbench.models.adapter import Adapter
from agentbench.models.model import Model, Policies

if TYPE_CHECKING:
    from agentbench.models.loaded import LoadedModel
    from agentbench.models.vllm import VllmServer

_MAX_TOKENS = 1024
_DEFAULT_CONTEXT = 32768
_VLLM_MEMORY_IN_TRAINING = 0.45  # of a GPU's memory; each holds the weights once


class LocalModel(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    adapter: str | None = None
    revision: str | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    context: int | None = Field(default=None, ge=2)  # in tokens; the model's own by default
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    template_options: dict[str, Any] = Field(default_factory=dict)
    engine: Literal["vllm"] | None = None  # what generates; this package's own engine by default
    vllm_command: str | None = None
    vllm_memory: float | None = Field(default=None, gt=0, le=1)
    vllm_arguments: tuple[str, ...] | None = None

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        if not re.fullmatch(r"[a-z]+(:(0|[1-9][0-9]{0,1}))?", device) or device in ("gpu", "meta"):
            raise ValueError("give auto, cpu, mps, cuda or one such as cuda:1")
        return device

    @property
    def deterministic(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    @property
    def concurrency(self) -> int:
        return 64

    def identify(self) -> dict[str, Any]:
        folder = _locate("model.name", self.name, "config.json", self.revision)
        self.template()
        if self.engine:
            self._vllm_server(training=False)  # finds the program, and starts nothing
        if Path(self.name).is_dir():
            revision = digest({file.name: _file_tail(file) for file in folder.glob("*.safetensors")})
        else:
            revision = folder.name  # the Hub's cache names a snapshot for its commit
        if not (adapter := self._adapter()):
            return {"revision": revision}
        if adapter.base and _base_name(adapter.base) != _base_name(self.name):
            problem = f"it was trained on {adapter.base}, not {self.name}"
            raise BadInput(f"model.adapter={self.adapter}: {problem}; set model.name={adapter.base}")
        return {"revision": revision, "adapter": adapter.digest}

    def hardware(self) -> dict[str, Any]:
        from agentbench.models.hardware import describe_device

        return describe_device(self.device)

    def seen(self) -> frozenset[str]:
        adapter = self._adapter()
        return frozenset(adapter.record.get("seen", ()) if adapter else ())

    def template(self) -> Template:
        """Return the model's chat template. Loads no weights."""
        from transformers import AutoTokenizer, GenerationConfig

        config = self._config()
        try:
            eos = GenerationConfig.from_pretrained(self.name, revision=self.revision).eos_token_id
        except OSError:  # the file is optional
            eos = getattr(config, "eos_token_id", None)
        end_ids = [eos] if isinstance(eos, int) else eos or ()
        try:
            tokenizer = AutoTokenizer.from_pretrained(self.name, revision=self.revision, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise BadInput(f"model.name={self.name}: its tokenizer does not load: {error}") from None
        return Template(tokenizer, self.format, self.template_options, end_ids)

    def load(self, trainable: bool = False) -> "LoadedModel":
        """Load the weights. An adapter is merged into them where that is faster, unless it is to be trained further."""
        from agentbench.models.loaded import LoadedModel, empty_module, load_module

        template = self.template()
        settings = (template.tokenizer, template, self.context_length(), self.max_tokens or _MAX_TOKENS)
        server = self._vllm_server(trainable) if self.engine else None
        adapter = self._adapter()
        if server and not trainable:
            if adapter:  # vLLM ignores the weights that it has no layer for
                adapter.attach(empty_module(self._config()), self.name)
            return LoadedModel(None, *settings, server=server)
        module = load_module(self.name, self.revision, self.device, self.dtype)
        if adapter:
            from agentbench.models.engine.linear import pack

            module = adapter.attach(module, self.name, trainable)
            # In 16 bits, small updates would be rounded away. Merged weights could not be packed.
            if not trainable and module.dtype.itemsize >= 4 and not pack(module):
                module = module.merge_and_unload()
        return LoadedModel(module, *settings, server=server, mixed_precision=self._suits_mixed_precision())

    def _suits_mixed_precision(self) -> bool:
        """Only weights that are stored in bfloat16 lose nothing by it."""
        import torch

        from agentbench.models.hardware import cpu_has_bfloat16

        return self.dtype == "auto" and self._config().dtype == torch.bfloat16 and cpu_has_bfloat16()

    def context_length(self) -> int:
        return self.context or getattr(self._config(), "max_position_embeddings", _DEFAULT_CONTEXT)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Policies]:
        from agentbench.models.sampling import Sampling

        loaded = self.load()
        try:
            async with loaded.policies(Sampling(self.temperature, self.top_p, self.top_k)) as policies:
                yield policies
        finally:
            if loaded.server:
                loaded.server.close()

    def _vllm_server(self, training: bool) -> "VllmServer":
        from agentbench.models.hardware import choose_device
        from agentbench.models.vllm import VllmConfig, VllmServer, find_command

        config = VllmConfig(
            command=find_command(self.vllm_command),
            name=self.name,
            revision=self.revision,
            dtype=self.dtype,
            device=choose_device(self.device),
            context=self.context_length(),
            memory=self.vllm_memory or (_VLLM_MEMORY_IN_TRAINING if training else None),
            arguments=self.vllm_arguments or (),
        )
        adapter = self._adapter()
        return VllmServer(config, adapter.folder if adapter else None)

    def _adapter(self) -> Adapter | None:
        return Adapter(_locate("model.adapter", self.adapter, "adapter_config.json")) if self.adapter else None

    def _config(self) -> Any:
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

        _locate("model.name", self.name, "config.json", self.revision)
        try:
            config = AutoConfig.from_pretrained(self.name, revision=self.revision, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise BadInput(f"model.name={self.name}: transformers cannot read its config: {error}") from None
        if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
            raise BadInput(f"model.name={self.name}: a {config.model_type} model cannot chat; choose an instruct model")
        return config.get_text_config()


def _locate(key: str, name: str, file: str, revision: str | None = None) -> Path:
    """Return the folder that holds a model's or an adapter's `file`, which for a model may come from the Hub."""
    path = Path(name)
    if (path / file).is_file():
        return path
    if path.exists():
        inside = [str(match.parent) for match in path.glob(f"*/{file}")]
        fix = f"did you mean {inside[0]}?" if inside else "give the folder that it was saved to"
        raise BadInput(f"{key}={name}: there is no {file} here; {fix}")
    if key == "model.adapter":  # never looked up on the Hub: a mistyped path must not leave the machine
        raise BadInput(f"{key}={name}: no such folder; give the `out` of `agentbench train`, or download the adapter")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision)).parent
    except (OSError, ValueError) as error:
        fix = "check the spelling and the network; a gated model needs `hf auth login`"
        problem = f"not a folder, and not available from the Hugging Face Hub ({type(error).__name__})"
        raise BadInput(f"{key}={name}: {problem}; {fix}") from None


def _file_tail(file: Path) -> str:
    """Return the end of a weights file: enough to tell checkpoints apart, without reading gigabytes."""
    with file.open("rb") as weights:
        weights.seek(max(0, file.stat().st_size - 2**20))
        return weights.read().hex()


def _base_name(name: str) -> str:
    """Return a model's bare name, from a Hub id, a copy in a folder or a snapshot in the Hub's cache."""
    parts = Path(name).parts
    cached = next((part.split("--")[-1] for part in parts if part.startswith("models--")), None)
    return (cached or Path(name).resolve().name).lower()
