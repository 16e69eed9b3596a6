"""The help text. It imports nothing heavy, so that `--help` is instant."""

import re
from importlib.resources import files

COMMANDS = {
    "run": "play a suite's tasks with a model, score them and write the report",
    "check": "validate a suite, and show its tools and prompt as a model sees them",
    "generate": "write verified tasks for a suite's tools",
    "score": "score stored trajectories again",
    "report": "write one HTML file for a run or a sweep",
    "compare": "compare two runs, task by task",
    "train": "train a LoRA adapter: SFT, then GRPO",
    "loop": "run, train, run again, calibrate a gate and compare",
    "skill": "have a teacher write a Skill, and keep it only if it helps the students",
    "calibrate": "fit a risk gate with a guarantee",
    "gate": "accept or flag runs with a gate",
    "import": "read other tools' trajectories into a run folder",
    "export": "write a run's trajectories in another format",
}

_GROUPS = ("model", "agent", "context", "sandbox", "faults")
_OVERVIEW = """\
Benchmark open models as agents on your own tools.

usage: agentbench COMMAND [-m] [--config-dir FOLDER] key=value …

{commands}

  -m            sweep over values with commas, such as model=smollm2-135m,smollm2-360m
  experiment=   a preset: {experiments}
  hydra/launcher=joblib, submitit_slurm or hf_jobs runs cells as jobs, and shards=N splits a run among N
  --config-dir  a folder of your own presets
  --cfg job     print the settings, and do nothing

Try:  agentbench run suite=shop model=smollm2-135m limit=14 out=runs/first
Keys: agentbench COMMAND --help
Exit: 0 done, 1 a threshold was missed, 2 bad input, 3 some episodes could not run"""


def overview() -> str:
    commands = "\n".join(f"  {name:<10}  {summary}" for name, summary in COMMANDS.items())
    return _OVERVIEW.format(commands=commands, experiments=", ".join(presets("experiment")))


def command_help(command: str) -> str:
    """Build a command's help from its config file, so that the two cannot drift apart."""
    names = ("train", "loop") if command == "loop" else (command,)
    text = "\n".join((files("agentbench.conf") / f"{name}.yaml").read_text(encoding="utf-8") for name in names)
    groups = [f"{group}: {', '.join(presets(group))}" for group in _GROUPS if re.search(rf"- \w* ?{group}\b", text)]
    # Hydra's `defaults` list, shown as the keys that are typed.
    text = re.sub(r"(?m)^(defaults:.*|  - (_self_|train))\n", "", text)
    text = re.sub(r"(?m)^  - (?:optional )?(?:model@)?(\w+: \S+)", lambda match: f"{match[1]}    ", text)
    heading = f"agentbench {command}: {COMMANDS[command]}\n\nKeys and their defaults (??? must be given):"
    return "\n\n".join([heading, text.strip(), *groups])


def presets(group: str) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (files("agentbench.conf") / group).iterdir())
