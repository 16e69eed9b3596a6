import re
import shutil

import pytest

from agentbench.errors import BadInput
from agentbench.libraries.library import Library
from agentbench.libraries.revisions import Release, find_revision

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def find(project, ref, **library):
    return find_revision(Library(**{"repository": "lib"} | library), ref, project.folder, "suite.yaml")


def test_every_way_to_name_a_commit_gives_that_commit(project):
    for ref in ("old", "HEAD~1", "main^", project.old[:8], project.old):
        assert find(project, ref).commit == project.old
    assert find(project, None).commit == project.new
    assert find(project, None, revision="old").commit == project.old


@pytest.mark.parametrize(
    ("ref", "pattern"),
    [
        ("mian", 'revision=mian: lib .*"main"'),
        ("nothing-like-it", "revision=nothing-like-it: lib .*main, old"),
        ("old..main", r"revision=old\.\.main: lib "),
        ("^main", r"revision=\^main: lib "),
        ("main:tiny.py", r"revision=main:tiny\.py: lib "),
        ("0" * 40, "revision=0{40}: lib "),
        ("--all", "revision='--all'"),
        ("", "revision=''"),
        ("ma\0in", r"revision='ma\\x00in'"),
    ],
)
def test_what_is_not_one_commit_is_refused(project, ref, pattern):
    with pytest.raises(BadInput, match=pattern):
        find(project, ref)


def test_a_dotted_number_is_a_release_only_where_a_package_is_named(project):
    project.git("tag", "1.10")
    project.git("tag", "v1.10")
    assert find(project, "1.10").commit == project.new
    assert find(project, "1.10", package="tiny") == Release("tiny", "1.10")
    assert find(project, "v1.10", package="tiny").commit == project.new


@pytest.mark.parametrize(
    ("ref", "pattern"),
    [(None, "tiny.*revision=VERSION"), ("main", "revision=main .*tiny"), ("1.*", r"revision=1\.\* .*tiny")],
)
def test_a_package_needs_one_version(project, ref, pattern):
    with pytest.raises(BadInput, match=pattern):
        find(project, ref, repository=None, package="tiny")


def test_an_install_command_that_ignores_the_release_is_refused(project):
    with pytest.raises(BadInput, match=r"`install:`.*\$LIBRARY.*\$REVISION"):
        find(project, "1.0", package="tiny", install="pip install tiny")


def test_the_base_of_a_pull_request_is_found_in_a_shallow_checkout(project, tmp_path):
    project.git("branch", "base", project.old)
    project.git("clone", "--depth=1", project.repository.as_uri(), "../ci")
    project.git("-C", "../ci", "fetch", "--depth=1", "origin", "base:refs/remotes/origin/base")
    base = find(project, "origin/base", repository="ci")
    base.repository.copy_with_history(base.commit, tmp_path / "copy")
    assert all("VERSION = 1" in (folder / "tiny.py").read_text() for folder in (tmp_path / "copy", base.source()))


def test_a_remote_repository_is_followed_to_new_commits_and_pull_requests(project):
    address = project.repository.as_uri()
    assert find(project, "main", repository=address).commit == project.new
    later = project.commit({"tiny.py": "VERSION = 3"})
    assert find(project, "main", repository=address).commit == later
    project.git("switch", "--detach")
    proposed = project.commit({"tiny.py": "VERSION = 4"})
    project.git("update-ref", "refs/pull/7/head", proposed)
    assert (find(project, "pull/7/head", repository=address).source() / "tiny.py").read_text() == "VERSION = 4"

    shutil.rmtree(project.repository)
    assert find(project, later, repository=address).commit == later
    with pytest.raises(BadInput, match=f"revision=main: {address}.*exit status 128"):
        find(project, "main", repository=address)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("gone", '"gone".*/gone'), (".", r'"\.".*git init'), ("lib/skills", '"lib/skills".*/lib;.*install:')],
)
def test_a_path_that_is_no_repository_is_named(project, name, pattern, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.folder.parent))
    with pytest.raises(BadInput, match=pattern):
        find(project, "main", repository=name)


def test_edits_that_are_not_committed_are_left_alone_and_mentioned(project, caplog):
    (project.repository / "tiny.py").write_text("VERSION = 9")
    assert (find(project, None).source() / "tiny.py").read_text() == "VERSION = 2"
    assert (project.repository / "tiny.py").read_text() == "VERSION = 9"
    assert re.search("WARNING.* lib .*HEAD", caplog.text)
