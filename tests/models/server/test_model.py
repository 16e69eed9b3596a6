from importlib.resources import files

import pytest
import yaml

from agentbench.errors import BadInput
from agentbench.models.server.model import ServerModel
from tests.chat_server import chat_server
from tests.models.server.episodes import run_episodes

PRESETS = ("qwen3-4b-thinking", "qwen3-14b", "gpt-oss-20b", "glm-4.7-flash", "llama-3.1-8b", "mistral-small-3.2")


@pytest.fixture(autouse=True)
def made_up_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("HF_TOKEN", "for-hf")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://paired.example/v1")


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("http://localhost:8000/v1", "for-openai"),
        ("http://[::1]:8000/v1", "for-openai"),
        ("https://api.openai.com/v1", "for-openai"),
        ("https://paired.example/v1", "for-openai"),
        ("https://router.huggingface.co/v1", "for-hf"),
        ("https://abc.aws.endpoints.huggingface.cloud/v1", "for-hf"),
        ("http://router.huggingface.co/v1", None),
        ("https://huggingface.co.example/v1", None),
        ("https://nothuggingface.co/v1", None),
        ("https://paired.exam/v1", None),
        ("https://other.example/v1", None),
    ],
)
def test_a_well_known_key_is_chosen_only_for_its_own_hosts(url, key):
    assert ServerModel(name="m", base_url=url).key() == key


def test_the_named_key_is_sent_and_is_in_no_field(monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up\r\n")
    with chat_server(lambda body: "17") as server:
        run_episodes(server.url, api_key_env="MY_KEY")
    assert server.headers[0]["Authorization"] == "Bearer made-up"
    assert "made-up" not in repr(ServerModel(name="m", base_url=server.url, api_key_env="MY_KEY"))


def test_an_unset_key_is_reported_before_any_request():
    with pytest.raises(BadInput, match="api_key_env=UNSET_KEY"):
        ServerModel(name="m", base_url="http://localhost/v1", api_key_env="UNSET_KEY").identify()


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "https://me:s3cret@host.example/v1"},
        {"base_url": "me:s3cret@host.example/v1"},
        {"base_url": "https://host.example/v1?api-version=1&api_key=s3cret"},
        {"api_key_env": "hf_s3cret"},
        {"extra_body": {"api_key": "s3cret"}},
    ],
)
def test_a_secret_in_a_setting_is_refused_without_being_repeated(settings):
    with pytest.raises(BadInput, match=r"model\.api_key_env") as raised:
        ServerModel(**{"name": "m", "base_url": "http://localhost/v1"} | settings)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"base_url": "localhost:8000/v1"}, "http://127.0.0.1:8000/v1"),
        ({"base_url": "http://localhost:port/v1"}, "http://127.0.0.1:8000/v1"),
        ({"format": "promted"}, '"promted".*"prompted"'),
        ({"extra_body": {"stream": True}}, "extra_body.stream"),
        ({"extra_body": {"temperature": 1}}, "extra_body.temperature.*model.temperature"),
    ],
)
def test_a_bad_setting_comes_with_its_fix(settings, fix):
    with pytest.raises(BadInput, match=fix):
        ServerModel(**{"name": "m", "base_url": "http://localhost/v1"} | settings)


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "?api-version=1"])
def test_an_address_works_as_people_paste_it(ending):
    with chat_server(lambda body: "17") as server:
        assert run_episodes(server.url + ending)[0].answer == "17"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_has_a_price_and_stays_on_this_machine(preset):
    settings = yaml.safe_load((files("agentbench.conf") / "model" / f"{preset}.yaml").read_text())
    assert settings.pop("defaults") == ["openai", "_self_"]
    model = ServerModel(**settings)
    assert model.loopback and model.price
