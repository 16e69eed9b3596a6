import pytest

from agentbench.environments.faults import Faults
from agentbench.errors import BadInput
from agentbench.records import Task, Tool, Usage
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite
from tests.agents.hosting import TOOL_LOOP, Program, episode, statuses
from tests.chat_server import calling, completion, error

STOCK = calling("stock", sku="A0")


@pytest.fixture
def suite(stock_suite):
    return load_suite(stock_suite(test=1))


def test_any_client_of_the_endpoint_leaves_an_ordinary_trajectory(suite):
    trajectory, requests = episode(Program(lines=TOOL_LOOP), suite, completion(STOCK), "100")
    assert [message.content for message in trajectory.messages] == ["Stock of A0?", "", "100", "100"]
    assert trajectory.steps[0].reply.usage == Usage(new=100, generated=10)
    assert score_trajectory(trajectory).success
    assert len(requests) == 2


def test_faults_strike_its_calls(suite):
    trajectory, _ = episode(Program(lines=TOOL_LOOP), suite, STOCK, STOCK, "100", faults=Faults(kinds=("error",)))
    assert [(result.status, result.fault) for *_, result in trajectory.exchanges] == [("error", "error"), ("ok", None)]


def test_the_model_is_asked_max_steps_times_and_the_last_call_still_runs(suite):
    trajectory, requests = episode(Program(lines=TOOL_LOOP), suite, STOCK, max_steps=3)
    assert (trajectory.stop, len(requests), statuses(trajectory)) == ("max_steps", 3, [("stock", "ok")] * 3)


def test_a_call_that_could_not_be_read_never_runs(suite):
    broken = {"tool_calls": [{"id": "a", "function": {"name": "stock", "arguments": '{"sku": "A'}}]}
    trajectory, _ = episode(Program(lines=TOOL_LOOP), suite, broken, "?")
    assert statuses(trajectory) == [("stock", "parse_error")]


def test_calls_beyond_the_limit_are_refused(suite):
    lines = """
    ask(prompt)
    said = [post("call", name="stock", arguments='{"sku": "A0"}')["content"] for _ in range(5)]
    post("report", code="…", status="ok", answer=said[-1])
    """
    trajectory, _ = episode(Program(lines=lines, max_calls=2), suite, "…")
    assert (len(trajectory.exchanges), trajectory.answer) == (2, "Error: one reply may make 2 calls")


def test_a_rewritten_history_reaches_the_model_and_the_record_stays_whole(suite):
    trajectory, requests = episode(Program(lines='ask(prompt); ask(user("In short: A0."))'), suite, "Hm.", "100")
    assert requests[1]["messages"] == [{"role": "user", "content": "In short: A0."}]
    assert [message.content for message in trajectory.messages] == ["Stock of A0?", "Hm.", "In short: A0.", "100"]


def test_a_hung_agent_is_stopped_and_fails(suite):
    trajectory, _ = episode(Program(lines="ask(prompt); time.sleep(600)"), suite, "100", max_seconds=0.3)
    assert (trajectory.stop, score_trajectory(trajectory).failure) == ("max_seconds", "limit")


def test_an_agent_that_the_models_code_kills_has_failed(suite):
    trajectory, _ = episode(Program(lines='ask(prompt); post("report", code="die()"); os.abort()'), suite, "100")
    assert (trajectory.answer, score_trajectory(trajectory).success) == (None, False)
    assert "134" in trajectory.error


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        (Program(lines="print('Connection error.')"), "before it asked the model (exit status 0): Connection error."),
        (Program(lines="ask(prompt, tools=['stock'])"), "with no answer (exit status 0)"),
        (Program(lines="time.sleep(600)", start_seconds=0.2), "did not ask the model within 0.2 seconds"),
    ],
)
def test_an_agent_that_breaks_by_itself_is_an_outage_whatever_its_exit_status(suite, agent, said):
    trajectory, _ = episode(agent, suite, STOCK)
    assert (trajectory.stop, score_trajectory(trajectory).success) == ("outage", None)
    assert said in trajectory.error


def test_a_failing_server_is_an_outage_that_keeps_the_steps_so_far(suite):
    trajectory, _ = episode(Program(lines=TOOL_LOOP), suite, STOCK, error(503))
    assert (trajectory.stop, statuses(trajectory)) == ("outage", [("stock", "ok")])


def test_a_bad_request_is_answered_with_its_cause_and_costs_no_step(suite):
    lines = """
    def refused(path, **body):
        try:
            post(path, **body)
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.read().decode()}"

    said = [refused("chat/completions"), refused("chat/completions", messages=[{"role": "usr"}]), refused("responses")]
    said.append(refused("call", name="sell"))
    url = os.environ["OPENAI_BASE_URL"]
    os.environ["OPENAI_BASE_URL"] = url.rsplit("/", 2)[0] + "/v1"  # without its secret part
    said.append(refused("chat/completions", messages=[prompt])[:3])
    os.environ["OPENAI_BASE_URL"] = url
    ask(user("\\n".join(said) + "\\ud83d"))
    """
    trajectory, requests = episode(Program(lines=lines), suite, "100")
    causes = ['messages\\" is missing', "unknown role", "/v1/responses is not served", "not been asked", "404?"]
    assert all(cause in line for cause, line in zip(causes, trajectory.opening[0].content.split("\n"), strict=True))
    assert len(requests) == len(trajectory.steps) == 1


def test_the_servers_key_stays_outside(suite, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    trajectory, _ = episode(Program(lines='ask(user(os.environ["OPENAI_API_KEY"]))'), suite, "100")
    assert trajectory.opening[0].content == "none"


def test_a_task_that_only_declares_its_tools_is_refused(suite):
    declared = suite.model_copy(update={"tasks": (Task(id="t", prompt="?", tools=(Tool(name="f"),)),)})
    with pytest.raises(BadInput, match="agent=json"):
        episode(Program(lines=TOOL_LOOP), declared, "100")
