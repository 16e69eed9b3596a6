"""Which run of one sweep goes with which of another, and the revisions that a sweep holds."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentbench.errors import BadInput, suggest
from agentbench.files import digest
from agentbench.scoring.metrics.definitions import library_of, model_settings
from agentbench.store import Run, differences

_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(?:[-.]?((?:a|b|rc|dev)\d*))?")
_FIRST = ("model", "tier", "agent", "revision")  # where several settings tell runs apart, these name them
_LONGEST_VALUE = 40


class Pair(NamedTuple):
    before: Run
    after: Run
    model: str
    variant: str  # the tier, and whatever else tells it from this model's other pairs


def pair_runs(before: Sequence[Run], after: Sequence[Run], alike: Sequence[str] = ()) -> tuple[list[Pair], list[Run]]:
    """The pairs, and the runs that are in none. Partners agree in `alike`, and in the settings that vary in a sweep."""
    keys = _telling_keys(before, after, alike)

    def identity(run: Run, **changed: str) -> tuple[str, ...]:
        return tuple((_settings(run) | changed).get(key, "") for key in keys)

    partners = {identity(run): run for run in reversed(before)}
    pairs: dict[tuple[str, ...], Pair] = {}
    for run in after:
        partner = partners.get(identity(run))
        if partner is None and _settings(run)["tier"] == "skill":  # the change brings the first Skill
            partner = partners.get(identity(run, tier="bare"))
        if partner is not None:
            pairs.setdefault(identity(run), _named(partner, run, keys))
    used = {run.path for pair in pairs.values() for run in (pair.before, pair.after)}
    return [pairs[key] for key in sorted(pairs)], [run for run in (*before, *after) if run.path not in used]


def axes_of(runs: Sequence[Run]) -> dict[str, list[str]]:
    """The fewest settings that tell these runs apart, each with a short name for every run's value."""
    settings = [_settings(run) for run in runs]
    found = {}
    for key in _telling_keys(runs, (), ()):
        values = [each.get(key, "") for each in settings]
        names = [_name(run, key, value) for run, value in zip(runs, values, strict=True)]
        alike = len(set(names)) == len(set(values)) == len(set(zip(names, values, strict=True)))
        found[key] = names if alike else [value or "none" for value in values]
    return found


def _name(run: Run, key: str, value: str) -> str:
    """A preset is stored as its content, and only the folder of its cell tells what the user called it."""
    if key in ("model", "model.adapter"):
        return value.rstrip("/").rpartition("/")[2] or "none"
    typed = re.search(rf"(?:^|_){re.escape(key)}=(.+?)(?=_[\w.]+=|$)", run.path.name)
    return typed[1] if typed and isinstance(run.config.get(key), dict) else _short(value) or "none"


def by_revision(runs: Sequence[Run], baseline: str | None = None) -> dict[str, list[Run]]:
    """The baseline comes first. Unless it is named, it is the lowest version, or else the one that was run first."""
    runs = sorted(filter(revision_of, runs), key=lambda run: (run.path / "config.yaml").stat().st_mtime)
    commits = Counter(name for name, _ in {(revision_of(run), _commit(run)) for run in runs})
    found: dict[str, list[Run]] = {}
    for run in runs:  # a branch may have moved between two runs
        name = revision_of(run)
        found.setdefault(f"{name}@{_commit(run)}" if commits[name] > 1 else name, []).append(run)
    if baseline is not None and baseline not in found:
        raise BadInput(f"baseline={baseline}: no run has this revision; {suggest(baseline, found)}")
    names = sorted(found, key=_version) if all(map(_VERSION.fullmatch, found)) else list(found)
    return {name: found[name] for name in sorted(names, key=lambda name: name != baseline)}


def revision_of(run: Run) -> str:
    """As the user named it. Empty for a run on no library."""
    return str(run.config.get("revision") or library_of(run).get("version") or _commit(run))


def _commit(run: Run) -> str:
    return (library_of(run).get("commit") or "")[:8]


def _version(name: str) -> tuple[list[int], str]:
    found = _VERSION.fullmatch(name)
    assert found
    return [int(part) for part in found[1].split(".")], (found[2] or "z").replace("dev", "0")


def _settings(run: Run) -> dict[str, str]:
    """Those that a user chooses and that shape episodes, as text."""
    config = {key: value for key, value in run.config.items() if key != "provenance"} | {"model": model_settings(run)}
    chosen = {key: _text(value) for key, (_, value) in differences({"model": {}}, config).items()}
    tier = library_of(run).get("tier") or chosen.get("tier", "")
    return chosen | {"model": chosen.pop("model.name", ""), "tier": tier, "revision": revision_of(run)}


def _text(value: Any) -> str:
    if isinstance(value, dict) and "_target_" in value:
        kind = value["_target_"].rpartition(".")[2]
        rest = {key: each for key, each in value.items() if key != "_target_"}
        return f"{kind} {_text(rest)}" if rest else kind
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def _telling_keys(before: Sequence[Run], after: Sequence[Run], alike: Sequence[str]) -> list[str]:
    """As few as tell a sweep's runs apart. A server's address, which may differ between sweeps, is seldom needed."""
    sides = [[_settings(run) for run in side] for side in (before, after)]

    def kinds(keys: Sequence[str]) -> int:
        return sum(len({tuple(run.get(key) for key in keys) for run in side}) for side in sides)

    keys = list(alike)
    for key in (*_FIRST, *sorted({key for side in sides for run in side for key in run})):
        if kinds([*keys, key]) > kinds(keys):
            keys.append(key)
    return keys


def _named(before: Run, after: Run, keys: Sequence[str]) -> Pair:
    old, new = _settings(before), _settings(after)
    model, tier = (" → ".join(filter(None, dict.fromkeys((old[key], new[key])))) for key in ("model", "tier"))
    others = [f"{key}={_short(new.get(key, 'none'))}" for key in keys if key not in ("model", "tier")]
    return Pair(before, after, model or after.path.name, ", ".join(filter(None, (tier, *others))))


def _short(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 8]}…{digest(value)[:4]}"
