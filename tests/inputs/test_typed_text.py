"""A value typed as text stays that text, wherever it is typed."""

import json
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from agentbench import BadInput
from agentbench.scripts.cli.composition import compose_grid
from agentbench.scripts.cli.overrides import read_line
from agentbench.store import Run, claim
from agentbench.suites.loading import load_suite
from tests.chat_server import chat_server

TEXTS = [
    "1.10",
    "007",
    "08",
    "no",
    "True",
    "1e3",
    "12:30",
    "2024-01-02",
    "0x1F",
    "1_000",
    ".inf",
    "7",
    "${x}",
    "???",
    "~",
]
FOLDERS = ["Été 2024", "a,b", "[v2]", "a[1]/b[2]", "{x}", "k=v", "$HOME", "a${b}", "a${", "it's (1)", "100%", "a#b:c"]


def cells(*arguments):
    with compose_grid("run", read_line(["suite=shop", "model=hf", "model.name=m", "out=o", *arguments])) as grid:
        return [cell.settings("run") for cell in grid.cells]


@pytest.mark.parametrize("text", TEXTS)
def test_in_a_suite(write_suite, text):
    (task,) = load_suite(write_suite(f"tasks:\n  - id: {text}\n    prompt: {text}\n    expected: {text}\n")).tasks
    assert (task.id, task.prompt, task.expected) == (text, text, text)


def test_text_that_yaml_would_take_for_a_tag_is_refused(write_suite):
    with pytest.raises(BadInput, match=r':5: .*"!help"'):
        load_suite(write_suite("tasks:\n  - id: a\n    prompt: !help me\n"))


def test_a_suite_may_be_json_with_escaped_emoji(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"tasks": [{"id": "a", "prompt": "😀 \\ud83d\\ude00"}]}, indent="\t"))
    assert load_suite(tmp_path / "s.json").tasks[0].prompt == "😀 \\ud83d\\ude00"


def test_in_a_sweep():
    assert [cell["revision"] for cell in cells("-m", f"revision={','.join(TEXTS)}")] == TEXTS
    assert [cell["revision"] for cell in cells("-m", "revision=choice(1.10, 007)")] == ["1.10", "007"]


@pytest.mark.parametrize("text", ["1.10", "${x}", "???", *FOLDERS])
def test_on_the_command_line_and_as_the_folder_of_a_sweep(text):
    (cell,) = cells("-m", f"out={text}")
    assert cell["out"] == text


def test_a_comma_in_a_sweep_is_kept_by_quotes_or_by_the_file_being_there(tmp_path):
    (tmp_path / "a,b.yaml").touch()
    found = cells("-m", f"suite={tmp_path}/a,b.yaml", "revision='1,2',1.10")
    assert [(Path(cell["suite"]).name, cell["revision"]) for cell in found] == [
        ("a,b.yaml", "1,2"),
        ("a,b.yaml", "1.10"),
    ]


def test_a_reference_to_a_setting_is_still_resolved(monkeypatch):
    monkeypatch.setenv("WHERE", "w")
    assert cells("out=${oc.env:WHERE}/Zürich/${model.name}-${seed}")[0]["out"] == "w/Zürich/m-0"


def test_options_that_are_passed_on_are_json():
    (cell,) = cells("+model.template_options={p: 0.90, on: true, user: 007, stop: [a b, '1']}")
    assert cell["model"]["template_options"] == {"p": 0.9, "on": True, "user": "007", "stop": ["a b", "1"]}


@pytest.mark.parametrize("text", ["1.10", "no", "7"])
def test_in_a_preset_as_windows_saves_it(tmp_path, text):
    folder = tmp_path / "Mes réglages [1], ${x}=y"
    presets = {
        "model/mine.YML": "defaults: [openai]\nname: {0}\nbase_url: u\nextra_body: {{top_p: 0.90}}\nprice: ~\n",
        "experiment/mine.yaml": "# @package _global_\nrevision: {0}\nwandb:\n  group: {0}\n",
    }
    for name, content in presets.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(content.format(text), encoding="utf-8-sig", newline="\r\n")
    line = read_line(["suite=shop", "out=o", "--config-dir", str(folder), "model=mine", "experiment=mine"])
    with compose_grid("run", line) as grid:
        cell = grid.cells[0].settings("run")
        assert OmegaConf.to_container(grid.cells[0].config.hydra.runtime, resolve=True)  # as a launcher reads it
    assert (cell["model"]["name"], cell["revision"], cell["wandb"]["group"]) == (text, text, text)
    assert (cell["model"]["extra_body"], cell["model"]["price"]) == ({"top_p": 0.9}, None)


def test_in_a_config_that_is_read_back(tmp_path):
    texts = [*TEXTS, "null", "", " a ", "a\x85b\u2028c\r\n", "\udce9", "="]
    with claim(tmp_path / "run", {"texts": texts}) as run:
        (run.path / "trajectories").mkdir()
    assert Run.open(run.path).config["texts"] == texts
    assert OmegaConf.to_container(OmegaConf.load(run.path / "config.yaml"))["texts"] == texts


def test_every_path_may_lie_in_an_oddly_named_folder(cli, write_suite, tmp_path):
    folder = Path("[Été 2], k=v $HOME ${x} it's 100% {a}*")
    write_suite("tasks: tasks.csv\n")
    folder.mkdir()
    for name in ("suite.yaml", "store.py"):
        Path(name).rename(folder / name)
    (folder / "tasks.csv").write_text("id,prompt,expected\n007,Say 7,7\nb,Say 8,8\n")
    with chat_server(lambda _: "7") as server:
        model = ("model=openai", f"model.base_url={server.url}", "model.name=m", "wandb.mode=disabled")
        assert cli("run", f"suite={folder}/suite.yaml", f"out={folder}/run", *model)[0] == 0
    assert cli("export", f"runs={folder}/run", "format=chat", f"out={folder}/logs")[0] == 0
    (folder / "labels.csv").write_text(f"id,success\n{next(Run.open(folder / 'run').trajectories()).id},no\n")
    for command in (
        ("import", f"path={folder}/logs", f"labels={folder}/labels.csv", f"out={folder}/imported"),
        ("score", f"runs={folder}"),
        ("report", f"runs=[{folder}/run, {folder}/imported]", f"out={folder}/all.CSV"),
    ):
        status, printed = cli(*command)
        assert status == 0, printed
    assert [run.path.name for run in Run.find(folder)] == ["imported", "run"]
    assert (folder / "all.CSV").is_file() and [path.name for path in tmp_path.iterdir()] == [folder.name]
