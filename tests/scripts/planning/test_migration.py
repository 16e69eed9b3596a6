import pytest
import yaml

import agentbench
from agentbench import BadInput, LocalModel, ServerModel
from agentbench.scripts.planning.migration import with_original_defaults
from tests.chat_server import chat_server

UNTRACKED = {"mode": "disabled"}
NEW_KEYS = ("generate", "minutes")


def test_a_run_on_the_first_shop_resumes_on_its_own_tasks(tmp_path):
    with chat_server(lambda _: "No.") as server:
        settings = {
            "model": ServerModel(name="m", base_url=server.url),
            "limit": 2,
            "out": tmp_path,
            "wandb": UNTRACKED,
        }
        agentbench.run(suite="shop-v1", **settings)
        episodes = tmp_path / "trajectories" / "episodes.jsonl"
        episodes.write_text(episodes.read_text().splitlines(keepends=True)[0])
        assert agentbench.run(suite="shop", **settings).episodes == 2


def test_a_training_keeps_the_defaults_of_the_release_that_began_it(tmp_path, tiny, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    def train(**settings):
        agentbench.train(model=LocalModel(name=tiny), limit=1, out=tmp_path, wandb=UNTRACKED, **settings)

    monkeypatch.setattr(LocalModel, "load", stop)
    with pytest.raises(KeyboardInterrupt):
        train(suite="shop-v1", sft={"steps": 112, "traces": 4}, grpo={"steps": 4, "rehearse": 0}, generate=0)
    file = tmp_path / "config.yaml"
    released = {key: value for key, value in yaml.safe_load(file.read_text()).items() if key not in NEW_KEYS}
    file.write_text(yaml.safe_dump(released))
    with pytest.raises(BadInput, match=r"sft\.steps"):
        train(suite="shop", sft={"steps": 50})
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(suite="shop")
    assert yaml.safe_load(file.read_text())["sft"]["steps"] == 112


@pytest.mark.parametrize(("stored", "hold_out"), [("", False), ("generate: null\nhold_out: true", True)])
def test_a_loop_goes_on_holding_out_kinds_only_if_it_began_so(tmp_path, stored, hold_out):
    (tmp_path / "config.yaml").write_text(f"format: 1\ncommand: loop\nsft: {{}}\ngrpo: {{}}\n{stored}")
    assert with_original_defaults({"out": tmp_path, "hold_out": True})["hold_out"] == hold_out
