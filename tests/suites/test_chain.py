import re

import pytest

from agentbench.models.replay import ScriptedPolicy
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, step_limit
from agentbench.scoring.episode.score import score_trajectory
from agentbench.scoring.matching.values import matches
from agentbench.suites.chain import Boxes
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import select

SUITE = load_suite("chain")


def walk(task, stray_at=None):
    """The boxes and the answer of a player who reads only the prompt and the results."""
    box, colour = re.fullmatch(r"Start at box (\d+)\. Your colour is (\w+)\.", task.prompt).groups()
    boxes, words = [], []
    while box:
        held = dict(part.split(": ") for part in Boxes().open_box(int(box)).split(", "))
        boxes.append(int(box))
        words += [held["word"]] if "word" in held else []
        box = held.get(({"red", "blue"} - {colour}).pop() if len(boxes) == stray_at else colour)
    return boxes, " ".join(words)


def test_every_task_is_solved_from_its_prompt_and_results_by_its_expected_calls():
    opened = []
    for task in SUITE.tasks:
        boxes, answer = walk(task)
        assert (boxes, answer) == ([call.arguments["box"] for call in task.calls], task.answer)
        opened += boxes
    assert len(opened) == len(set(opened))  # so no training task shows a box of a test task


def test_one_wrong_turn_anywhere_gives_a_wrong_answer_and_no_error():
    for task in select(SUITE, limit=8):
        for turn in range(1, len(task.calls)):
            assert not matches(walk(task, stray_at=turn)[1], task.expected, task.match)


def test_the_first_tasks_cover_every_length_and_the_longest_fits_the_suites_own_limit():
    tasks, trajectories = select(SUITE, limit=8), []
    assert [len(task.calls) for task in tasks] == [2, 3, 5, 8, 12, 20, 32, 50]
    config = EpisodeConfig(SUITE, step_limit(SUITE, None))
    run_sync(
        run_episodes(
            config, [(tasks[-1], 0)], lambda task, _: ScriptedPolicy.expected_path(task), 1, trajectories.append
        )
    )
    score = score_trajectory(trajectories[0])
    assert (score.success, score.turns, score.figures["steps_needed"]) == (True, 51, 50)
    assert step_limit(SUITE, 3) == 3


def test_a_mistyped_box_is_an_error():
    with pytest.raises(LookupError, match=r"\b7$"):
        Boxes().open_box(7)
