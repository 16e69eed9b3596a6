from pathlib import Path

import pytest
from pydantic import ValidationError

from agentbench.errors import BadInput
from agentbench.sandboxes.grants import Grants
from agentbench.sandboxes.unsandboxed import Unsandboxed


def test_paths_are_taken_from_the_suites_folder():
    grants = Grants(read=["../models", "/opt"], files=["data/in.csv"]).resolved(Path("/suites/a"))
    assert grants.read == (Path("/suites/models"), Path("/opt"))
    assert grants.files == {"in.csv": Path("/suites/a/data/in.csv")}


def test_grants_add_up():
    both = Grants(network=True, env=["A"], path=["a"]) | Grants(env=["A", "B"], path=["b"])
    assert both == Grants(network=True, env=["A", "B"], path=["b", "a"])


@pytest.mark.parametrize("files", [["a/in.csv", "b/in.csv"], {"../up": "a"}, {"/top": "a"}])
def test_each_file_needs_its_own_path_inside_the_working_folder(files):
    with pytest.raises(ValidationError) as error:
        Grants(files=files)
    assert [(each["loc"], each["type"]) for each in error.value.errors()] == [(("files",), "value_error")]


@pytest.mark.parametrize("key", ["read", "files", "env"])
def test_a_grant_of_something_absent_is_named(key):
    with pytest.raises(BadInput, match=rf"sandbox\.{key}: .*NO_SUCH_THING"):
        Unsandboxed().require(Grants(**{key: ["NO_SUCH_THING"]}))


def test_files_that_cannot_fit_are_refused_before_a_run(tmp_path):
    (tmp_path / "big").write_bytes(bytes(3 * 2**20))
    with pytest.raises(BadInput, match=r"3 MB.* 2 MB.* sandbox\.disk_mb"):
        Unsandboxed(disk_mb=2).require(Grants(files=[tmp_path]))
