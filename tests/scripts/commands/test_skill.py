import json
import re
import shutil
from pathlib import Path

import pytest

from agentbench.skills import read_skill
from tests.chat_server import calling, chat_server, error, results

WRITTEN = "Looks up stock.\n\n1. Call stock with the SKU.\n2. For A0 the answer is 100, and for A3 it is 121."


def models(body):
    """`teacher` and `able` always solve a task, `weak` only with the Skill, and `misled` only without it."""
    prompt, has_skill = body["messages"][-1]["content"], "<skill" in body["messages"][0]["content"]
    if "Write the Skill" in prompt:
        return WRITTEN
    if (body["model"], has_skill) in [("weak", False), ("misled", True), ("lost", False)]:
        return "I don't know."
    return results(body)[0] if results(body) else calling("stock", sku=re.search(r"A\d+", prompt)[0])


def served(server, key, name):
    return [f"{key}=openai", f"{key}.base_url={server.url}", f"{key}.name={name}", f"{key}.retries=0"]


def decision():
    """Return whether the Skill was kept, and each student's change in success."""
    stored = json.loads(Path("out/compare.json").read_text())
    return stored["kept"], {cell["model"]: cell["metrics"]["success"]["delta"] for cell in stored["cells"]}


@pytest.fixture
def teach(cli, stock_suite):
    def call(server, student, *more, teacher="teacher", suite=None):
        suite = suite or stock_suite(train=2, validation=2, test=5)
        roles = [*served(server, "teacher", teacher), *served(server, "student", student)]
        return cli("skill", f"suite={suite}", *roles, "out=out", "name=stock", *more)

    return call


def test_the_suites_own_step_limit_holds(teach, stock_suite):
    suite = stock_suite(train=1, test=1)
    suite.write_text(suite.read_text() + "max_steps: 1\n")
    with chat_server(models) as server:
        status, printed = teach(server, "weak", suite=suite)
    assert (status, "out/teacher/report.html" in printed, len(server.requests)) == (2, True, 1)


def test_a_skill_that_helps_is_kept_until_an_added_student_is_harmed(teach, tmp_path):
    with chat_server(models) as server:
        status, printed = teach(server, "weak")
        assert (status, decision()) == (0, (True, {"weak": 1})) and "out/skills/stock/SKILL.md" in printed
        kept = read_skill(tmp_path / "out/skills/stock")
        assert kept.description == "Looks up stock."
        assert kept.body == "1. Call stock with the SKU.\n2. For A0 the answer is <value>, and for A3 it is <value>."

        def read_by(model):
            return json.dumps([body["messages"] for body in server.requests if body["model"] == model])

        assert set(re.findall(r"of A(\d)", read_by("teacher"))) == set("01")
        assert set(re.findall(r"of A(\d)", read_by("weak"))) == set("2345678")
        (writing,) = [body["messages"][1]["content"] for body in server.requests if "tools" not in body]
        assert "Call: stock sku=A1\nResult: <value>" in writing and "107" not in writing

        server.requests.clear()
        status, printed = teach(server, "weak", *served(server, "students.other", "misled"))
        assert {body["model"] for body in server.requests} == {"misled"}
    assert (status, decision()) == (0, (False, {"weak": 1, "misled": -1})) and "out/draft.md" in printed
    assert not list(tmp_path.rglob("SKILL.md")) and (tmp_path / "out/draft.md").exists()
    assert "the answer is &lt;value&gt;" in (tmp_path / "out/report.html").read_text()


def test_an_outage_decides_nothing_and_the_same_command_goes_on(teach, tmp_path):
    down = True

    def flaky(body):
        return error(503) if down and "<skill" in body["messages"][0]["content"] else models(body)

    with chat_server(flaky) as server:
        assert teach(server, "able", "limit=1")[0] == 3 and not (tmp_path / "out/compare.json").exists()
        down = False
        server.requests.clear()
        status, printed = teach(server, "able", "limit=1")
    assert status == 0 and len(server.requests) == 2
    assert decision() == (False, {"able": 0}) and "6 tasks" in printed


def test_what_gives_no_skill_is_refused_with_the_fix(teach, cli, stock_suite):
    with chat_server(models) as server:
        for (status, printed), value in [
            (teach(server, "able", suite=stock_suite(train=2)), "split: test"),
            (teach(server, "able", "student.api_key_env=UNSET_KEY"), "student.api_key_env=UNSET_KEY"),
            (teach(server, "able", "limit=1", teacher="lost"), "out/teacher/report.html"),
            (cli("skill", "suite=shop", "out=out", "student=hf"), "teacher=…"),
        ]:
            assert status == 2 and value in printed


@pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("git")), reason="needs bubblewrap and git")
def test_on_a_library_the_teacher_may_read_the_source_and_the_students_may_not(teach, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTBENCH_CACHE", str(tmp_path.parent / "cache"))

    def agents(body):
        if "tools" not in body:
            return "Run it in bash.\n\n```sh\nrainlog total FILE\n```"
        if results(body):
            return "351.4 83.1 2025-01-25 49 35 22.6".replace(" ", " mm and ")
        has_skill = "<skill" in body["messages"][0]["content"]
        return calling("rainlog_total") if has_skill else calling("read", path="README.md")

    with chat_server(agents) as server:
        status, printed = teach(server, "weak", "revision=v2", "tier=clone", "limit=1", suite="rainlog")
    read = {body["model"]: results(body)[0] for body in reversed(server.requests) if results(body)}
    assert status == 0 and "# rainlog" in read["teacher"] and read["weak"].startswith("Error")
    assert "CLI, rainlog" in printed
