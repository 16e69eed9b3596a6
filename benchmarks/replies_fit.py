"""Fits the weights of the answer check's claim ranker to model-labelled replies, and cross-validates them.

    python benchmarks/replies_fit.py benchmarks/replies/development.jsonl [--write]

The ranker is a conditional logit with a latent choice: a reply is right if any mention of the expected answer wins.
A Gaussian prior keeps each weight near its value in `PRIOR`, and of that sign. Replies to one prompt share a fold.
"""

import argparse
import zlib
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from replies import grade, read_rows, report
from scipy.optimize import minimize

from agentbench.scoring.matching.replies import claims, weights

Row = dict[str, Any]
Example = tuple[list[claims.RankedAnswer], bool]

FOLDS = 5
PENALTY = 0.25
# What is known before any data. It settles the weights of rare features, such as a correction.
PRIOR = {
    "corrects": 8.0, "last_step": 3.5, "concludes": 3.0, "gives_up": 3.0, "bold": 2.5, "bare": 2.0, "unit_fits": 2.0,
    "labelled": 1.0, "total_row": 1.0, "bare_opening": 1.0, "contrast": 1.0, "cues": 1.0, "explains": 1.0,
    "selects": 1.0, "current": 0.75, "opening": 0.75, "predicate": 0.5, "other_words": -0.4,
    "lookalike": -0.5, "modal": -0.5, "modifier": -0.5, "overtaken": -0.5, "plain_word": -0.5, "unit_unasked": -0.5,
    "past": -0.75, "additive": -1.0, "counts_unasked": -1.0, "generic": -1.0, "inside_name": -1.0, "other_time": -1.0,
    "selects_other": -1.0, "wished": -1.0, "all_clear": -1.5, "beside_other_field": -1.5, "counts_other_thing": -1.5,
    "other_field": -1.5, "part_or_whole": -1.5, "related": -1.5, "subordinate": -1.5, "conditional": -2.0,
    "counted": -2.0, "identifier": -2.0, "intends": -2.0, "negates_cues": -2.0, "preempted": -2.0, "unit_misfits": -2.0,
    "guesses": -3.0, "contrary": -3.0, "no_answer": -3.0, "partner": -3.0, "superseded": -3.0, "echoes_prompt": -4.0,
    "operand": -4.0, "clause_caveat_on_question": 2.0, "clause_denies_question": 1.0, "clause_name": 1.0,
    "clause_copula": 0.5, "clause_cues": 0.5, "clause_most_cues": 0.5, "clause_opening": 0.5, "clause_process": -0.5,
    "clause_shares_sentence": -0.5, "clause_refers_back": -1.0, "clause_retells_result": -1.0,
    "clause_lacks_form": -2.0, "clause_caveat": -2.0, "clause_no_new_word": -2.0, "clause_bias": -3.0,
}  # fmt: skip


def example_of(row: Row) -> Example | None:
    """Record the candidates that the grader ranks for a reply. Return None where a rule decides without the ranker."""
    seen: list[list[claims.RankedAnswer]] = []
    candidates = claims.candidates

    def record(*arguments: Any) -> list[claims.RankedAnswer]:
        seen.append(candidates(*arguments))
        return seen[-1]

    favour_expected = property(lambda answer: 1000 * answer.is_expected + answer.features.get("cues", 0))
    with patch.object(claims, "candidates", record), patch.object(claims.RankedAnswer, "score", favour_expected):
        can_pass = grade(row).passed
    return (seen[0], row["right"]) if seen and can_pass else None


def fit(examples: list[Example]) -> dict[str, float]:
    """Minimise the penalised negative log-likelihood of the labels with L-BFGS."""
    ranked = [(index, answer, right) for index, (answers, right) in enumerate(examples) for answer in answers]
    names = sorted({name for _, answer, _ in ranked for name in answer.features} | PRIOR.keys())
    features = np.array([[answer.features.get(name, 0) for name in names] for _, answer, _ in ranked], dtype=float)
    reply = np.array([index for index, _, _ in ranked])
    agrees = np.array([answer.is_expected == right for _, answer, right in ranked])
    prior = np.array([PRIOR.get(name, 0.0) for name in names])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(features @ values, -200, 200))
        total, agreeing = np.bincount(reply, odds), np.bincount(reply, odds * agrees)
        gradient = features.T @ (odds / total[reply] - odds * agrees / agreeing[reply])
        shift = values - prior
        return np.log(total / agreeing).sum() + PENALTY * shift @ shift / 2, gradient + PENALTY * shift

    signs = [(0, None) if value > 0 else (None, 0) if value < 0 else (None, None) for value in prior]
    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=signs).x
    return {name: round(float(value), 2) + 0.0 for name, value in zip(names, fitted, strict=True)}


def misses(rows: list[Row], values: dict[str, float]) -> list[Row]:
    with patch.dict(weights.WEIGHTS, values, clear=True):
        return [row for row in rows if grade(row).passed != row["right"]]


def write(values: dict[str, float]) -> None:
    lines = "".join(f'    "{name}": {values[name]},\n' for name in sorted(values, key=lambda name: -values[name]))
    Path(weights.__file__).write_text(
        '"""The weight of each feature in `features.py`. `benchmarks/replies_fit.py --write` fits and writes them."""\n'
        f"\nWEIGHTS: dict[str, float] = {{\n{lines}}}\n",
        encoding="utf-8",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="save the weights that are fitted to all the replies")
    options = parser.parse_args()
    rows = [row for file in options.files for row in read_rows(file)]
    folds = [zlib.crc32(row["prompt"].encode()) % FOLDS for row in rows]
    examples = [(fold, example) for fold, row in zip(folds, rows, strict=True) if (example := example_of(row))]
    missed = []
    for held_out in range(FOLDS):
        values = fit([example for fold, example in examples if fold != held_out])
        missed += misses([row for fold, row in zip(folds, rows, strict=True) if fold == held_out], values)
    report("The prior alone", misses(rows, PRIOR), rows)
    report(f"Fitted, in {FOLDS}-fold cross-validation", missed, rows)
    if options.write:
        write(fit([example for _, example in examples]))


if __name__ == "__main__":
    main()
