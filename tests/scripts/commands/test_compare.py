import json
import re

import pytest

from agentbench.errors import BadInput
from agentbench.scripts.commands.compare import compare, show
from tests.scoring.made_runs import passing


@pytest.fixture
def runs(tmp_path):
    return str(passing(tmp_path / "before", "1" * 10).path), str(passing(tmp_path / "after", "11" + "0" * 8).path)


def test_the_files_lie_in_out_beside_its_other_folders(tmp_path, runs, capsys):
    for _ in range(2):
        result = compare(*runs, str(tmp_path))
        assert show(result) == 0
    stored = json.loads((tmp_path / "compare.json").read_text())
    change = stored["metrics"]["success"]
    assert (change["before"], change["after"], change["delta"], change["p"]) == pytest.approx((1, 0.2, -0.8, 2 / 2**8))
    assert change["low"] < -0.8 < change["high"] < 0
    assert (stored["format"], stored["tasks"], len(stored["flipped"])) == (1, 10, 8)
    assert result.verdict("success") == "worse" and result.headline in (tmp_path / "report.html").read_text()
    assert re.search(r"\b0\D+8\D+t2, t3", capsys.readouterr().out)


def test_a_missed_threshold_gives_1_and_an_unfinished_run_3(tmp_path, runs):
    assert show(compare(*runs, str(tmp_path), require="success.high>=0")) == 1
    assert show(compare(runs[0], str(passing(tmp_path / "cut", "1-").path), str(tmp_path))) == 3


def test_nothing_of_the_user_s_is_overwritten(tmp_path, runs):
    (tmp_path / "report.html").write_text("<p>My own report</p>")
    page = tmp_path / "report.html"
    for out, place in [(tmp_path, f"{page}:"), (runs[1], f"out={runs[1]}:"), (page, f"out={page}:")]:
        with pytest.raises(BadInput, match=f"^{re.escape(place)}"):
            compare(*runs, str(out))
    assert (tmp_path / "report.html").read_text() == "<p>My own report</p>"
    assert not (tmp_path / "compare.json").exists()


def test_a_name_that_utf8_cannot_hold_is_kept(tmp_path):
    runs = [str(passing(tmp_path / name, "1", model={"name": name + "\udcff"}).path) for name in "ab"]
    assert show(compare(*runs, str(tmp_path))) == 0
    assert json.loads((tmp_path / "compare.json").read_text())["after"]["model"] == "b\udcff"
