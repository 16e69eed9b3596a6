import pytest

from agentbench.environments.code.functions import call_source, functions_of
from agentbench.records import Tool
from agentbench.tools.results import result_to_value


def test_every_tool_gets_a_name_of_its_own_that_python_can_call():
    names = ["a-b", "a_b", "3d", "import", "print", "math.factorial", "größe"]
    found = functions_of([Tool(name=name) for name in names])
    assert list(found) == ["a_b_", "a_b", "_3d", "import_", "print_", "math_factorial", "größe"]
    assert [function.tool.name for function in found.values()] == names


def test_parameters_are_renamed_for_python_and_back_for_the_tool():
    schema = {"properties": {"from": {"type": "string"}, "X-Id": {"type": "integer"}}, "required": ["from"]}
    function = functions_of([Tool(name="send-mail", description="Send.", parameters=schema)])["send_mail"]
    assert function.signature == "send_mail(from_: str, X_Id?: int): Send."
    arguments = {"from": 'a"\n', "X-Id": [True, None]}
    assert function.arguments(eval(call_source("send-mail", arguments), {"send_mail": dict})) == arguments


@pytest.mark.parametrize(("text", "value"), [("17", 17), ("1.5", 1.5), ("null", None), ('{\n "a": [1]\n}', {"a": [1]})])
def test_json_becomes_a_value(text, value):
    assert result_to_value(text) == value


@pytest.mark.parametrize("text", ["", "sold", "007", "1.10", "1e3", "NaN", '"a"', "42\n", '{"a": 1}\n', "[" * 9999])
def test_text_stays_text(text):
    assert result_to_value(text) == text
