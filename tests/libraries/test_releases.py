import runpy
import tarfile

import pytest

from agentbench.errors import BadInput
from agentbench.suites.loading import load_suite
from tests.libraries.projects import needs_programs, shell

pytestmark = needs_programs
PACKAGE = {"repository": None, "install": None, "package": "rainlog"}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """A folder that takes the place of the package index, with a wheel and the source of rainlog 1.0."""
    source = load_suite("rainlog").folder / "v1"
    monkeypatch.chdir(source)
    runpy.run_path("backend.py")["build_wheel"](tmp_path)
    with tarfile.open(tmp_path / "rainlog-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, "rainlog-1.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


def test_a_release_is_installed_by_pip_and_its_clone_is_its_source_distribution(project):
    suite = project.provision("1.0", "clone", **PACKAGE)
    version = "cd / && python -c 'from importlib.metadata import version; print(version(\"rainlog\"))'"
    assert shell(suite, version, "head -1 README.md") == ["1.0", "# rainlog"]
    assert (suite.provision.version, suite.provision.commit) == ("1.0", None)


def test_a_release_that_does_not_exist_gives_what_pip_said(project):
    with pytest.raises(BadInput, match=r"(?s)revision=1\.10.*from versions: 1\.0"):
        project.provision("1.10", **PACKAGE)
