import pytest

from agentbench.generation.links import link_evidence
from agentbench.generation.signatures import Param
from agentbench.generation.vocabulary import words


@pytest.mark.parametrize(
    ("field", "values", "parameter", "evidence"),
    [
        ("team_id", [1, 2], "teamId", "name"),
        ("team", [1, 2], "team_id", "name"),
        ("billing_team_id", [1, 2], "team_id", "name"),
        ("assignee_id", [1, 2], "user_id", "name"),
        ("origin", ["LIS", "OSL"], "airport_code", "value"),
        ("team_id", [1, 2], "user_id", None),
        ("team_id", [1042, 1043], "user_id", None),
        ("assignee_id", [1, 2], "team_id", None),
        ("floor", [1, 2], "team_id", None),
        ("year", [2019, 2020], "team_id", None),
        ("team_count", [1, 2], "team_id", None),
    ],
)
def test_a_number_that_a_tool_would_accept_is_no_link_unless_a_name_says_so(field, values, parameter, evidence):
    target = Param("tool", parameter, True, words(parameter), "any", False, {})
    assert link_evidence(words(field), values, target, {"team", "user", "airport"}) == evidence
