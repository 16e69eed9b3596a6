"""Whether the gates keep their promises, and how much they accept.

    python benchmarks/risk_guarantees.py [FOLDER]

On simulated tasks of known risk; with FOLDER, also on 200 random splits of real runs by task. Each of 10 fitting sets
(3/8 of the tasks) serves 20 divisions of the rest into calibration (3/8) and test (1/4).
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from risk_data import Labelled, Mask, load, risks

from agentbench.scoring.risk.features import Features, final_answer
from agentbench.scoring.risk.fitting import held_out_risks
from agentbench.scoring.risk.partition import MAX_FITTING, MAX_HASHED_TEST
from agentbench.scoring.risk.thresholds import Array, Sample, accepted_threshold, candidate_thresholds, joint_threshold

ALPHAS, DELTA = (0.05, 0.1, 0.2), 0.1
FITS, DIVISIONS, SIMULATED_TASKS, SIMULATIONS = 10, 20, 5000, 1000
# Beta distributions of a task's chance of failing
WORLDS = {"mostly sound": (0.5, 2), "two camps": (0.5, 0.5), "even": (1, 1)}

Fitted = tuple[Sample, Sample]  # the fitting tasks, each scored without itself, and all other tasks


def simulated() -> None:
    random = np.random.default_rng(0)
    for (name, shape), alpha in product(WORLDS.items(), ALPHAS):
        world = np.sort(random.beta(*shape, 200_000))
        among_accepted = world.cumsum() / np.arange(1, world.size + 1)
        counts = []
        for _ in range(SIMULATIONS):
            chance = random.beta(*shape, SIMULATED_TASKS)
            tasks = Sample.of(chance, random.random(chance.size) < chance, range(chance.size))
            fitting = tasks.where(tasks.task < MAX_FITTING)
            calibration = tasks.where(tasks.task >= MAX_FITTING + MAX_HASHED_TEST)  # as `calibrate` divides them
            counts.append(
                np.searchsorted(world, accepted_threshold(calibration, candidate_thresholds(fitting), alpha, DELTA))
            )
        best = (among_accepted <= alpha).sum()
        over, none = np.mean(np.array(counts) > best), np.mean(np.array(counts) == 0)
        print(
            f"{name} | α {alpha} | best share {best / world.size:.3f} | ours {np.mean(counts) / best:.0%} of it | "
            f"over α {over:.1%} | no gate {none:.1%}"
        )


def fitted(data: Labelled, features: Sequence[Features], fitting: Mask) -> Fitted:
    held_in = Sample.of(np.zeros(fitting.sum()), data.bad[fitting], data.tasks[fitting])
    held = held_out_risks([features[n] for n in np.flatnonzero(fitting)], held_in.bad, held_in.task)
    rest = Sample.of(risks(features, data.bad, fitting, ~fitting), data.bad[~fitting], data.tasks[~fitting])
    return Sample.of(held, held_in.bad, held_in.task), rest


def fitting_sets(data: Labelled) -> Iterator[Mask]:
    random, names = np.random.default_rng(0), np.unique(data.tasks)
    for _ in range(FITS):
        yield np.isin(data.tasks, random.permutation(names)[: names.size * 3 // 8])


def trials(fits: Sequence[Fitted], control: str, alpha: float) -> Array:
    """(splits, 4): the share accepted, and the share accepted and bad, of the test tasks and of their whole pool."""
    random, rows = np.random.default_rng(1), []
    for (held_in, rest), _ in product(fits, range(DIVISIONS)):
        chosen = random.permutation(round(rest.size))[rest.task] < rest.size * 3 / 5
        calibration, test = rest.where(chosen), rest.where(~chosen)
        if control == "joint":
            threshold = joint_threshold(calibration, alpha)
        else:
            threshold = accepted_threshold(calibration, candidate_thresholds(held_in), alpha, DELTA)
        rows.append(
            [part.sum_below(np.array(threshold), by) / part.size for part in (test, rest) for by in (1, part.bad)]
        )
    return np.array(rows)


def report(name: str, ours: Sequence[Fitted], answer_only: Sequence[Fitted]) -> None:
    for control, alpha in product(("joint", "accepted"), ALPHAS):
        share, joint, pool_share, pool_joint = trials(ours, control, alpha).T
        baseline = trials(answer_only, control, alpha)[:, 0]
        if control == "joint":
            risk = f"mean risk {joint.mean():.3f} ± {joint.std() / np.sqrt(joint.size):.3f}"
        else:
            risk = f"over α {np.mean(joint > alpha * share + 1e-9):.1%} on the test tasks, "
            risk += f"{np.mean(pool_joint > alpha * pool_share + 1e-9):.1%} on the pool"
        print(
            f"{name} | {control} | α {alpha} | {risk} | accepted {share.mean():.1%}, answer only {baseline.mean():.1%}"
            f" | no gate {np.mean(share == 0):.1%}, answer only {np.mean(baseline == 0):.1%}"
        )


def main(folder: str | None = None) -> None:
    simulated()
    for data in load(folder) if folder else ():
        answers = [final_answer(run) for run in data.features]
        report(
            data.name, *([fitted(data, f, chosen) for chosen in fitting_sets(data)] for f in (data.features, answers))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
