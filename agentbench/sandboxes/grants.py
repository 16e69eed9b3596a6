"""What a suite lets its agents' code reach. By default, nothing."""

import io
import os
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field, field_validator

from agentbench.errors import BadInput
from agentbench.records import Record
from agentbench.secrets import is_variable


class Grants(Record):
    network: bool = False
    read: tuple[Path, ...] = ()  # host files and folders, seen read-only at the same path
    files: dict[str, Path] = Field(default_factory=dict)  # path in the working folder ("." is itself) -> source
    env: tuple[str, ...] = ()  # names of host variables that are passed in
    variables: dict[str, str] = Field(default_factory=dict)  # variables that are set to these values
    path: tuple[str, ...] = ()  # put first on PATH

    @field_validator("files", mode="before")
    @classmethod
    def _name_listed_files(cls, files: Any) -> Any:
        if not isinstance(files, list | tuple):
            return files
        named = {Path(str(file)).name or ".": file for file in files}
        if len(named) < len(files):
            raise ValueError("two of these have the same name; give each a place, as {place: path}")
        return named

    @field_validator("files")
    @classmethod
    def _check_destinations(cls, files: dict[str, Path]) -> dict[str, Path]:
        for place in map(PurePosixPath, files):
            if place.is_absolute() or ".." in place.parts:
                raise ValueError(f'"{place}" is outside the fresh folder; give a relative place, such as data/in.csv')
        return files

    def __or__(self, other: "Grants") -> "Grants":
        """Return everything that either grants. Where they disagree, `other` wins."""
        return Grants(
            network=self.network or other.network,
            read=tuple(dict.fromkeys(self.read + other.read)),
            files=self.files | other.files,
            env=tuple(dict.fromkeys(self.env + other.env)),
            variables=self.variables | other.variables,
            path=tuple(dict.fromkeys(other.path + self.path)),
        )

    def resolved(self, folder: Path) -> "Grants":
        """Return the same grants, with host paths resolved against `folder`."""

        def absolute(path: Path) -> Path:
            return Path(os.path.normpath(folder.absolute() / path.expanduser()))

        files = {place: absolute(source) for place, source in self.files.items()}
        return self.model_copy(update={"read": tuple(map(absolute, self.read)), "files": files})

    def archive(self) -> bytes:
        """Pack `files` into a tar archive. Links inside a folder stay links, so they bring nothing else along."""
        import tarfile

        def writable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            entry.mode |= 0o200
            return entry

        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for place, source in self.files.items():
                try:
                    archive.add(source.resolve(), place, filter=writable)
                except OSError as error:
                    raise BadInput(f"sandbox.files: cannot read {error.filename}: {error.strerror}") from error
        return buffer.getvalue()

    def require(self) -> None:
        for key, paths in ("read", self.read), ("files", self.files.values()):
            for path in paths:
                if not path.exists():
                    raise BadInput(f"sandbox.{key}: {path} does not exist; correct the path, or remove it")
        for name in self.env:
            if name not in os.environ and not is_variable(name):
                raise BadInput("sandbox.env lists the names of variables, never their values; export the value")
            if name not in os.environ:
                raise BadInput(f"sandbox.env: the variable {name} is not set; export it, or remove it from the list")
