import pytest

from agentbench.errors import BadInput
from tests.sandboxes.conftest import put_on_path


def test_no_job_is_missed_for_a_hidden_partition_or_the_users_own_defaults(monkeypatch, tmp_path):
    slurm = pytest.importorskip("agentbench.scripts.sweeps.slurm", exc_type=ImportError)
    put_on_path(monkeypatch, tmp_path, "squeue", 'case "$SQUEUE_PARTITION $*" in " "*--all*) echo 7_0;; esac')
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    assert slurm._queued("sweep") == ["7_0"]


@pytest.fixture
def launcher(monkeypatch, tmp_path):
    for program in "sbatch", "srun", "squeue":
        put_on_path(monkeypatch, tmp_path, program, "exit 0")
    slurm = pytest.importorskip("agentbench.scripts.sweeps.slurm", exc_type=ImportError)
    return lambda **settings: slurm.SlurmLauncher(lambda *_, **__: pytest.fail("it was submitted"), "job", settings)


@pytest.mark.parametrize("name", ["a\necho b", "a\rb", "50%jobs", "a\\b"])
def test_a_folder_that_the_script_cannot_hold_is_refused(launcher, tmp_path, name):
    with pytest.raises(BadInput, match=r"^out: "):
        launcher().launch(tmp_path / name, [], print)


@pytest.mark.parametrize(
    "settings",
    [{"comment": "a\nb"}, {"additional_parameters": {"setup": "a\nb"}}, {"additional_parameters": {"a\nb": 1}}],
)
def test_a_line_break_in_a_setting_is_refused_unless_that_is_meant_as_shell(launcher, settings):
    launcher(setup=["module load cuda\nexport A=1"], comment="a $(b) 'c'")
    with pytest.raises(BadInput, match=rf"^hydra\.launcher\.{next(iter(settings))}"):
        launcher(**settings)
