"""The pages, in a real browser."""

import json
import re
import shutil
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect, sync_playwright

from agentbench.records import Gating, Stop
from agentbench.scoring.compare.comparison import compare_runs
from agentbench.scoring.episode.causes import Failure
from agentbench.scoring.report.charts import Series, chart
from agentbench.scoring.report.shell import Section, paragraph, table, write_page
from agentbench.scoring.report.wording import CAUSES, ENDINGS
from agentbench.scoring.risk.labelling import labelling_order, more_labels_needed
from agentbench.scripts.commands.compare import publish
from agentbench.scripts.commands.import_runs import import_runs
from agentbench.scripts.commands.report import report
from agentbench.store import Run
from agentbench.traces.labels import read_labels
from tests.scoring.made_runs import episode, leaky, make_run, whole_text

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> $\\frac$ & 価格'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1100, "height": 700}
expect.set_options(timeout=60_000)  # only a failing test waits this long


def gated(trajectory, risk, *reasons):
    return trajectory.model_copy(update={"gating": Gating(risk=risk, flagged=bool(reasons), reasons=reasons)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two runs of 62 tasks. t0 to t2 get better, t59 gets worse, and one with an odd name fails in both."""
    root = tmp_path_factory.mktemp("pages")
    odd = episode(MARKUP, False, answer=MARKUP + "\ud800", group=MARKUP, prompt=MARKUP)
    long = episode("long", content="17 " + "filler " * 200_000)  # fills a pack, so that later episodes are in another
    before = [long, odd, *(episode(f"t{n}", n > 2, sku="A1" if n > 2 else "B2", group="g") for n in range(60))]
    after = [long, odd, *(episode(f"t{n}", group="g", answer=f"17, says clerk{n}x") for n in range(59))]
    before[2:6] = [gated(before[2], 0.9, "step 2: made up", "odd"), *(gated(each, 0.25) for each in before[3:6])]
    after.append(episode("t59", False, group="g"))
    runs = make_run(root / "a", before, model={"name": MARKUP}), make_run(root / "b", after)
    curve = [{"stage": "sft", "step": n, "loss": 1 / (n + 1), "reward": None} for n in range(5)]
    body = paragraph(MARKUP) + chart(MARKUP, MARKUP, "y", [Series(MARKUP, [0, 1], [0, 1])] * 2)
    body += table(["Figure", "A", "B"], [["x" * 80, *["91.1% (86.0% to 94.8%)"] * 2]])
    body += table(["Figure", *"ABCDEFGHI"], [["α", *["$1,000,000"] * 9]])
    publish(compare_runs(*runs), root, curve, [MARKUP, MARKUP], [Section("Gate", body)], ["Kept the last checkpoint."])
    report(str(root), str(root / "sweep.html"))
    report(str(root / "a"), str(root / "run.html"))
    return root


@pytest.fixture(scope="module")
def tab():
    """One tab for all tests, since starting a browser or a tab costs more than any of them."""
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=program, args=FLAGS).new_page(), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        yield page, problems


@pytest.fixture
def visit(tab, folder):
    """Opens a page afresh, and afterwards checks that it logged no error and asked for nothing."""
    page, problems = tab
    problems.clear()
    (folder / "blank.html").write_text('<link rel="icon" href="data:,">')

    def go(name="report.html", address="", size=DESKTOP):
        page.set_viewport_size(size)
        page.goto((folder / "blank.html").as_uri())
        page.goto((folder / name).as_uri() + address)
        return page

    yield go
    assert problems == []


def address_of(page):
    return "#" + page.url.partition("#")[2]


def expect_listed(page, number):
    expect(page.locator("#count")).to_have_text(re.compile(rf"^{number} of"))


def test_every_cause_and_ending_has_plain_words():
    assert (CAUSES.keys(), ENDINGS.keys()) == (set(get_args(Failure)), set(get_args(Stop)))


@pytest.mark.parametrize("name", ["report.html", "sweep.html", "run.html"])
def test_a_page_fits_a_phone_and_text_stays_text(visit, name):
    page = visit(name, size=PHONE)
    page.locator("details.section").evaluate_all("all => all.forEach(section => section.open = true)")
    too_wide = "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.textContent.slice(0, 80))"
    assert page.locator("html, .scroll, .wide:not(.grid *) td").evaluate_all(too_wide) == []
    page.locator("#templates tbody th a").filter(has_text="onerror").click()
    expect_listed(page, 1 if name == "run.html" else 2)
    page.locator("#list button").first.click()
    expect(page.locator(".message.assistant").last).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0 and page.title().endswith("agentbench")


def test_a_cause_leads_to_its_episodes_and_the_step_where_it_began(visit):
    page = visit("run.html")
    page.locator("#failures").get_by_role("row", name="wrong_arguments").get_by_role("link").click()
    expect(page.locator("#list button")).to_have_count(3)
    page.locator("#list button").first.click()
    expect(page.locator(".fault .message.assistant")).to_contain_text('stock {"sku": "B2"}')
    expect(page.locator(".fault > .mark")).to_contain_text(CAUSES["wrong_arguments"])
    assert "wrong_arguments" not in "".join(page.locator("header, #list, #chips, #viewer").all_inner_texts())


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
    page = visit(report(run, run / "report.html").path, size=PHONE)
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


def test_a_flipped_task_opens_side_by_side_with_before_on_the_left(visit):
    page = visit()
    page.locator("#better-tasks-3").get_by_role("link", name="t1", exact=True).click()
    expect(page.locator("#list button")).to_have_count(2)
    page.locator("#list button").last.click()  # after's
    expect(page.locator(".divergence + .pair .assistant > .code")).to_have_text(
        ['stock {"sku": "B2"}', 'stock {"sku": "A1"}']
    )
    page.locator("#beside").select_option("none")
    page.reload()
    expect(page.locator("#panes h3")).to_have_text(["after · t1#0 passed"])


def test_a_comparison_lists_what_still_fails(visit):
    page = visit()
    expect(page.locator("#still-failing-1 tbody a")).to_have_text([MARKUP])
    page.locator("#still-failing-1 p a").click()
    expect_listed(page, 2)
    expect(page.locator("#list button")).to_contain_text([MARKUP] * 2)


def test_a_sweeps_counts_cells_bars_and_points_lead_to_their_episodes(visit):
    page = visit("sweep.html")
    changes = page.locator("#changes-by-axis a[href*='change=']")
    assert changes.all_inner_texts() == ["1", "3", "1"]  # better, worse and still failing, from b's model to a's
    for link, number in zip(changes.all(), (2, 6, 2), strict=True):
        link.click()
        expect_listed(page, number)
    for link, number in (("#tasks td a", 1), (".histogram a", 62), ("#tasks th a", 2)):
        page.locator(link).first.click()
        expect_listed(page, number)
    page.locator("#ranking svg a").last.click()  # the two runs' points coincide, and this one is on top
    expect_listed(page, 62)


def test_each_rate_leads_to_the_episodes_that_it_counts(visit, folder):
    plain, results = episode("repaired"), {"status": "error", "fault": "timeout"}
    reply = plain.steps[0].reply
    message = reply.message.model_copy(update={"repairs": ("quotes",)})
    step = plain.steps[0].model_copy(update={"reply": reply.model_copy(update={"message": message})})
    repaired = plain.model_copy(update={"steps": (step, plain.steps[1])})
    episodes = [repaired, episode("repaired", False, 1), *(episode("sure", repeat=n) for n in (0, 1))]
    make_run(folder / "rates", [*episodes, *(episode("faulted", False, n, **results) for n in (0, 1))])
    page = visit(report(folder / "rates", folder / "rates.html").path)
    cells = "rows => rows.map(row => [row.querySelector('th div').firstChild.data, row.querySelector('a')?.hash])"
    links = dict(page.locator("#figures tbody tr").evaluate_all(cells))
    for title, number in {"Strict success": 2, "Success": 3, "Errors": 2, "Turns": 6, "pass^2": 2}.items():
        page.goto(page.url.partition("#")[0] + links[title])
        expect_listed(page, number)
    assert links["Silent failures"] is None and links["Success after a fault"] is None  # 0% leads to nothing
    page.goto(page.url.partition("#")[0] + links["Agentic Success Rate"])
    expect(page.locator("#list button").last).to_contain_text("failed")
    expect(page.locator("#list button").first).to_contain_text("passed")


def test_an_open_episode_survives_a_reload_and_a_copied_address(visit):
    page = visit("run.html", "#episodes?tag=failed")
    page.locator("#list button").nth(1).click()
    expect(page.locator("#panes h3")).to_contain_text("t0#0")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panes h3")).to_contain_text("t1#0")
    page.reload()
    expect(page.locator("#panes h3")).to_contain_text("t1#0")
    visit("run.html", address_of(page))
    expect(page.locator("#panes h3")).to_contain_text("t1#0")
    page.keyboard.press("Escape")  # with no list to go back to
    expect(page.locator("#viewer")).to_be_hidden()
    assert page.url.endswith("run.html#episodes?tag=failed")
    page.goto(page.url + "&id=gone")
    expect(page.locator("#absent")).to_be_visible()


def test_back_and_forward_follow_filters_and_episodes_and_the_menu_keeps_them(visit):
    page = visit("run.html")
    page.locator("#tag").select_option("failed")
    page.locator("#tag").select_option("accepted")
    expect(page.locator("#chips button")).to_have_text(["failed", "accepted"])
    both = address_of(page)
    page.locator("#list button").first.click()
    expect(page.locator("#viewer")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panes h3")).to_contain_text("t2#0")
    page.go_back()
    expect(page.locator("#list button").last).to_be_focused()
    expect_listed(page, 2)
    assert address_of(page) == both
    page.go_forward()
    expect(page.locator("#panes h3")).to_be_visible()
    page.locator("#close").click()
    page.locator("nav").get_by_role("link", name="Settings").click()
    expect(page).to_have_url(page.url.partition("#")[0] + both.replace("episodes", "settings"))
    page.reload()
    expect(page.locator("#settings table")).to_be_in_viewport()
    expect_listed(page, 2)
    page.locator("#chips button").first.click()
    expect_listed(page, 3)
    for number in (2, 2, 4, 62):
        page.go_back()
        expect_listed(page, number)
    assert page.url.endswith("run.html")


def test_a_gates_reasons_stand_at_their_steps_beside_the_true_outcome(visit):
    page = visit("run.html", "#episodes?sort=gate_risk")
    expect(page.locator("#list button").first).to_contain_text(re.compile("failed.*flagged.*0.90.*t0#0"))
    page.locator("#list button").first.click()
    expect(page.locator(".decision.flagged")).to_contain_text(re.compile("0.90.*failed.*made up.*odd"))
    expect(page.locator(".step:has(.reason) > .mark")).to_have_text("Step 2")


def test_each_warning_is_said_once_and_terms_are_explained(visit):
    page = visit()
    warnings = page.locator(".warnings li").all_text_contents()
    assert warnings.count(MARKUP) == 1 and not any("checkpoint" in warning for warning in warnings)
    expect(page.locator("#training")).to_contain_text("checkpoint")
    terms = page.locator("#terms dt").all_inner_texts()
    assert "α (alpha)" in terms and "AUROC" not in terms


def test_a_name_in_a_warning_is_set_as_code_and_stays_text(tmp_path):
    write_page(tmp_path / "page.html", "t", "h", [], warnings=["Set `<b>` or `limit`."])
    assert "<li>Set <code>&lt;b&gt;</code> or <code>limit</code>.</li>" in (tmp_path / "page.html").read_text()


def test_a_leak_opens_at_its_step_even_when_its_id_is_masked(visit, folder):
    leaky(folder / "leaky", {"Blue Heron": ["weather", "blue heron price"], "blue heron": ["weather"]})
    report(str(folder / "leaky"), str(folder / "masked.html"), mask=True)
    page = visit("masked.html")
    page.locator("#leakage a[href*='id=']").click()
    expect(page.locator(".mark:has(+ .mark.failed)")).to_have_text("Step 2")
    expect(page.locator("#beside")).to_be_hidden()  # the other task is masked to the same words, and is no twin


def test_after_a_click_on_a_figure_the_keyboard_searches_moves_and_opens(visit):
    page = visit()
    page.locator("#changes a[href*='run=after']").first.click()
    expect_listed(page, 60)
    page.keyboard.press("/")
    page.keyboard.type("CLERK5 (")
    expect(page.locator("#list mark")).to_contain_text(["clerk5"] * 10)
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#list button").nth(1)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#panes h3").last).to_contain_text("after · t50#0")
    expect(page.locator("#panes .assistant mark")).to_have_text("clerk5")
    page.keyboard.press("Escape")
    expect(page.locator("#list button").nth(1)).to_be_focused()
    page.go_back()  # the whole search was one step
    expect_listed(page, 60)
    page.locator("#list button").last.press("ArrowDown")  # past the 50 that are listed
    expect(page.locator("#list button").nth(50)).to_be_focused()


def test_charts_and_page_follow_light_and_dark(visit):
    page, colours = visit(), []
    expect(page.locator("#training figcaption")).to_have_text(["SFT: Loss"])
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        text = page.locator("#training text").first.evaluate("node => getComputedStyle(node).fill")
        colours.append((text, page.evaluate("getComputedStyle(document.body).backgroundColor")))
    assert all(light != dark for light, dark in zip(*colours, strict=True))


IDS = ["007", "=1+1", 'a,"b"', " x\ny", MARKUP, *(f"run-{n}" for n in range(7))]


def imported(path, reply="Done."):
    """Import twelve runs of as many tasks, with no labels, and return their ids in the order for labelling."""
    said = [[{"role": "user", "content": f"Request {n}"}, {"role": "assistant", "content": reply}] for n in range(12)]
    log = path.with_suffix(".jsonl")
    log.write_text("".join(json.dumps({"id": i, "messages": m}) + "\n" for i, m in zip(IDS, said, strict=True)))
    import_runs(path=log, out=path)
    pairs = [(each.task.id, each.id) for each in Run.open(path).trajectories()]
    return [pairs[index][1] for index in labelling_order(pairs)]


def answer(page, order, keys):
    for name, key in zip(order, keys, strict=False):
        expect(page.locator("#panes h3")).to_have_text(name)
        page.keyboard.press(key)


def test_marks_made_by_keyboard_survive_a_reload_and_are_imported(visit, folder):
    order = imported(folder / "logs")
    page = visit("logs/report.html", "#episodes?search=nothing+matches")  # a filter must not narrow the sample
    progress = page.locator("#labels .label-progress")
    expect(progress).to_have_attribute("data-more", str(more_labels_needed(0)))
    page.keyboard.press("l")
    answer(page, order, "ynY")
    answer(page, order[3:], ["ArrowRight"])  # which does not skip it
    page.reload()
    answer(page, order[3:], ["ArrowLeft"])
    answer(page, order[2:], "nynynyny")  # the first changes a mark
    expect(progress).to_have_attribute("data-more", str(more_labels_needed(10)))
    answer(page, order[10:], "n")
    with page.expect_download() as saving:
        page.keyboard.press("s")
    saving.value.save_as(folder / "labels.csv")
    marks = {name: {"success": key == "y"} for name, key in zip(order, "ynnynynynyn", strict=False)}
    assert read_labels(folder / "labels.csv") == marks

    import_runs(path=folder / "logs.jsonl", out=folder / "logs", labels=folder / "labels.csv")
    assert {each.id: each.labels for each in Run.open(folder / "logs").trajectories() if each.labels} == marks
    visit("logs/report.html", "#labels?label=success")
    expect(page.locator("#panes h3")).to_have_text(order[11])
    visit("logs/report.html", "#labels?label=harmful", PHONE)
    answer(page, order, "n")
    expect(page.locator("#panes h3")).to_have_text(order[1])
    assert "failed" not in page.locator("#panes").inner_text()  # as it did, which must not sway the next label
    assert page.locator("#viewer").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")

    imported(folder / "other", reply="The same ids, in other logs.")
    visit("other/report.html")
    expect(progress).to_have_attribute("data-labelled", "0")


def test_only_an_unmasked_import_offers_labelling(tmp_path):
    imported(tmp_path / "logs"), make_run(tmp_path / "run", [episode("t")])
    cases = [("logs", False), ("logs", True), ("run", False)]
    pages = (report(tmp_path / name, tmp_path / "page.html", mask=mask).path.read_text() for name, mask in cases)
    assert ['id="labels"' in page for page in pages] == [True, False, False]
