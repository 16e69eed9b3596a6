"""What the tests of sweeps share."""

import json
import os
import signal
from pathlib import Path

from agentbench import ServerModel
from tests.scripts.commands.test_run import solver

KEY = "sk-planted-7f3a9c1e5b"
ROOT = Path(__file__).parents[3]
FRAGILE = f"model._target_={__name__}.Fragile"


class Fragile(ServerModel):
    """A user's own kind of model, with a bug."""

    def open(self):
        if self.name == "raises":
            raise RuntimeError("a bug")
        if self.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().open()

    def identify(self):
        if self.name == "raises-early":
            raise RuntimeError("an early bug")
        return {}


def by_seed(body):
    """Right or wrong by the episode's seed, so that scores agree only where each episode got its own."""
    return solver(body) if body["seed"] % 3 else f"{body['seed']}?"


def scores(folder):
    rows = [json.loads(line) for line in Path(folder, "scores.jsonl").read_text().splitlines()]
    return sorted(({key: row[key] for key in row if "seconds" not in key} for row in rows), key=lambda row: row["id"])


def metrics(folder):
    stored = json.loads(Path(folder, "summary.json").read_text())["metrics"]
    return {name: metric for name, metric in stored.items() if "seconds" not in name}


def cells(folder="out"):
    return sorted(path.name for path in Path(folder).iterdir() if path.name[0] != ".")


def files_with_key(folder, key=KEY):
    return [file for file in Path(folder).rglob("*") if file.is_file() and key.encode() in file.read_bytes()]
