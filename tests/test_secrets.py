import json
from urllib.parse import quote_plus

import pytest

from agentbench.errors import BadInput
from agentbench.secrets import (
    environment_secrets,
    find_secrets,
    is_variable,
    mark_secret_variable,
    note_variable,
    redact,
    refuse_secrets,
    scrubber,
)

KEY = "made-up-4f9a1c77e2b0"


@pytest.mark.parametrize("name", ["HF_TOKEN", "SHOP_API_KEY", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "STRIPE_KEY"])
def test_a_variable_is_known_by_its_name(name, monkeypatch):
    monkeypatch.setenv(name, f"{KEY}\n")
    assert environment_secrets()[KEY] == name


def test_the_password_in_an_address_is_a_key(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://shop:{KEY}@localhost/shop")
    assert redact(f"login with {KEY} failed") == "login with [secret] failed"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "not-needed"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SORT_KEY", "order_2024"),
        ("SSH_PRIVATE_KEY", __file__),
        ("MAX_TOKEN", "100000000"),
        ("TOKENIZER", "Qwen3-4B-Instruct"),
    ],
)
def test_placeholders_and_plain_settings_are_left_in_results(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert value not in environment_secrets()


@pytest.mark.parametrize(
    "value",
    [
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"metadata": [{"accessToken": KEY}]},
        ["--api-key", KEY],
        [f"--hf-token={KEY}"],
        ["--header", f"X-Api-Key: {KEY}"],
        [f"export WANDB_API_KEY={KEY}"],
        f"http://localhost/mcp?profile=a&key={KEY}&b=c",
        f"postgresql://shop:{KEY}@localhost/shop",
    ],
)
def test_a_key_in_a_setting_is_found_and_refused_without_being_repeated(value):
    assert set(find_secrets(value)) == {KEY}
    with pytest.raises(BadInput, match=r"^model\.extra") as raised:
        refuse_secrets({"extra": value}, "move it", "model.")
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    "value",
    [
        {"prompt_cache_key": KEY, "eos_token": "<|im_end|>", "max_tokens": 100_000_000},
        {"Authorization": "Bearer ${SHOP_TOKEN}", "api_key_env": "SHOP_TOKEN"},
        ["--tokenizer", "Qwen/Qwen3-4B", "--token-file", "secrets/token.txt", "--key", "customer_id"],
        "shop.auth:AuthenticationTools",
    ],
)
def test_other_settings_are_no_keys(value):
    assert not list(find_secrets(value))


def test_a_setting_may_repeat_a_plain_value_that_a_suite_takes_from_a_variable(monkeypatch):
    monkeypatch.setenv("SHOP_MODEL", "Qwen3-14B")
    mark_secret_variable("SHOP_MODEL")
    refuse_secrets({"name": "Qwen3-14B"}, "move it")
    assert environment_secrets()["Qwen3-14B"] == "SHOP_MODEL"


def test_a_key_is_hidden_however_it_was_escaped():
    key = 'ü/"a b\\' + KEY
    for text in (key, json.dumps(key), json.dumps(json.dumps(key)), repr(key), quote_plus(key)):
        assert KEY not in scrubber([key])(text)


def test_a_key_is_not_taken_for_a_variables_name():
    assert is_variable("SHOP_TOKEN_2") and is_variable("shop_service_token")
    assert not is_variable("ak_4f9a1c77e2b0") and not is_variable(f"TOKEN={KEY}")


def test_a_variable_that_a_tool_sets_later_is_hidden_by_scrubbers_made_earlier(monkeypatch):
    monkeypatch.setattr("agentbench.secrets._noted", {})
    scrub, text = scrubber([]), "late-4f9a1c77e2b0 eu-west-1-blue"
    assert scrub(text) == text
    note_variable("BILLING_API_KEY", "late-4f9a1c77e2b0")
    note_variable("REGION", "eu-west-1-blue")
    assert scrub(text) == redact(text) == "[secret] eu-west-1-blue"
