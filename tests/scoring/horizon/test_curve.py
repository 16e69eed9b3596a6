import numpy as np
import pytest

from agentbench.scoring.episode.score import Score
from agentbench.scoring.horizon.curve import fit_curve, fit_half_length

LENGTHS = (2, 3, 5, 8, 12, 20, 32, 50)


def drawn(chance, tasks, rng):
    return {length: (rng.random(tasks) < chance(length)).astype(float).tolist() for length in LENGTHS}


def score(task, success, calls, needed=None, repeat=0):
    figures = {"steps_taken": calls} | ({"steps_needed": needed} if needed else {})
    return Score(id=f"{task}#{repeat}", task_id=str(task), success=success, tool_calls=calls, figures=figures)


@pytest.mark.parametrize(
    "chance", [lambda times: 1 / (1 + times**2), lambda times: 0.5**times, lambda times: 0.8 * 0.625**times**2]
)
def test_the_half_length_of_each_shape_is_found(chance):
    half = fit_half_length({length: [chance(length / 14)] * 20 for length in LENGTHS})
    assert half.low < half.value == pytest.approx(14, rel=0.02)


def test_its_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    estimates = [fit_half_length(drawn(lambda length: 0.5 ** (length / 10), 10, rng)) for _ in range(60)]
    assert sum((half.low or 2) <= 10 <= (half.high or 50) for half in estimates) >= 53
    assert np.median([(half.high or 50) / (half.low or 2) for half in estimates]) < 3


def test_a_clean_break_gives_the_gap_as_its_interval():
    half = fit_half_length({length: [float(length <= 8)] * 20 for length in LENGTHS})
    assert (half.low, half.value, half.high) == pytest.approx((8, 9.8, 12), rel=0.05)


@pytest.mark.parametrize(("success", "ends"), [(1, (50, None)), (0.9, (50, None)), (0, (None, 2)), (0.5, (None, None))])
def test_a_curve_that_never_crosses_half_is_not_extrapolated(success, ends):
    half = fit_half_length({length: [success] * 20 for length in LENGTHS})
    assert (half.low, half.high) == ends
    assert half.value is None


def test_repeats_of_a_task_do_not_narrow_the_interval():
    def repeated(times):
        tasks = [(f"{length}-{n}", length, n * length < 12) for length in LENGTHS for n in range(1, 5)]
        return fit_curve([score(task, ok, 1, length, r) for task, length, ok in tasks for r in range(times)])

    assert repeated(5) == repeated(1)


def test_tasks_that_list_no_calls_are_placed_by_the_calls_made_and_the_curve_says_so():
    fitted = fit_curve([score(n, n < 10, n) for n in range(40)] + [score("unjudged", None, 500)])
    assert [(point.label, point.tasks) for point in fitted.points][2:] == [
        ("3 to 4", 2), ("5 to 8", 4), ("9 to 16", 8), ("17 to 32", 16), ("33 to 39", 7),
    ]  # fmt: skip
    assert (fitted.basis, 9 < fitted.half_length.value < 10) == ("taken", True)
    assert fitted.sentence != fitted.model_copy(update={"basis": "needed"}).sentence
    assert f"{fitted.half_length.value:.3g}" in fitted.sentence
    assert fit_curve([score(n, True, n, needed=1 + n % 2) for n in range(9)]) is None
