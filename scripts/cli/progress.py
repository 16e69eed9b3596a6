"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_SECONDS_A_LINE = 30


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Gives `advance(n=1)`."""
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False) as bar:
        task, shown = bar.add_task(description, total=total), time.monotonic()

        def advance(n: int = 1) -> None:
            nonlocal shown
            bar.advance(task, n)
            if not console.is_terminal and time.monotonic() - shown > _SECONDS_A_LINE:
                console.print(bar)
                shown = time.monotonic()

        yield advance
