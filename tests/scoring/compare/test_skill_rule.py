import re

import pytest

from agentbench.scoring.compare.pairing import Pair
from agentbench.scoring.compare.revisions import compare_pair
from agentbench.scoring.compare.skill_rule import decide
from tests.scoring.made_runs import episode, make_run

ALL, NONE, SIX = "1" * 8, "0" * 8, "11111100"


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    def run(outcomes, generated):
        episodes = [episode(n, mark == "1", generated=generated) for n, mark in enumerate(outcomes)]
        return make_run(tmp_path_factory.mktemp("run"), episodes)

    return lambda before, after, generated=60: compare_pair(Pair(run(before, 50), run(after, generated), after, ""))


def test_a_clear_gain_is_kept_though_the_skill_costs_tokens(student):
    decision = decide([student(NONE, ALL), student(SIX, SIX)], 0.02)
    assert decision.kept and [trial.effect for trial in decision.cells] == ["helps", "unclear"]
    assert all(number in decision.headline for number in ("+100.0", "+26.1"))


def test_a_loss_need_not_be_clear_to_count_as_harm(student):
    students = [student(NONE, ALL), student(ALL, "11111110")]
    decision = decide(students, 0.02)
    assert [(cell.model, cell.effect) for cell in decision.cells] == [(ALL, "helps"), ("11111110", "hurts")]
    assert re.search(f"{ALL}.*11111110", decision.headline)
    assert not decision.kept and decide(students, 0.125).kept


def test_a_gain_must_survive_the_correction_for_the_students(student):
    gains = student(NONE, SIX)
    assert decide([gains], 0.02).kept and not decide([gains, student(ALL, ALL)], 0.02).kept


@pytest.mark.parametrize(("outcomes", "kept"), [(SIX, True), (NONE, False)])
def test_fewer_tokens_help_only_a_student_that_solves_something(student, outcomes, kept):
    assert decide([student(outcomes, outcomes, generated=5)], 0.02).kept is kept
