"""Time from nothing to the first answer of Python in a fresh sandbox, against a bare `python -c pass`.

python benchmarks/sandbox_start.py [ROUNDS]

Both use an empty virtual environment: start-up hooks of installed packages would slow both, and flatter the ratio.
"""

import asyncio
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from agentbench.sandboxes.bubblewrap import Bubblewrap
from agentbench.sandboxes.grants import Grants


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def time_bare(environment: Path) -> tuple[float, float]:
    start, cpu = time.perf_counter(), cpu_seconds()
    subprocess.run([environment / "bin/python3", "-c", "pass"], check=True)
    return time.perf_counter() - start, cpu_seconds() - cpu


async def time_sandboxed(environment: Path) -> tuple[float, float]:
    start, cpu = time.perf_counter(), cpu_seconds()
    async with Bubblewrap().open(Grants(read=[environment], path=[f"{environment}/bin"])) as box:
        result = await box.run([box.python, "-c", "import sys; print(sys.prefix)"])
        answered = time.perf_counter() - start
    assert result.stdout == f"{environment}\n", result
    return answered, cpu_seconds() - cpu


async def main(rounds: str = "100") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(environment := Path(scratch, "empty"), symlinks=True)
        times = [
            (time_bare(environment), await time_sandboxed(environment)) for _ in range(int(rounds))
        ]  # in turn, to share load
    for column, name in enumerate(("time to the answer", "CPU time, with closing")):
        pairs = [(1000 * outside[column], 1000 * inside[column]) for outside, inside in times]
        outside, inside = map(statistics.median, zip(*pairs, strict=True))
        low, ratio, high = statistics.quantiles(b / a for a, b in pairs)
        print(f"{name}: bare {outside:.0f} ms, box {inside:.0f} ms, {ratio:.2f}x (quartiles {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
