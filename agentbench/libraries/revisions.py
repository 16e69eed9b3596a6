"""The two kinds of revision, a commit and a release: how each is found and installed, and where its source is."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.libraries.installation import Layers, add_layer, bare_python, download_sdist
from agentbench.libraries.library import Library
from agentbench.libraries.repository import Repository, open_repository

_VERSION = re.compile(r"v?\d[\w.!+-]*", re.ASCII)
_DOTTED = re.compile(r"\d+\.\d[\w.+-]*", re.ASCII)  # so neither the tag v1.2 nor a commit


@dataclass(frozen=True)
class Commit:
    repository: Repository
    ref: str
    commit: str

    @property
    def label(self) -> str:
        return f"revision={self.ref} ({self.commit[:10]})"

    def source(self) -> Path:
        return self.repository.checkout(self.commit)


@dataclass(frozen=True)
class Release:
    package: str  # with any [extras]
    version: str

    @property
    def label(self) -> str:
        return f"revision={self.version}"

    def source(self) -> Path:
        return download_sdist(self.package.partition("[")[0], self.version)


Revision = Commit | Release


def find_revision(library: Library, name: str | None, folder: Path, place: str) -> Revision:
    name = library.revision if name is None else name
    if name is not None and (not name.strip() or name.startswith("-") or not name.isprintable()):
        raise BadInput(f"revision={name!r} is neither a git ref nor a version; give one, such as main or 1.2.0")
    if library.repository and not (library.package and name and _DOTTED.fullmatch(name)):
        repository = open_repository(library.repository, folder, place)
        return Commit(repository, name or "HEAD", repository.resolve(name or "HEAD"))
    assert library.package
    if name is None:
        raise BadInput(f"{place}: which release of {library.package}? Add revision=VERSION")
    if not _VERSION.fullmatch(name):
        fix = "give one, such as 1.2.0, or add `repository:` to use git refs"
        raise BadInput(f"revision={name} is not a version of {library.package}; {fix}")
    if library.install and not re.search("LIBRARY|REVISION", library.install):
        raise BadInput(
            f'{place}: `install:` would install the same for every release; use "$LIBRARY" or $REVISION in it'
        )
    return Release(library.package, name)


def install(library: Library, revision: Revision) -> tuple[Layers, Path | None]:
    """Install the revision, and return its environments and the folder of what all revisions share."""
    base, shared = bare_python(), None
    if library.shared:
        base = add_layer(base, "what all revisions share", library.shared, {}, path_variable="SHARED")
        shared = base[0]
    variables = {"SHARED": str(shared)} if shared else {}
    if isinstance(revision, Release):
        variables |= {"REVISION": revision.version, "LIBRARY": f"{revision.package}=={revision.version}"}
        prepare = None
    else:
        variables |= {"REVISION": revision.commit, "LIBRARY": "." + "".join((library.package or "").partition("[")[1:])}
        prepare = partial(revision.repository.copy_with_history, revision.commit)
    return add_layer(base, revision.label, library.install or 'pip install "$LIBRARY"', variables, prepare), shared
