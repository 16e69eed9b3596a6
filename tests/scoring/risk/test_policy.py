from agentbench.records import Message
from agentbench.scoring.risk.policy import missing_from_mix, policy_differences, policy_of, traits_of
from tests.scoring.made_runs import episode

CONFIG = {"model": {"name": "m", "temperature": 0.0}, "provenance": {"model": {"revision": "a"}}}


def policy(runs, config=CONFIG):
    return policy_of((run.task.id, traits_of(run, config)) for run in runs)


def test_each_change_of_policy_is_named_and_other_settings_are_free():
    run = episode("a")
    changes = {
        "sampling": {"model": {"name": "m", "temperature": 0.7}},
        "adapter": {"provenance": {"model": {"revision": "a", "adapter": "1f"}}},
        "revision": {"provenance": {"model": {"revision": "b"}}},
        "faults": {"faults": {"error": 0.3}},
    }
    for name, change in changes.items():
        (difference,) = policy_differences(policy([run]), traits_of(run, CONFIG | change))
        assert difference.startswith(name)
    assert policy_differences(policy([run]), traits_of(run.model_copy(update={"tools": ()}), {})) == []
    assert (
        policy_differences(policy([run]), traits_of(run, CONFIG | {"seed": 5, "split": "test", "concurrency": 2})) == []
    )
    reworded = run.model_copy(update={"tools": (run.tools[0].model_copy(update={"description": "New."}),)})
    (difference,) = policy_differences(policy([run]), traits_of(reworded, CONFIG))
    assert "tools" in difference


def test_a_system_prompt_that_differs_in_every_task_is_not_pinned():
    def with_system_prompt(task, text):
        return episode(task).model_copy(update={"opening": (Message(role="system", content=text),)})

    assert "system prompt" not in policy([with_system_prompt(n, f"The customer is {n}.") for n in range(20)])
    assert len(policy([with_system_prompt(n, f"Desk {n % 2}.") for n in range(20)])["system prompt"]) == 2


def test_a_mix_of_models_does_not_vouch_for_one_of_them():
    runs = [episode(name).model_copy(update={"model": name}) for name in ("big", "small")]
    assert missing_from_mix(policy(runs, {}), policy(runs[:1], {}))
    assert not missing_from_mix(policy(runs, {}), policy(runs, {}))
