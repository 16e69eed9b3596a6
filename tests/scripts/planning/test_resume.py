"""A resume is the same experiment, or is refused."""

import os
import py_compile
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import agentbench
from agentbench import BadInput, Run, ServerModel
from agentbench.config_changes import tool_changes
from tests.chat_server import calling, chat_server, completion, error, results

TOOLS = '''
import json
from pathlib import Path

API_KEY = "k3y-0123456789abcdef"
UNITS = json.loads((Path(__file__).parent / "units.json").read_text())


def stock(sku: str) -> int:
    """Units in stock."""
    from spare import EXTRA

    return UNITS[sku] + EXTRA


def checked(trajectory, tools):
    return True
'''
SUITE = """
tools: [{python: tools.py, include: stock, read_only: stock, max_output: 500}]
system: Be brief.
tasks:
  - {id: a, split: test, prompt: "Stock of A1?", expected: 7, check: "tools.py:checked"}
  - {id: b, split: test, prompt: "Stock of A2?", expected: 9}
"""


class Served:
    """A model behind a server, which can go down at the second step of the task about A2."""

    def __init__(self):
        self.name, self.down, self.url = "m-0501", True, ""

    def __call__(self, body):
        sku = (re.search(r"A\d", str(body["messages"])) or [""])[0]
        if self.down and results(body) and sku == "A2":
            return error(503)
        return completion(results(body)[0] if results(body) else calling("stock", sku=sku), model=self.name)

    def run(self, suite="suite.yaml", out="out", **settings):
        model = ServerModel(name="m", base_url=self.url, retries=0)
        return agentbench.run(suite=suite, model=model, out=out, concurrency=1, wandb={"mode": "disabled"}, **settings)

    def sharded(self, cli):
        model = "model=openai", f"model.base_url={self.url}", "model.name=m", "model.retries=0"
        return cli("run", *model, "suite=suite.yaml", "wandb.mode=disabled", "out=out", "shards=2")


@pytest.fixture
def served(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    files = {"tools.py": TOOLS, "spare.py": "EXTRA = 0\n", "units.json": '{"A1": 7, "A2": 9}', "suite.yaml": SUITE}
    for name, text in files.items():
        Path(name).write_text(text)
    script = Served()
    with chat_server(lambda body: script(body)) as server:
        script.url = server.url
        yield script


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def stored(folder="out"):
    return {file: file.read_bytes() for file in Path(folder).rglob("*.*") if file.is_file()}


@pytest.mark.parametrize("finished", [False, True])
def test_a_change_to_the_tools_is_refused_by_name_until_it_is_undone(served, finished):
    served.down = not finished
    assert served.run().unfinished == (not finished)
    before, served.down = stored(), False
    for name, old, new, named in [
        ("tools.py", "+ EXTRA", "- EXTRA", "tools.py"),
        ("spare.py", "0", "1", "spare.py"),
        ("units.json", "9", "8", "units.json"),
        ("suite.yaml", "500", "400", r"max_output\D+500\D+400"),
        ("suite.yaml", "500}", "500, timeout: 5}", "timeout"),
        ("suite.yaml", "brief", "kind", "system"),
    ]:
        edit(name, old, new)
        with pytest.raises(BadInput, match=named):
            served.run()
        edit(name, new, old)
    assert stored() == before
    assert served.run().metrics["success"].value == 1


def test_an_edit_that_keeps_a_file_s_size_and_time_is_what_runs(served):
    served.down = False
    for name, old, new in [("spare.py", "0", "1"), ("tools.py", "+ EXTRA", "- EXTRA")]:
        py_compile.compile(name)
        before = Path(name).stat()
        edit(name, old, new)
        os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    served.run()
    assert sorted(episode.answer for episode in Run.open("out").trajectories()) == ["6", "8"]


def test_an_edit_in_code_outside_the_suite_s_folder_is_refused(served, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # the module is imported here too, for its check
    Path("../app").mkdir()
    Path("spare.py").rename("../app/spare.py")
    Path("../app/early.py").write_text("LIMIT = 0")
    edit("tools.py", "import json", f"import json, sys\nsys.path.insert(0, {str(Path('../app').resolve())!r})")
    edit("tools.py", "API_KEY =", "import early\nAPI_KEY =")
    served.run()
    for name in ("early.py", "spare.py"):  # the second is imported only by a call
        edit(f"../app/{name}", "0", "1")
        with pytest.raises(BadInput, match=name):
            served.run()


def test_a_move_a_new_key_and_formatting_are_no_change(served, monkeypatch):
    served.run()
    edit("tools.py", "k3y-0123456789abcdef", "k3y-fedcba9876543210")
    edit("tools.py", "return UNITS[sku] + EXTRA", "return (  # a comment\n        UNITS[sku]\n        + EXTRA\n    )")
    edit("units.json", ", ", ",\n")
    edit("suite.yaml", "tools.py, ", "./tools.py, allow_writes: true, ")
    Path("tools.py").write_bytes(b"\xef\xbb\xbf" + Path("tools.py").read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir("..")
    shutil.move("project", "moved")
    served.down = False
    summary = served.run(Path("moved/suite.yaml").resolve(), "moved/out")
    assert (summary.unfinished, summary.metrics["success"].value) == (0, 1)


def test_two_runs_tell_how_their_tools_differ(served):
    served.run(out="one")
    edit("spare.py", "0", "1")
    served.run(out="two")
    one, two = Run.open("one").config, Run.open("two").config
    assert [len(tool_changes(one, other)) for other in (one, two, {"provenance": {}})] == [0, 1, 0]


@pytest.mark.parametrize("only_a_journal", [False, True])
def test_another_model_behind_the_same_name_adds_nothing(served, only_a_journal):
    if only_a_journal:
        edit("suite.yaml", "id: a, split: test", "id: a, split: train")
    served.run()
    records = {file: data for file, data in stored().items() if file.parent.name in ("steps", "trajectories")}
    served.name, served.down = "m-0801", False
    with pytest.raises(BadInput, match=r"m-0501.*m-0801"):
        served.run()
    assert records.items() <= stored().items()
    served.name = "m-0501"
    assert served.run().unfinished == 0


def test_another_model_is_found_even_if_no_request_fits_it(served, monkeypatch):
    served.run()
    too_long = error(400, "This model's maximum context length is 8 tokens")
    monkeypatch.setattr(
        Served, "__call__", lambda _, body: too_long if "tools" in body else completion("OK", model="x")
    )
    with pytest.raises(BadInput, match="m-0501"):
        served.run()


def test_a_model_that_changes_within_one_run_is_recorded(served, monkeypatch):
    names = iter("xxyy")
    monkeypatch.setattr(Served, "__call__", lambda *_: completion("7", model=next(names) + next(names)))
    assert served.run().unfinished == 0
    assert Run.open("out").config["provenance"]["served_by"] == ["xx", "yy"]


def test_shards_share_one_model_and_one_version_of_the_tools(cli, served):
    assert served.sharded(cli)[0] == 3
    served.down = False
    edit("spare.py", "0", "1")
    status, printed = served.sharded(cli)
    assert (status, "spare.py" in printed) == (2, True)
    edit("spare.py", "1", "0")
    shutil.rmtree("out/.shards/2-of-2")  # so it has no reply of its own to go by
    served.name = "m-0801"
    assert served.sharded(cli)[0] == 2
    served.name = "m-0501"
    assert served.sharded(cli)[0] == 0
    assert Run.open("out").config["provenance"]["served_by"] == ["m-0501"]


def test_a_folder_with_no_fingerprints_resumes_and_is_guarded_from_then_on(served):
    served.run()
    config = yaml.safe_load(Path("out/config.yaml").read_text())
    for key in ("inputs", "tools_outline", "served_by"):
        del config["provenance"][key]
    config["provenance"]["tools_hash"] = "of less of each docstring"
    Path("out/config.yaml").write_text(yaml.safe_dump(config))
    edit("tools.py", "Units in", "Boxes in")
    with pytest.raises(BadInput, match="tools_hash"):
        served.run()
    edit("tools.py", "Boxes in", "Units in")
    served.down = False
    assert [served.run().unfinished for _ in range(2)] == [0, 0]
    edit("spare.py", "0", "1")
    with pytest.raises(BadInput, match=r"spare\.py"):
        served.run()
