"""Build the example library's git repository, since a wheel cannot hold one."""

import os
from pathlib import Path

from agentbench.libraries.cache import cached_folder
from agentbench.libraries.programs import run_program

_REVISIONS = {"v1": "Read rain gauge logs", "v2": "Add a command and a Skill"}  # each folder is laid over the last
# With no setting of the user's, and one name and date, the commits are the same on every machine.
_GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "agentbench", "EMAIL": "", "DATE": "2026-01-01T00:00:00Z"}.items()
}


def example_repository(folder: Path) -> Path:
    texts = {
        tag: {
            file.relative_to(folder / tag).as_posix(): file.read_text(encoding="utf-8")
            for file in (folder / tag).rglob("*")
            if file.suffix in (".py", ".md", ".toml")
        }
        for tag in _REVISIONS
    }

    def build(repository: Path) -> None:
        def git(*arguments: str) -> None:
            run_program(["git", *arguments], "the example's repository cannot be made", repository, _GIT_ENV)

        git("init", "--quiet", "--template=", "--initial-branch=main")
        for tag, message in _REVISIONS.items():
            for name, text in texts[tag].items():
                (repository / name).parent.mkdir(parents=True, exist_ok=True)
                (repository / name).write_text(text, encoding="utf-8")
            git("add", "--force", ".")
            git("commit", "--quiet", "--message", message)
            git("tag", tag)

    return cached_folder("rainlog", texts, build)
