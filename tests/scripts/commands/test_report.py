import html
import re

import pytest

from agentbench.errors import BadInput
from agentbench.scoring.report.ranking import Ranking
from agentbench.scoring.report.reported_run import ReportedRun
from agentbench.scripts.commands.report import report, show
from agentbench.store import Run
from tests.scoring.made_runs import episode, make_run, passing


def priced(name, price):
    return {"name": name, "price": {"input": price, "output": price}}


def test_a_sweep_names_its_leader(tmp_path):
    (
        passing(tmp_path / "a", "0" * 12, model={"name": "weak"}),
        passing(tmp_path / "b", "1" * 12, model={"name": "strong"}),
    )
    result = report(str(tmp_path), str(tmp_path / "sweep.html"))
    assert re.match("strong.*100.0%", result.headline) and "weak" not in result.headline and show(result) == 0


def test_a_tie_is_told_as_a_tie_with_the_cheaper_model(tmp_path):
    for name, outcomes, price in [("dear", "1" * 12, 9), ("cheap", "1" * 10 + "00", 1), ("weak", "0" * 12, 2)]:
        passing(tmp_path / name, outcomes, model=priced(name, price))
    result = report(str(tmp_path), str(tmp_path / "sweep.html"))
    assert re.findall("dear|cheap|weak", result.headline) == ["dear", "cheap", "cheap"]  # best, tied, cheapest
    page = result.path.read_text()
    assert (page.count("<td>=1</td>"), page.count("<td>3</td>"), page.count("<small>best trade-off")) == (2, 1, 2)


def test_runs_with_no_task_in_common_are_not_ranked(tmp_path):
    passing(tmp_path / "a", "1"), make_run(tmp_path / "b", [episode("other", False)])
    ranking = Ranking([ReportedRun.load(run) for run in Run.find(tmp_path)])
    assert [contender.rank for contender in ranking.by_run] == [None, None]
    assert report(str(tmp_path), str(tmp_path / "sweep.html")).headline == ranking.answer


def test_unfinished_and_mismatched_runs_are_told_at_the_top(tmp_path):
    passing(tmp_path / "seed=1", "111"), passing(tmp_path / "seed=2", "--")
    result = report(str(tmp_path), str(tmp_path / "new" / "sweep.html"))
    top = result.path.read_text().partition("<nav")[0]
    (mismatch,), (outage,) = result.notes, result.runs["seed=2"].notes
    assert mismatch in html.unescape(top) and f"seed=2: {outage}" in top
    assert show(result) == 3


def test_a_run_with_no_episode_yet_has_a_page(tmp_path):
    make_run(tmp_path / "run", [], provenance={"planned": 4})
    assert "4 of 4" in report(str(tmp_path / "run"), str(tmp_path / "page.html")).path.read_text()


@pytest.mark.parametrize(
    ("runs", "out", "place"),
    [
        ("missing", "page.html", "/missing: "),
        ("run", "run", "/run/report.html"),
        ("run", "run/config.yaml", "^/.*/run/config.yaml: "),
        ("run", "run/config.yaml/page.html", "page.html: .*/run/config.yaml "),
    ],
)
def test_a_bad_path_is_refused(tmp_path, runs, out, place):
    passing(tmp_path / "run", "1")
    with pytest.raises(BadInput, match=place):
        report(str(tmp_path / runs), str(tmp_path / out))
