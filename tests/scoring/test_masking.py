import base64

import pytest

from agentbench.records import CheckResult
from agentbench.scoring.masking import WITHHELD, Mask
from agentbench.scripts.commands.report import report
from tests.scoring.made_runs import leaky, whole_text

KEY = "Zx81" * 9


@pytest.mark.parametrize(
    "text",
    [
        f"use hf_{KEY} now",
        f'"line\\nsk-{KEY}"',
        f"ghp_{KEY}",
        f"Authorization: Bearer {KEY}",
        f"postgres://me:{KEY}@db/shop",
        f"https://example.com/?api_key={KEY}&page=2",
        f'{{"password": "two {KEY}"}}',
        f'"{{\\"client_secret\\": \\"{KEY}\\"}}"',
        f"export GITHUB_TOKEN={KEY}",
        f"AWS_SECRET_ACCESS_KEY = {KEY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}",
    ],
)
def test_a_secret_is_known_by_its_shape_or_by_what_it_is_called(text):
    assert "Zx81" not in Mask()(text) and "[secret]" in Mask()(text)


@pytest.mark.parametrize(
    "text",
    ["max_tokens=100000", "the token limit", "task-0123456789-0123456789", "Password: required", "http://a:8000/b"],
)
def test_ordinary_text_is_left_alone(text):
    assert Mask()(text) == text


def test_the_values_of_secret_variables_and_the_home_folder_are_masked(monkeypatch):
    for name, value in {"SHOP_API_KEY": "plain/words", "USE_TOKEN": "true", "HOME": "/home/ada"}.items():
        monkeypatch.setenv(name, value)
    assert Mask()("true plain%2Fwords /home/ada/runs /home/adam") == "true [secret] ~/runs /home/adam"


def test_half_of_a_secret_is_dropped_from_a_reason(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    check = CheckResult(name="outcome", passed=False, reason=f'Stray: "use {KEY[:30]}… was added.')
    assert Mask().reason(check) == 'Stray: "use … was added.'


@pytest.mark.parametrize(
    ("name", "reason", "masked"),
    [
        ("answer", 'It was "Blue Heron".', 'It was "[private]".'),
        ("answer", 'It was "Blue Her…".', WITHHELD),
        ("outcome", 'Stray: {"salary": 91000} was removed.', WITHHELD),
        ("was_polite", "It told Ada her salary.", WITHHELD),
    ],
)
def test_beside_private_data_a_reason_that_reads_the_state_or_is_cut_is_withheld(tmp_path, name, reason, masked):
    mask = Mask([leaky(tmp_path, {"t": ["rain"]})])
    assert mask.reason(CheckResult(name=name, passed=False, reason=reason)) == masked


@pytest.mark.parametrize("out", ["page.html", "table.csv", "comment.md"])
def test_no_form_of_a_private_value_is_left_in_a_masked_report(tmp_path, out):
    encoded = base64.b64encode(b"Blue Heron").decode()
    for name in ("Blue Heron", "other"):
        leaky(tmp_path / "runs" / name, {"about Blue Heron": ["BLUE-HERON price"], "t2": [encoded], "t3": ["rain"]})
    plain, masked = (
        whole_text(report(str(tmp_path / "runs"), str(tmp_path / out), mask=m).path) for m in (False, True)
    )
    assert "Blue Heron" in plain and "[private]" in masked
    assert not [part for part in ("heron", "is blue", encoded.lower()) if part in masked.lower()]
