"""Hands jobs to the launcher that `hydra/launcher` names."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf, flag_override

from agentbench.errors import BadInput
from agentbench.interrupts import reraise_interrupt
from agentbench.scripts.cli.invocation import convert
from agentbench.scripts.cli.overrides import quoted_verbatim
from agentbench.scripts.sweeps.jobs import Job, Launcher, exit_with_process, watch
from agentbench.secrets import refuse_secrets

if TYPE_CHECKING:
    from agentbench.scripts.cli.composition import Grid

_MAX_TIMEOUTS = 20  # how often a Slurm job goes on after its time limit; Hydra's own default is never
_INTERRUPTED = "stopped"
_GRACE = 3600  # seconds; longer than clusters let a job go on after they have told it to stop


def launcher_for(grid: "Grid") -> Launcher | None:
    """Return the configured launcher, or None if cells run in this process, one after another."""
    hydra = grid.cells[0].config.hydra
    if hydra.job.env_copy:
        raise BadInput("hydra.job.env_copy would write values into the jobs' files; they inherit your variables anyway")
    settings = OmegaConf.to_container(hydra.launcher, resolve=True)
    export = "export it instead: jobs inherit your variables, and the Hub's get those named in hydra.launcher.secrets"
    refuse_secrets({"launcher": settings, "job": {"env_set": dict(hydra.job.env_set)}}, export, "hydra.")
    if not hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise BadInput("hydra/sweeper: a sweep is a whole grid, checked before it starts; leave this out")
    target = hydra.launcher._target_
    if target.endswith(".BasicLauncher"):
        os.environ.update(hydra.job.env_set)
        return None
    if not target.startswith("hydra_plugins."):
        launcher: Launcher = convert("hydra.launcher", settings, Launcher)
        return launcher
    plugin = PluginLauncher(grid)
    if not target.endswith(".SlurmLauncher"):
        return plugin

    from agentbench.scripts.sweeps.slurm import SlurmLauncher

    with flag_override(hydra, ["readonly", "struct"], False):
        if not any("max_num_timeout" in override for override in hydra.overrides.hydra):
            hydra.launcher.max_num_timeout = hydra.launcher.max_num_timeout or _MAX_TIMEOUTS
        hydra.launcher.additional_parameters.setdefault("requeue", True)  # not every cluster's default
    return SlurmLauncher(plugin.submit, hydra.launcher.name, settings)


class PluginLauncher:
    """One of Hydra's launcher plugins, such as joblib's."""

    keeps_logs = False

    def __init__(self, grid: "Grid") -> None:
        self._grid = grid
        launcher = grid.cells[0].config.hydra.launcher
        self._parent = os.getpid() if launcher._target_.endswith((".JoblibLauncher", ".LocalLauncher")) else None
        if launcher.get("n_jobs") == 0:
            raise BadInput("hydra.launcher.n_jobs=0: give how many cells run at once, or -1 for one a core")
        if max(launcher.get("nodes", 1), launcher.get("tasks_per_node", 1)) > 1:
            raise BadInput("hydra.launcher: a cell is one task on one node; use shards=N to spread a run over more")

    def rejoin(self, folder: Path) -> None:
        """Do nothing: a plugin's jobs end with the command."""

    def launch(self, folder: Path, jobs: Sequence[Job], on_end: Callable[[Job], None]) -> None:
        stop_reason: str | None = None

        def unless_interrupted(job: Job) -> None:
            if stop_reason != _INTERRUPTED:
                on_end(job)

        with ThreadPoolExecutor(1) as thread:  # the plugin stays on the main thread, where Ctrl-C stops its workers
            try:
                watching = thread.submit(watch, jobs, unless_interrupted, lambda: stop_reason)
                self.submit(folder, jobs)
                stop_reason = "it did not run"
            except Exception as error:
                reraise_interrupt(error)
                stop_reason = f"its launcher failed: {type(error).__name__}: {error}"
            finally:
                stop_reason = stop_reason or _INTERRUPTED
            watching.result()

    def submit(self, folder: Path, jobs: Sequence[Job], **changes: Any) -> None:
        """Block until the plugin returns. It gets only the jobs' numbers, since their settings are in their files."""
        config = self._grid.cells[0].config
        quiet = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]
        places = [f"hydra.sweep.dir={quoted_verbatim(str(folder))}", "hydra.sweep.subdir=''", "hydra.job.chdir=false"]
        overrides = [*config.hydra.overrides.hydra, *config.hydra.overrides.task, *quiet, *places]
        master = self._grid.loader.load_configuration(config.hydra.job.config_name, overrides, RunMode.RUN)
        master.hydra.launcher = OmegaConf.merge(config.hydra.launcher, changes)
        if master.hydra.launcher.get("n_jobs") == -1:
            from joblib import cpu_count

            master.hydra.launcher.n_jobs = min(len(jobs), cpu_count())  # joblib shares out the cores by this number
        HydraConfig.instance().set_config(master)
        context = HydraContext(config_loader=self._grid.loader, callbacks=Callbacks(master))
        plugin = Plugins.instance().instantiate_launcher(context, partial(_run_job, list(jobs), self._parent), master)
        for returned in plugin.launch([list(config.hydra.overrides.task)] * len(jobs), initial_job_idx=0):
            _ = returned.return_value  # raises what the worker raised


def _run_job(jobs: list[Job], parent: int | None, _config: Any) -> None:
    """Run a job from inside the plugin's worker process."""
    job = jobs[HydraConfig.get().job.num]
    if parent and parent != os.getpid():
        exit_with_process(parent)
    code = job.execute(parent)
    if "SLURM_JOB_ID" in os.environ and "SUBMITIT_FOLDER" in os.environ and -code in (signal.SIGTERM, signal.SIGUSR2):
        time.sleep(_GRACE)  # pre-empted, out of time or cancelled: to return would mark the job as complete
    job.end_with_code(code)
