import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agentbench.scoring.metrics.statistics import (
    Estimate,
    amount,
    bounds,
    holm,
    p_value,
    paired_amount,
    paired_rate,
    pass_k,
    rate,
    smallest_change,
    tasks_to_settle,
)


def once(values):
    return {task: [value] for task, value in enumerate(values)}


@pytest.mark.parametrize(("won", "tasks"), [(0, 20), (20, 20), (1, 1), (1, 10), (13, 20), (250, 500)])
def test_one_repeat_gives_the_clopper_pearson_interval(won, tasks):
    found = rate(once([1] * won + [0] * (tasks - won)))
    exact = stats.binomtest(won, tasks).proportion_ci(method="exact")
    assert (found.value, found.low, found.high) == pytest.approx((won / tasks, exact.low, exact.high), abs=1e-6)


def test_none_and_all_reach_the_ends_of_the_scale_exactly():
    assert (rate(once([0] * 20)).low, rate(once([1] * 20)).high) == (0, 1)


def test_identical_repeats_add_no_certainty():
    outcomes = [1] * 7 + [0] * 3
    assert rate({task: [won] * 50 for task, won in enumerate(outcomes)}) == rate(once(outcomes))


def test_repeats_that_show_tasks_to_be_alike_narrow_the_interval():
    alike, apart = rate({task: [0, 1] for task in range(40)}), rate(once([0, 1] * 20))
    assert alike.high - alike.low < (apart.high - apart.low) / 2


def test_a_task_counts_once_however_often_it_ran():
    assert rate({"often": [1] * 9, "once": [0]}).value == 0.5


def test_no_values_give_no_figure_and_one_task_gives_an_amount_no_interval():
    assert rate({}) == rate({"a": []}) == amount({}) == Estimate()
    assert amount({"a": [3, 5]}) == Estimate(value=4)


def test_an_amount_s_interval_nears_student_s_with_many_tasks():
    values = np.random.default_rng(0).normal(1000, 100, 400)
    found, (low, high) = amount(once(values)), stats.ttest_1samp(values, 0).confidence_interval()
    assert found.low < low < high < found.high
    assert found.high - found.low < 1.15 * (high - low)


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (5, 0), (6, 0), (10, 3), (4, 4), (1, 12), (60, 2)])
def test_one_repeat_gives_mcnemar_s_exact_test(gained, lost):
    same = [1] * 10 + [0] * 10
    change = paired_rate(once([0] * gained + [1] * lost + same), once([1] * gained + [0] * lost + same))
    assert change.p == pytest.approx(stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1)
    assert change.delta == pytest.approx((gained - lost) / (gained + lost + 20))


def test_no_flips_in_twenty_tasks_still_leave_room_for_a_change():
    change = paired_rate(once([1] * 20), once([1] * 20))
    assert (change.low, change.high) == pytest.approx((-0.1684, 0.1684), abs=1e-4)


def test_a_change_uses_only_the_tasks_that_both_sides_have():
    change = paired_rate({"a": [0], "b": [1], "c": [1]}, {"a": [1], "b": [1], "d": [0]})
    assert (change.before, change.after, change.delta, change.tasks) == (0.5, 1, 0.5, 2)


def test_a_figure_that_one_side_lacks_has_no_change():
    change = paired_rate({}, {"a": [1]})
    assert (change.before, change.after, change.delta, change.p) == (None, 1, None, None)


def test_pairing_finds_a_small_saving_among_very_different_tasks():
    before = [100 * 2**task for task in range(12)]
    change = paired_amount(once(before), once([tokens - 5 for tokens in before]))
    assert change.delta == -5 and change.high < 0 and change.p < 0.001


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=40))
def test_the_interval_and_the_test_agree_and_swapping_sides_mirrors_them(pairs):
    before, after = (once([pair[side] / 4 for pair in pairs]) for side in (0, 1))
    for paired in (paired_rate, paired_amount):
        change, back = paired(before, after), paired(after, before)
        assert change.low <= change.delta <= change.high
        assert (change.p < 0.05) == (change.low > 0 or change.high < 0)
        assert (back.low, back.high, back.p) == pytest.approx((-change.high, -change.low, change.p))


@pytest.mark.parametrize(("tasks", "truth", "correlation"), [(10, 0.01, 0.3), (20, 0.2, 0.7), (200, 0.97, 0.3)])
def test_intervals_cover_the_truth_when_repeats_are_correlated(tasks, truth, correlation):
    size = 1 / correlation - 1
    chances = stats.betabinom.pmf(np.arange(5), 4, truth * size, (1 - truth) * size)
    counts = np.random.default_rng(0).multinomial(tasks, chances, 2000)
    low, high = bounds(np.arange(5) / 4, counts.astype(float), 0.0, 1.0)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_pass_k_is_the_share_of_subsets_that_all_succeed():
    assert [pass_k([1, 1, 1, 0], k) for k in (1, 2, 3, 4)] == [0.75, 0.5, 0.25, 0]


def test_holm_steps_down_and_keeps_the_order():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.6}) == pytest.approx(
        {"a": 0.04, "c": 0.09, "b": 0.09, "d": 0.6}
    )


@pytest.mark.parametrize(("tasks", "gained", "lost"), [(10, 3, 1), (20, 0, 0), (42, 5, 0), (3000, 300, 300)])
def test_the_tasks_said_to_settle_a_tie_show_its_gap_at_least_four_times_in_five(tasks, gained, lost):
    same = [0] * (tasks - gained - lost)
    settling = tasks_to_settle(once([0] * gained + [1] * lost + same), once([1] * gained + [0] * lost + same), True)
    chances = [lost / tasks, 1 - 2 * lost / tasks - settling.gap, lost / tasks + settling.gap]
    counts = np.random.default_rng(0).multinomial(settling.tasks, chances, 2000).astype(float)
    assert settling.tasks > tasks and 0.78 < (p_value(np.array([-1.0, 0, 1]), counts, 1) < 0.05).mean() < 0.95


def test_the_smallest_change_is_the_first_that_the_test_can_show():
    def p(flips):
        return paired_rate(once([0] * 50), once([1] * flips + [0] * (50 - flips))).p

    flips = round(smallest_change(50) * 50)
    assert p(flips) < 0.05 <= p(flips - 1)
    assert smallest_change(5) is None
