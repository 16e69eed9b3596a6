"""Choose the device, dtype and thread count for this machine, and report running out of memory."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from agentbench.errors import BadInput

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_LOAD_SECONDS = 0.5  # the least time to measure over: the system counts in hundredths
_SLIGHT_LOAD = 0.3  # of a core; up to this much is no reason to give the core up
_LARGE_MODEL = 10**9  # parameters; a smaller model is quick enough in 32 bits, and suffers more from rounding


def choose_device(device: str) -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return device


def describe_device(device: str) -> dict[str, Any]:
    """Describe a device, which need not be present, since a sweep asks on the machine that submits it."""
    device = choose_device(device)
    if device == "cpu":
        return {"device": device, "threads": _threads()}
    present = device.startswith("cuda") and (torch.device(device).index or 0) < torch.cuda.device_count()
    return {"device": torch.cuda.get_device_name(device) if present else device}


def prepare_device(device: str) -> None:
    """Check that the device is there, and tune this process's threads and allocator for it."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise BadInput(f"model.device={device}: {str(error).splitlines()[0][:200]}; choose auto or cpu") from None
    if _threads() != torch.get_num_threads():
        torch.set_num_threads(_threads())
    if device == "cpu":  # or glibc hands each pass's memory back, and the next pass faults it in again
        call_c_function("mallopt", _M_MMAP_THRESHOLD, 32 * 2**20)
        call_c_function("mallopt", _M_TRIM_THRESHOLD, -1)
        call_c_function("mallopt", _M_ARENA_MAX, 1)


def call_c_function(name: str, *arguments: int) -> None:
    """Call a function of glibc or GNU OpenMP, if this process has it."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def choose_dtype(device: str, parameters: int) -> str:
    """Choose a dtype from the machine alone, never from its load, so that a resumed run gets the same."""
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    native = torch.backends.mps.is_macos_or_newer(14, 0) if device.startswith("mps") else cpu_has_bfloat16()
    fits = 4 * parameters < 0.75 * min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])
    return "bfloat16" if (native and parameters >= _LARGE_MODEL) or not fits else "float32"


def cpu_has_bfloat16() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("amx_bf16", "avx512_bf16"))


def _threads() -> int:
    """Limit torch, which counts the host's cores, to those of the container or job, unless the user set a number."""
    if _user_set_threads():
        return torch.get_num_threads()
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # of `accelerate launch`
    return max(1, min(torch.get_num_threads(), usable_cores() // processes))


def _user_set_threads() -> bool:
    return bool(os.environ.get("OMP_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS"))


@contextmanager
def on_free_cores() -> Iterator[None]:
    """Run the block with no more threads than the cores that other processes have lately left free.

    Each of torch's operations waits for its slowest thread, so one that has to share a core holds up all the others.
    """
    threads = torch.get_num_threads()
    if threads == 1 or _user_set_threads() or (free := _load.free_cores()) >= threads:
        yield
        return
    torch.set_num_threads(free)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Load:
    """Measures how many of this process's cores are busy with other processes."""

    def __init__(self) -> None:
        self._since, self._others, self._busy_cores = time.monotonic(), self._others_seconds(), 0.0

    def free_cores(self) -> int:
        if (now := time.monotonic()) - self._since >= _LOAD_SECONDS:
            others = self._others_seconds()
            self._busy_cores = (others - self._others) / (now - self._since)
            self._since, self._others = now, others
        return max(1, int(len(_allowed_cores()) - self._busy_cores + _SLIGHT_LOAD))

    def _others_seconds(self) -> float:
        allowed = _allowed_cores()
        times = [each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in allowed]
        return sum(each.user + each.system + getattr(each, "nice", 0) for each in times) - time.process_time()


def _allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


_load = _Load()


def usable_cores() -> int:
    cores = len(_allowed_cores())
    for folder in _cgroup_folders("cpu"):
        cgroup_v1 = _read_words(folder / "cpu.cfs_quota_us") + _read_words(folder / "cpu.cfs_period_us")
        words = _read_words(folder / "cpu.max") or cgroup_v1
        if len(words) == 2 and words[0].isdigit():
            cores = min(cores, max(1, int(words[0]) // int(words[1])))
    return cores


def free_memory(device: torch.device) -> int:
    """Return the device's free memory in bytes."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _memory_limits())])


def require_memory(size: int, device: torch.device) -> None:
    """Raise MemoryError unless `size` bytes are free. Linux overcommits, and then kills the process silently."""
    if sys.platform == "linux" and device.type == "cpu":
        free = free_memory(device) + psutil.swap_memory().free
        if size > free:
            raise MemoryError(f"{size / 1e9:.1f} GB more are needed, and {free / 1e9:.1f} GB are free")


@contextmanager
def out_of_memory(activity: str, fix: str) -> Iterator[None]:
    """Turn any device's failure to allocate into `BadInput`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_oom = any(words in str(error) for words in ("out of memory", "allocate memory", "bad_alloc"))
        if not (is_oom or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        detail = f" ({error})" if isinstance(error, MemoryError) and str(error) else ""
        raise BadInput(f"out of memory while {activity}{detail}; {fix}") from None


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Yield each cgroup's memory limit and its use, leaving out the page cache, which can be reclaimed."""
    for folder in _cgroup_folders("memory"):
        limit = _read_words(folder / "memory.max") or _read_words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _read_words(folder / "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=False))
            yield int(limit[0]), int(stat.get("anon") or stat.get("total_rss") or 0)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield this process's control groups and their ancestors, in cgroup v2 or v1."""
    for line in _read_words(_MEMBERSHIP):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (group, *group.parents))


def _read_words(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text().split()
    return []
