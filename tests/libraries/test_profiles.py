import json
import re

import pytest
import yaml

from agentbench.libraries.provision import provision
from agentbench.sandboxes.bubblewrap import Bubblewrap
from agentbench.scoring.matching.values import matches, pattern_matches
from agentbench.suites.loading import load_suite
from tests.chat_server import calling, chat_server, results
from tests.libraries.projects import VERSION, needs_programs, shell

pytestmark = needs_programs


@pytest.mark.parametrize("name", ["rainlog", "transformers"])
def test_no_prompt_gives_its_answer_away_and_every_task_has_a_solution(name):
    for task in load_suite(name).tasks:
        assert task.solution and task.expected not in task.prompt.lower()


@pytest.mark.parametrize("name", ["rainlog", "transformers"])
def test_the_cli_marker_fires_on_running_the_command_and_not_on_naming_it(name):
    pattern = next(marker.pattern for marker in load_suite(name).markers if marker.name == "cli")
    for command in ("{} --help", "cd x && {} total", "echo $({} env)", "ls\n{} env", "/venv/bin/{} env"):
        assert pattern_matches(pattern, command.format(name)), command
    for command in (
        "pip install {} torch",
        "python -c 'from {} import x'",
        "cat {}/cli.py",
        "ls src/{} -l",
        "cd {}\nls",
    ):
        assert not pattern_matches(pattern, command.format(name)), command


def test_only_the_second_revision_of_the_example_has_a_command_and_it_gives_the_answers():
    first, second = (provision(load_suite("rainlog"), name, "skill", Bubblewrap()) for name in ("v1", "v2"))
    assert "command not found" in shell(first, "rainlog --help")[0]
    assert (first.provision.commands, second.provision.commands) == ((), ("rainlog",))
    printed = shell(
        second,
        "rainlog total inputs/hill.rain",
        "rainlog total inputs/coast.rain --month 3",
        "rainlog wettest-day inputs/hill.rain",
        "rainlog rainy-days inputs/hill.rain --at-least 2",
        "rainlog dry-spell inputs/coast.rain",
    )
    assert all(matches(text, task.expected, task.match) for text, task in zip(printed, second.tasks[:5], strict=True))


def test_check_runs_the_examples_solutions(cli):
    status, printed = cli("check", "suite=rainlog", "revision=v1")
    assert status == 0 and re.search(r"replayed\D*6\b", printed)


def test_check_names_each_solution_that_fails(cli, project):
    state = [{"tool": "read", "arguments": {"path": "out"}, "expected": "2"}]
    tasks = [
        {"id": "wrong", "prompt": "?", "expected": "2", "solution": f"echo 2 >&2; {VERSION}"},
        {"id": "broken", "prompt": "?", "solution": "python -c 'import absent' | cat"},
        {"id": "state", "prompt": "?", "state": state, "solution": f"{VERSION} > out"},
    ]
    suite = project.suite({"tasks": tasks})
    status, printed = cli("check", f"suite={suite}", "revision=old")
    assert status == 2
    assert re.search(r'"wrong"[^"]*"2"\D*1\b', printed)
    assert "No module named 'absent'" in printed
    assert re.search(r'"state"[^"]*"2"\D*read\D*1\b', printed)
    status, printed = cli("check", f"suite={suite}", "revision=main")
    assert (status, [task["id"] for task in tasks if f'"{task["id"]}"' in printed]) == (2, ["broken"])


def test_a_run_scores_answers_and_markers_and_records_the_revision(cli, tmp_path):
    def agent(body):
        return (results(body) or [calling("bash", command="rainlog total inputs/hill.rain")])[0]

    with chat_server(agent) as server:
        model = ["wandb.mode=disabled", "model=openai", "model.name=scripted", f"model.base_url={server.url}"]
        assert cli("run", "suite=rainlog", *model, "revision=v2", "tier=skill", "limit=1", "out=out")[0] == 0
    assert "Run `rainlog` in bash" in server.requests[0]["messages"][0]["content"]
    score = json.loads((tmp_path / "out/scores.jsonl").read_text())
    assert score["success"] and score["markers"] == {"cli": True, "api": False, "readme": False}
    library = yaml.safe_load((tmp_path / "out/config.yaml").read_text())["provenance"]["library"]
    assert len(library["commit"]) == 40 and library["commands"] == ["rainlog"]


def test_a_run_runs_nothing_on_a_bad_revision_and_does_not_resume_on_a_moved_branch(cli, project):
    with chat_server(lambda body: "2") as server:
        run = [
            "run",
            "wandb.mode=disabled",
            f"suite={project.suite()}",
            "model=openai",
            "model.name=m",
            f"model.base_url={server.url}",
        ]
        status, printed = cli(*run, "revision=mian", "out=out")
        assert status == 2 and '"main"' in printed and not server.requests
        assert cli(*run, "revision=main", "out=out")[0] == 0
        project.commit({"tiny.py": "VERSION = 3"})
        status, printed = cli(*run, "revision=main", "out=out")
        assert status == 2 and "library.commit" in printed


def test_a_sweep_with_a_missing_revision_runs_no_episode(cli):
    with chat_server(lambda body: "No idea.") as server:
        model = "model=openai", f"model.base_url={server.url}", "model.name=m", "wandb.mode=disabled"
        sweep = "run", "-m", "suite=rainlog", "limit=1", "sandbox=none", "out=out", *model
        status, printed = cli(*sweep, "revision=v1,nope")
        assert (status, "nope" in printed, server.requests) == (2, True, [])
        status, printed = cli(*sweep, "revision=v1,v2")
        assert (status, "out/revision=v2" in printed, len(server.requests)) == (0, True, 2)
