"""A suite's `library:` key, and the record of what was installed for a run."""

import re
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from agentbench.records import Names, Record

Tier = Literal["bare", "clone", "skill"]


class Library(Record):
    repository: str | None = Field(default=None, min_length=1)  # a git repository's folder or address
    package: str | None = None  # its name on the package index, with any [extras]
    revision: str | None = None  # used where the command names none
    install: str | None = None  # a shell command, run once a revision
    shared: str | None = None  # a shell command, run once for all revisions: large dependencies, data, models
    environment: dict[str, str] = Field(default_factory=dict)  # set in the sandbox, with $SHARED filled in
    inputs: Names = ()  # files and folders that every episode starts with
    skill: str | None = None  # beside the suite, so the same for every revision
    skill_in_revision: str | None = None  # in the revision's own source

    @field_validator("repository")
    @classmethod
    def _refuse_credentials(cls, address: str | None) -> str | None:
        if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", address or "", re.IGNORECASE):
            raise ValueError("the repository's address holds a credential; leave that to git's credential helper")
        return address

    @field_validator("package")
    @classmethod
    def _check_package(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][\w.-]*(\[[\w., -]+\])?", name, re.ASCII):
            raise ValueError(f'package "{name}" is not a name; write the name alone, and its version under revision')
        return name

    @field_validator("skill_in_revision")
    @classmethod
    def _check_skill_path(cls, path: str | None) -> str | None:
        if path is not None and (path.startswith("/") or ".." in PurePosixPath(path).parts):
            raise ValueError(f'skill_in_revision "{path}" leads out of the source; give a path from its top folder')
        return path

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if not (self.repository or self.package):
            raise ValueError("a library needs `repository:` (a git folder or address) or `package:` (a name); add one")
        if self.skill and self.skill_in_revision:
            raise ValueError("a library has `skill:` or `skill_in_revision:`, not both; remove one")
        if self.shared is None and any("$SHARED" in value for value in self.environment.values()):
            raise ValueError("environment uses $SHARED, and there is no `shared:` command; add one")
        return self


class Provision(Record):
    """What was installed for a revision and a tier: `provenance.library` in config.yaml."""

    tier: Tier
    commit: str | None = None
    version: str | None = None  # of a release
    recipe: str  # a digest of how it was installed
    inputs: str | None = None  # a digest of the input files
    skill: str | None = None  # the digest of the Skill in context
    commands: tuple[str, ...] = ()  # the programs that this Skill shows being run
