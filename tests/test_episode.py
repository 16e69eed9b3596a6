import asyncio

from agentbench import Call, Message
from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.suites.loading import load_suite

TASK = "tasks: [{id: a, prompt: p, state: [{tool: stock, arguments: {sku: A0}, expected: 99}]}]"
SELL = Call(name="sell", arguments='{"sku": "A0", "units": 1}')


def calls(*made):
    return Message(role="assistant", calls=made)


def episodes(path, script, repeats=1, **limits):
    suite, found = load_suite(path), []
    wanted = [(suite.tasks[0], repeat) for repeat in range(repeats)]
    run_sync(run_episodes(EpisodeConfig(suite, **limits), wanted, lambda *_: ScriptedPolicy(script), 4, found.append))
    return found


def test_each_episode_has_its_own_state(write_suite):
    assert [e.state for e in episodes(write_suite(TASK), [calls(SELL)], repeats=3)] == [("99",)] * 3


def test_calls_with_missing_or_repeated_ids_each_get_their_own(write_suite):
    twin = SELL.model_copy(update={"id": "x"})
    (episode,) = episodes(write_suite(TASK), [calls(SELL, SELL.model_copy(update={"id": " "}), twin), calls(twin)])
    assert len({call.id for _, call, _ in episode.exchanges}) == 4
    assert [result.content for _, _, result in episode.exchanges] == ["sold"] * 4


def test_a_bad_call_is_an_observation_and_the_agent_goes_on(write_suite):
    script = [calls(Call(name="sel")), calls(SELL), Message(role="assistant", content="Sold.")]
    (episode,) = episodes(write_suite(TASK), script)
    assert [result.status for _, _, result in episode.exchanges] == ["unknown_tool", "ok"]
    assert episode.answer == "Sold."


def test_running_out_of_steps_or_time_is_the_agents_doing(write_suite):
    (stepped,) = episodes(write_suite(TASK), [calls(SELL)] * 9, max_steps=2)
    assert (stepped.stop, stepped.state, stepped.answer) == ("max_steps", ("98",), None)
    (timed,) = episodes(write_suite(TASK), [calls(SELL, SELL)], max_seconds=1e-9)
    assert (timed.stop, timed.state) == ("max_seconds", ("99",))


def test_commands_work_inside_a_running_event_loop(write_suite):
    async def notebook():
        return episodes(write_suite(TASK), [calls(SELL)])

    assert asyncio.run(notebook())[0].state == ("99",)
