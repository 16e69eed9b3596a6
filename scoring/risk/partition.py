"""Splits labelled tasks three ways: to fit the score, to calibrate the threshold, and to report on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.scoring.risk.logs import Episode

MIN_FITTING = 6
MAX_FITTING = 1000  # past this, another task does more for the threshold than for the score
_MAX_FITTING_RUNS = 5000  # which bounds memory
_MIN_AFTER_HASHED_TEST = 100  # tasks that must be left before any are set aside by a hash
MAX_HASHED_TEST = 500  # enough for metrics within a few points

_Unit = list[Episode]


@dataclass(frozen=True)
class Partition:
    fitting: list[Episode]
    calibration: list[Episode]
    test: list[Episode]


def partition(labelled: Sequence[Episode], loss: str, needed: int, noun: str) -> Partition:
    """Split the episodes, keeping each unit (a task or a group) whole. Calibration gets `needed` units or more.

    Which units calibrate depends on ids and on the fitting units' labels, never on their own labels. So the calibration
    units stay exchangeable with new ones, as the guarantees assume.
    """
    by_name: defaultdict[str, _Unit] = defaultdict(list)
    for episode in labelled:
        by_name[episode.unit].append(episode)
    units = [by_name[name] for name in sorted(by_name, key=lambda name: digest(["gate", name]))]

    if len(units) < (minimum := needed + MIN_FITTING):
        raise BadInput(
            f"too few labelled {noun}s: this alpha needs {minimum} ({needed} to calibrate and {MIN_FITTING} to fit "
            f"the score), and there are {len(units)}; raise alpha, or add {noun}s with "
            "`agentbench run split=calibration` or `agentbench import`"
        )

    hashed = any(episode.hashed for episode in labelled)
    test = [unit for unit in units if all(e.split == "test" for e in unit)][: MAX_HASHED_TEST if hashed else None]
    if len(units) - len(test) < (max(_MIN_AFTER_HASHED_TEST, 4 * needed) if hashed else minimum):
        test = []
    pool, fitting = _without(units, test), list[_Unit]()

    # A suite's calibration tasks are drawn as its test tasks are, and its train tasks need not be.
    chosen = [unit for unit in pool if all(e.split == "calibration" and not e.hashed for e in unit)]
    if len(chosen) >= needed:
        pool, fitting = chosen, _without(pool, chosen)

    half = min((len(pool) + len(fitting)) // 2, MAX_FITTING)
    taken = max(0, min(max(half, MIN_FITTING) - len(fitting), len(pool) - needed))
    classes = {episode.labels[loss] for unit in fitting + pool[:taken] for episode in unit}
    while len(classes) < 2 and taken < len(pool) - needed:
        classes |= {episode.labels[loss] for episode in pool[taken]}
        taken += 1
    if len(classes) < 2:
        raise BadInput(
            f"the {noun}s that can be spared for fitting hold one class only ({loss} is always "
            f"{str(classes.pop()).lower()}), so no score can be learned; label more {noun}s"
        )
    drawn = sorted(_in_order(fitting + pool[:taken]), key=lambda episode: digest(episode.id))[:_MAX_FITTING_RUNS]
    return Partition(_in_order([drawn]), _in_order(pool[taken:]), _in_order(test))


def _without(units: list[_Unit], taken: list[_Unit]) -> list[_Unit]:
    names = {unit[0].unit for unit in taken}
    return [unit for unit in units if unit[0].unit not in names]


def _in_order(units: list[_Unit]) -> list[Episode]:
    return sorted((episode for unit in units for episode in unit), key=lambda episode: episode.number)
