"""The pages, in a real browser."""

import shutil
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect, sync_playwright

from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.episode.causes import Failure
from agentbench.scoring.report.charts import Series, chart
from agentbench.scoring.report.sections import CAUSES
from agentbench.scoring.report.shell import Section, paragraph
from agentbench.scripts.commands.compare import publish
from agentbench.scripts.commands.report import report
from tests.scoring.made_runs import episode, leaky, make_run, whole_text

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> $\\frac$ & 価格'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    odd = episode(MARKUP, False, answer=MARKUP + "\ud800", group=MARKUP, prompt=MARKUP)
    long = episode("long", content="17 " + "filler " * 200_000)  # fills a pack, so that later episodes are in another
    before = [long, odd, *(episode(f"t{n}", n > 2, sku="A1" if n > 2 else "B2", group="g") for n in range(60))]
    after = [long, odd, *(episode(f"t{n}", group="g", answer=f"17, says clerk{n}x") for n in range(60))]
    runs = make_run(root / "a", before, model={"name": MARKUP}), make_run(root / "b", after)
    curve = [{"stage": "sft", "step": n, "loss": 1 / (n + 1), "reward": None} for n in range(5)]
    more = Section("Gate", paragraph(MARKUP) + chart(MARKUP, MARKUP, "y", [Series(MARKUP, [0, 1], [0, 1])] * 2))
    publish(compare_runs(*runs), root, curve, [MARKUP], [more])
    report(str(root), str(root / "sweep.html"))
    report(str(root / "a"), str(root / "run.html"))
    return root


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, folder):
    """Opens a page, and afterwards checks that it logged no error and asked for nothing."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))

    def go(name="report.html"):
        page.goto((folder / name).as_uri())
        return page

    yield go
    page.close()
    assert problems == []


def test_every_cause_has_an_explanation():
    assert CAUSES.keys() == set(get_args(Failure))


@pytest.mark.parametrize("name", ["report.html", "sweep.html", "run.html"])
def test_a_page_fits_a_phone_and_text_stays_text(visit, name):
    page = visit(name)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#templates").get_by_role("row").filter(has_text="onerror").last.get_by_role("link").first.click()
    expect(page.locator("#count")).to_contain_text("1 of")
    page.locator("#list button").click()
    expect(page.locator(".message.assistant").last).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0 and page.title().endswith("agentbench")


def test_a_cause_leads_to_its_episodes_and_the_step_where_it_began(visit):
    page = visit("run.html")
    page.locator("#failures").get_by_role("row", name="wrong_arguments").get_by_role("link").click()
    expect(page.locator("#list button")).to_have_count(3)
    page.locator("#list button").first.click()
    expect(page.locator(".fault .message.assistant")).to_contain_text('stock {"sku": "B2"}')
    expect(page.locator(".fault > .mark")).to_contain_text("wrong_arguments")


@pytest.mark.parametrize(
    ("task", "marks", "shown"),
    [
        ("right", ["passed"] * 3, "close_ticket(id=1)"),
        ("wrong-tool", ["failed"], "delete_ticket in place of reopen_ticket"),
        ("undecided", ["unfinished"], "KeyError"),
    ],
)
def test_an_episode_opens_with_each_checks_verdict_and_fits_a_phone(visit, folder, task, marks, shown):
    run = shutil.copytree(Path(__file__).parents[2] / "stored/format-2/run", folder / task)
    page = visit(report(run, run / "report.html").path)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#list button").filter(has_text=f"{task}#0").click()
    expect(page.locator(".checks li")).to_have_class(marks)
    expect(page.locator("#panes")).to_contain_text(shown)
    assert page.locator("#panes").evaluate("panes => panes.scrollWidth <= panes.clientWidth")


def test_a_refusal_task_shows_its_answer_and_not_its_pattern(tmp_path):
    trajectory = episode("t")
    task = trajectory.task.model_copy(update={"expected": "(unable|cannot)", "match": "regex", "answer": "I cannot."})
    make_run(tmp_path / "run", [trajectory.model_copy(update={"task": task})])
    text = whole_text(report(tmp_path / "run", tmp_path / "page.html").path)
    assert "I cannot." in text and "unable|" not in text


def test_a_flipped_task_opens_side_by_side_at_its_first_divergence(visit):
    page = visit()
    page.get_by_role("link", name="t1", exact=True).click()
    expect(page.locator("#list button")).to_have_count(2)
    page.locator("#list button").first.click()
    expect(page.locator(".divergence + .pair .assistant > .code")).to_have_text(
        ['stock {"sku": "B2"}', 'stock {"sku": "A1"}']
    )


def test_an_axis_leads_to_the_tasks_that_it_changed(visit):
    page = visit("sweep.html")
    page.locator("#changes-by-axis a[href*='change=']").click()
    expect(page.locator("#count")).to_contain_text("6 of 124 episodes")


def test_the_grid_the_bars_and_the_points_lead_to_their_episodes(visit):
    page = visit("sweep.html")
    page.locator("#tasks td a").first.click()
    expect(page.locator("#count")).to_have_text("1 of 124 episodes, of task t0")
    page.locator(".histogram a").first.click()
    expect(page.locator("#count")).to_have_text("62 of 124 episodes, with tokens from 1,020 to 1,020")
    page.locator("#ranking svg a").first.click()
    expect(page.locator("#count")).to_have_text("62 of 124 episodes")


def test_a_leak_opens_at_its_step_even_when_its_id_is_masked(visit, folder):
    leaky(folder / "leaky", {"Blue Heron": ["weather", "blue heron price"], "blue heron": ["weather"]})
    report(str(folder / "leaky"), str(folder / "masked.html"), mask=True)
    page = visit("masked.html")
    page.locator("#leakage a[href*='id=']").click()
    expect(page.locator(".mark:has(+ .mark.failed)")).to_have_text("Step 2")
    expect(page.locator("#beside")).to_be_hidden()  # the other task is masked to the same words, and is no twin


def test_the_keyboard_alone_searches_opens_and_moves(visit):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type("CLERK59X")
    expect(page.locator("#list button")).to_have_count(1)
    page.locator("#clear").press("Enter")
    expect(page.locator("#count")).to_have_text("124 of 124 episodes")
    page.locator("#more").press("Enter")
    page.locator("#list button").nth(99).press("Enter")
    expect(page.locator("#panes h3").first).to_contain_text("after · t47#0")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panes h3").first).to_contain_text("before · t48#0")
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()


def test_charts_and_page_follow_light_and_dark(visit):
    page, colours = visit(), []
    expect(page.locator("#training figcaption")).to_have_text(["SFT: Loss"])
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        text = page.locator("#training text").first.evaluate("node => getComputedStyle(node).fill")
        colours.append((text, page.evaluate("getComputedStyle(document.body).backgroundColor")))
    assert all(light != dark for light, dark in zip(*colours, strict=True))
