"""The training curves of the adapters that runs were played with."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup

from agentbench.errors import BadInput
from agentbench.models.adapter import Adapter
from agentbench.scoring.metrics.definitions import model_settings
from agentbench.scoring.report.charts import Curve, training_charts
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import Section, heading


def training(sides: Sequence[ReportedRun], curve: Curve = ()) -> list[Section]:
    """`curve` takes the place of theirs."""
    curves = {"": curve} if curve else _curves(sides)
    body = Markup().join((heading(name) if name else "") + training_charts(each) for name, each in curves.items())
    return [Section("Training", body)] if body else []


def _curves(sides: Sequence[ReportedRun]) -> dict[str, Curve]:
    played: dict[str, list[str]] = {}
    for side in sides:
        if folder := model_settings(side.run).get("adapter"):
            played.setdefault(folder, []).append(side.label)
    found = {}
    for folder, labels in played.items():
        with suppress(BadInput):  # a report does not need the adapter, which may have been damaged since
            if curve := Adapter(Path(folder)).record.get("curve"):
                found[", ".join(labels)] = curve
    return found
