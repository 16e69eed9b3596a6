"""Cached virtual environments: one for what all revisions share, and one on top of it for each revision."""

import logging
import os
import shlex
import shutil
import sys
import tarfile
import venv
from collections.abc import Callable
from importlib.metadata import distributions, version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from agentbench.errors import BadInput
from agentbench.libraries.cache import cached_folder
from agentbench.libraries.programs import run_program

_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
Layers = tuple[Path, ...]  # stacked virtual environments: the first is active, and sees the packages of the others
log = logging.getLogger("agentbench")


def add_layer(
    layers: Layers,
    label: str,
    command: str,
    variables: dict[str, str],
    prepare: Callable[[Path], None] | None = None,
    path_variable: str | None = None,
) -> Layers:
    """Stack a new environment on top, and run `command` in it, from a scratch folder that `prepare` may fill."""

    def build(layer: Path) -> None:
        log.info(f"Installing {label}, once, into {layer}")
        _create_venv(layer, layers)
        path = f"{layer / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        env = variables | {"VIRTUAL_ENV": str(layer), "PATH": path}
        if path_variable:
            env[path_variable] = str(layer)
        with TemporaryDirectory(prefix="agentbench-") as scratch:
            if prepare:
                prepare(Path(scratch))
            run_program(["sh", "-ec", command], f"{label} did not install", Path(scratch), env)
        for package in distributions(path=[str(layer / _PACKAGES)]):
            if '"editable": true' in (package.read_text("direct_url.json") or ""):
                raise BadInput(f"{label}: {package.name} is editable, and its source is not kept; remove -e")

    key = [[layer.name for layer in layers], command, variables]
    return cached_folder("environment", key, build), *layers


def bare_python() -> Layers:
    """Return a base layer with only pip. Copying ours is 20 times faster than ensurepip, which Debian leaves out."""

    def build(layer: Path) -> None:
        shutil.copytree(str(files("pip")), layer / _PACKAGES / "pip")

    return (cached_folder("pip", [version("pip"), sys.base_prefix, sys.version], build),)


def download_sdist(name: str, release: str) -> Path:
    """Return the folder of a release's unpacked source distribution."""
    failure = f"revision={release}: the source of this release of {name} cannot be downloaded"

    def build(folder: Path) -> None:
        with TemporaryDirectory(prefix="agentbench-") as scratch:
            download = ["download", "--quiet", "--no-deps", f"--no-binary={name}", f"{name}=={release}"]
            run_program([sys.executable, "-m", "pip", *download], failure, Path(scratch))
            try:
                with tarfile.open(next(Path(scratch).iterdir())) as archive:
                    archive.extractall(Path(scratch) / "unpacked", filter="data")
                (top,) = (Path(scratch) / "unpacked").iterdir()
            except (tarfile.TarError, ValueError) as error:
                raise BadInput(f"{failure}: {error}; use a git ref of its repository") from None
            shutil.copytree(top, folder, symlinks=True, dirs_exist_ok=True)

    return cached_folder("source", [name, release], build)


def _create_venv(layer: Path, below: Layers) -> None:
    venv.create(layer, symlinks=True)
    lines = [f"import site; site.addsitedir({str(lower / _PACKAGES)!a})\n" for lower in below]
    (layer / _PACKAGES / "agentbench-layers.pth").write_text("".join(lines))
    for name in ("pip", "pip3"):
        (layer / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(layer / "bin/python"))} -m pip "$@"\n')
        (layer / "bin" / name).chmod(0o755)
