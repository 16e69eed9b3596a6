"""The command line. It imports late, so that Ctrl-C is answered from the first moment."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from agentbench.interrupts import INTERRUPTED, handling_interrupts, reraise_interrupt

_PIPE_CLOSED = 141  # as a shell reports that signal


def main(argv: list[str] | None = None) -> int:
    try:
        with handling_interrupts(whole_process=argv is None):
            return _dispatch(*(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED


def _dispatch(command: str = "--help", *arguments: str) -> int:
    from agentbench.errors import BadInput, suggest
    from agentbench.scripts.cli.console import EXPECTED_ERRORS, report_error, set_up_output
    from agentbench.scripts.cli.usage import COMMANDS, command_help, overview

    if command in ("-h", "--help", "help"):
        print(overview())
        return 0
    if command == "--version":
        print(import_module("importlib.metadata").version("agentbench-loop"))
        return 0
    if command in COMMANDS and {"-h", "--help"} & set(arguments):
        print(command_help(command))
        return 0
    set_up_output()
    try:
        if command not in COMMANDS:
            raise BadInput(f'"{command}" is not a command; {suggest(command, COMMANDS)}')
        return _launch(command, arguments)
    except BrokenPipeError:
        raise
    except EXPECTED_ERRORS as error:
        reraise_interrupt(error)
        return report_error(error)


def _launch(command: str, arguments: Sequence[str]) -> int:
    from agentbench.scripts.cli.composition import compose_grid
    from agentbench.scripts.cli.invocation import run_command
    from agentbench.scripts.cli.overrides import read_line
    from agentbench.scripts.sweeps.launchers import launcher_for

    line = read_line(arguments)
    with compose_grid(command, line) as grid:
        if line.cfg:
            print("---\n".join(cell.to_yaml(line.cfg) for cell in grid.cells), end="")
            return 0
        cells = [(cell.settings(command), cell.swept) for cell in grid.cells]
        launcher = launcher_for(grid)
    if not (grid.is_sweep or launcher or "shards" in cells[0][0]):
        return run_command(command, cells[0][0])

    from agentbench.scripts.sweeps.cells import make_cells
    from agentbench.scripts.sweeps.sweep import Sweep

    return Sweep(*make_cells(command, cells, grid.is_sweep), launcher).run()
