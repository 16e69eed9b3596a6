"""From a command line to the settings of each cell, through Hydra."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import initialize_config_module
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from agentbench.errors import BadInput, suggest
from agentbench.scripts.cli.invocation import NEEDS_SWEEP, require_keys
from agentbench.scripts.cli.overrides import CommandLine, protect, protect_all, quoted, with_literal_references
from agentbench.scripts.cli.user_presets import searched
from agentbench.secrets import KEY_FIX, redact, refuse_secrets

_FRAME = re.compile(r"[+~]*(hydra[./]|experiment=)")  # the overrides that say what is swept, and where it runs


@dataclass(frozen=True)
class Composed:
    """One cell, as Hydra sees it."""

    config: DictConfig  # with Hydra's own node
    swept: dict[str, str]  # the keys that vary, and their values here

    def settings(self, command: str) -> dict[str, Any]:
        HydraConfig.instance().set_config(self.config)
        own = OmegaConf.masked_copy(self.config, [str(key) for key in self.config if key != "hydra"])
        require_keys(command, OmegaConf.missing_keys(own))
        settings: Any = OmegaConf.to_container(own, resolve=True)
        refuse_secrets(settings, KEY_FIX)
        settings.pop("experiment", None)  # a preset's own keys, which its other values refer to
        return dict(settings)

    def shown(self, part: str) -> str:
        """For `--cfg`."""
        keys = [str(key) for key in self.config if part == "all" or (key == "hydra") == (part == "hydra")]
        return redact(OmegaConf.to_yaml(OmegaConf.masked_copy(self.config, keys)))


@dataclass(frozen=True)
class Grid:
    cells: list[Composed]
    is_sweep: bool
    loader: ConfigLoader


@contextmanager
def composing(command: str, line: CommandLine) -> Iterator[Grid]:
    """Every cell of the command line. Within the block, what Hydra refuses is told as bad input."""
    with initialize_config_module("agentbench.conf", job_name=command, version_base="1.3"):
        composer = _Composer(command, line)
        try:
            yield composer.grid()
        except (HydraException, OmegaConfBaseException) as error:
            raise BadInput(composer.explain(error)) from None


class _Composer:
    def __init__(self, command: str, line: CommandLine) -> None:
        self._command, self._line = command, line
        self._loader = GlobalHydra.instance().config_loader()
        self._parser = OverridesParser.create(self._loader)
        self._search = []
        if line.config_dir is not None:
            if not (folder := Path(line.config_dir).expanduser()).is_dir():
                raise BadInput(f"--config-dir {line.config_dir}: no such folder; give the one that holds your presets")
            self._search = [f"hydra.searchpath=[{quoted(searched(folder))}]"]

    def grid(self) -> Grid:
        typed = self._line.overrides
        frame = [protect(each, False) for each in typed if _FRAME.match(each) and not self._sweeps_experiments(each)]
        preset: list[str] = []
        is_sweep = self._line.sweep
        if frame:  # composing is a good part of a short command's time
            hydra = self._load(frame, RunMode.MULTIRUN).hydra
            preset = _preset_axes(hydra)
            is_sweep = is_sweep or bool(preset) or hydra.mode == RunMode.MULTIRUN
        own = [each for each in typed if not _FRAME.match(each) or self._sweeps_experiments(each)]
        own = [with_literal_references(each, self._is_known) for each in own]
        given = {_key(each) for each in own}
        overrides = protect_all([each for each in preset if _key(each) not in given] + own, is_sweep)
        if not is_sweep:
            return Grid([Composed(self._load(frame + overrides), {})], False, self._loader)

        last = {_key(each): each for each in overrides}  # as in Hydra, the last of a key counts
        axes = {key: self._values(each) for key, each in last.items()}
        varying = [key for key, each in last.items() if self._is_axis(each)]
        cells = []
        for number, chosen in enumerate(itertools.product(*axes.values())):
            config = self._load([*frame, *chosen])
            if _preset_axes(config.hydra) != preset:
                raise BadInput("experiment: a preset that sweeps cannot itself be swept over; run one at a time")
            config.hydra.job.num, config.hydra.job.id = number, str(number)
            by_key = dict(zip(axes, chosen, strict=True))
            cells.append(Composed(config, {key: self._spelled(by_key[key], config) for key in varying}))
        return Grid(cells, True, self._loader)

    def _load(self, overrides: list[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        return self._loader.load_configuration(self._command, [*self._search, *overrides], mode)

    def _is_known(self, name: str) -> bool:
        return OmegaConf.has_resolver(name) or name in ("experiment", "hydra", *self._keys_beside(""))

    def _sweeps_experiments(self, override: str) -> bool:
        return self._line.sweep and _key(override) == "experiment" and "," in override

    def _is_axis(self, override: str) -> bool:
        return self._parser.parse_override(override).is_sweep_override()

    def _values(self, override: str) -> list[str]:
        """An override for each distinct value of this one."""
        if not self._is_axis(override):
            return [override]
        parsed = self._parser.parse_override(override)
        values = dict.fromkeys(f"{parsed.get_key_element()}={value}" for value in parsed.sweep_iterator(_written))
        if not values:
            raise BadInput(f"{override}: this gives no value, so there is nothing to run")
        return list(values)

    def _spelled(self, override: str, config: DictConfig) -> str:
        text = str(self._parser.parse_override(override).value())
        if "${" not in text:
            return text
        require_keys(self._command, {f"experiment.{k}" for k, v in _unresolved(config, "experiment") if v == "???"})
        return str(OmegaConf.select(config, _key(override)))

    def explain(self, error: Exception) -> str:
        text = str(error)
        if path := getattr(error, "missing_cfg_file", None):
            return self._no_preset(path, getattr(error, "options", None) or [])
        if group_needed := re.match(r"You must specify '(?:model@)?(\w+)'", text):
            presets = ", ".join(text.partition("Available options:")[2].split())
            return f"{self._command} needs {group_needed[1]}=…; choose from: {presets}"
        if unknown := re.match(r"Could not override '([^']+)'", text):
            return f'unknown key "{unknown[1]}"; {suggest(unknown[1], self._keys_beside(unknown[1]))}'
        if "${" in text or "nterpolation" in text:
            place = getattr(error, "full_key", None) or "a value"
            fix = "${key} stands for another setting, so write \\${ for the text itself"
            return f"{place}: {text.splitlines()[0]}; {fix}"
        lines = text.strip().splitlines()[:3] + str(error.__cause__ or "").splitlines()[:1]
        return "\n".join(dict.fromkeys(lines))

    def _no_preset(self, path: str, options: list[str]) -> str:
        group, _, name = path.rpartition("/") if path.startswith("hydra/") else path.partition("/")
        roles = (re.fullmatch(rf"\+?model@(.+?)={re.escape(name)}", each) for each in self._line.overrides)
        key = next((role[1] for role in roles if role), group)
        if name in ("submitit_slurm", "submitit_local"):
            return f"{key}={name} needs a package: pip install hydra-submitit-launcher"
        if "," in name and not path.startswith("hydra/"):
            advice = "; give each further student as students.NAME=PRESET" if key == "student" else NEEDS_SWEEP
            return f"{key}={name}: no such preset{advice}"
        other = f" Any other model is {key}=hf {key}.name={name}" if group == "model" else ""
        return f"{key}={name}: no such preset; {suggest(name, options)}{'.' * bool(other)}{other}".replace("?.", "?")

    def _keys_beside(self, unknown: str) -> list[str]:
        """The keys that were meant, given the presets that were chosen."""
        groups = {*self._loader.list_groups(""), "hydra/launcher"}
        chosen = [each.split(",")[0] for each in self._line.overrides if _key(each).partition("@")[0] in groups]
        node: Any = {}
        for attempt in (chosen, ["model=hf"], []):
            try:
                node = OmegaConf.to_container(self._load(attempt, RunMode.MULTIRUN))
                break
            except HydraException:
                continue
        prefix = ""
        for part in unknown.split(".")[:-1]:
            if isinstance(node.get(part), dict):
                node, prefix = node[part], f"{prefix}{part}."
        extra = ["shards", "experiment"] if self._command == "run" and not prefix else []
        return [prefix + key for key in (*node, *extra) if key not in ("_target_", "hydra")]


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _written(value: Any) -> str:
    """Hydra would write the text in choice('a; b') back with no quotes, and then fail to read it."""
    return quoted(value) if isinstance(value, str) else Transformer.str(value)


def _preset_axes(hydra: DictConfig) -> list[str]:
    """What an experiment preset sweeps over, as it would be typed."""
    return [f"{key}={value}" for key, value in _unresolved(hydra, "sweeper.params")]


def _unresolved(config: DictConfig, key: str) -> list[tuple[Any, Any]]:
    node = OmegaConf.select(config, key)
    return list(node.items_ex(resolve=False)) if isinstance(node, DictConfig) else []
