import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbench.errors import BadInput
from agentbench.libraries.cache import cached_folder


def test_callers_at_the_same_time_wait_for_one_whole_build():
    together, builds = threading.Barrier(4), []

    def build(folder):
        builds.append(folder)
        threading.Event().wait(0.2)
        (folder / "last").write_text("whole")

    def use(_):
        together.wait()
        return (cached_folder("test", "together", build) / "last").read_text()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(use, range(4))) == ["whole"] * 4
    assert len(builds) == 1


def test_a_build_whose_process_died_is_begun_again(cache):
    dying = "cached_folder('died', 1, lambda folder: ((folder / 'half').touch(), os._exit(9)))"
    subprocess.run([sys.executable, "-c", f"import os; from agentbench.libraries.cache import cached_folder; {dying}"])
    assert list(cache.glob("died-*/half"))
    folder = cached_folder("died", 1, lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]


def test_a_folder_that_the_user_deleted_is_made_again():
    cached_folder("test", "deleted", lambda folder: None).rmdir()
    assert (cached_folder("test", "deleted", lambda folder: (folder / "again").touch()) / "again").exists()


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AGENTBENCH_CACHE", str(tmp_path / "file"))
    with pytest.raises(BadInput, match=f"{tmp_path}/file.*AGENTBENCH_CACHE"):
        cached_folder("test", 1, lambda folder: None)
