"""Labels from a sheet: CSV as spreadsheets save it, or JSON Lines."""

import logging
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.inputs.sheets import Row, read_sheet
from agentbench.traces.fields import parse_label

_IDS = ("id", "episode_id", "run_id", "trajectory_id", "trace_id", "session_id")
_NOT_LABELS = (*_IDS, "task_id", "group", "repeat", "trial", "model")


def read_labels(path: str | Path) -> dict[str, dict[str, bool]]:
    """Return each id's labels, by column. An empty cell is no label, and a column of other text is ignored."""
    path = Path(path).expanduser()
    header, rows, _ = read_sheet(path, _IDS)
    id_column = next(name for name in _IDS if name in header)
    columns = [name for name in header if name not in _NOT_LABELS and _holds_labels(name, rows)]
    if not columns:
        fix = "add one named success, of true and false"
        raise BadInput(f"{path}: no column of labels among {', '.join(header)}; {fix}")
    if ignored := [name for name in header if name not in (*columns, *_NOT_LABELS)]:
        logging.getLogger("agentbench").warning("%s: ignored, as not true or false: %s", path, ", ".join(ignored))
    labels: dict[str, dict[str, bool]] = {}
    for line, cells in rows:
        try:
            row = [(name, label) for name in columns if (label := parse_label(cells.get(name), name)) is not None]
        except ValueError as error:
            raise BadInput(f"{path}:{line}: {error}") from None
        if row and id_column not in cells:
            raise BadInput(f"{path}:{line}: this row has a label and no id; fill the id in, or delete the row")
        for name, label in row:
            if labels.setdefault(str(cells[id_column]), {}).setdefault(name, label) != label:
                raise BadInput(f'{path}:{line}: "{cells[id_column]}" has {name} both true and false; keep one')
    if not labels:
        raise BadInput(f"{path}: no row has a label; write true or false beside an id, or leave labels= out")
    return labels


def _holds_labels(name: str, rows: list[Row]) -> bool:
    """Require half of a column's values to be labels, so that one typo is reported and a column of notes is not."""
    valid = invalid = 0
    for _, cells in rows:
        try:
            valid += parse_label(cells.get(name), name) is not None
        except ValueError:
            invalid += 1
    return name == "success" or valid >= max(invalid, 1)
