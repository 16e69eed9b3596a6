"""AUROC of the risk score, in five folds by task (tau) or by group (WorkBench).

    python benchmarks/risk_ranking.py FOLDER [ENCODER]

With ENCODER, such as sentence-transformers/all-MiniLM-L6-v2, it also measures what a text encoder would add.
"""

import sys
from collections.abc import Sequence

import numpy as np
from risk_data import Labelled, load, risks
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from agentbench.records import Trajectory
from agentbench.scoring.risk.features import Features, final_answer
from agentbench.scoring.risk.thresholds import Array

TOKENS, BATCH = 64, 32


def cross_validated_risks(data: Labelled, features: Sequence[Features]) -> Array:
    scores, folds = np.zeros(len(features)), data.folds
    for fold in range(5):
        scores[folds == fold] = risks(features, data.bad, folds != fold, folds == fold)
    return scores


def interval(data: Labelled, scores: Array) -> str:
    """By drawing whole groups."""
    members, random = [np.flatnonzero(data.groups == name) for name in np.unique(data.groups)], np.random.default_rng(0)
    draws = (np.concatenate([members[n] for n in random.integers(len(members), size=len(members))]) for _ in range(500))
    low, high = np.quantile([roc_auc_score(data.bad[draw], scores[draw]) for draw in draws], [0.025, 0.975])
    return f"{roc_auc_score(data.bad, scores):.3f} ({low:.3f} to {high:.3f})"


def texts(run: Trajectory) -> list[str]:
    """The request, the last two calls, the last result and the last reply."""
    calls = "; ".join(f"{call.name} {call.arguments}" for _, call, _ in reversed(run.exchanges[-2:]))
    last = {message.role: message.content for message in run.messages if message.content}
    return [run.task.prompt, calls, last.get("tool", ""), last.get("assistant", "")]


def embed(name: str, sentences: set[str], known: dict[str, Array]) -> None:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    waiting = sorted(sentences - known.keys(), key=len)
    for start in range(0, len(waiting), BATCH):
        batch = waiting[start : start + BATCH]
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
        with torch.inference_mode():
            pooled = (encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        known.update(zip(batch, torch.nn.functional.normalize(pooled).numpy(), strict=True))


def with_encoder(data: Labelled, ours: Array, vectors: Array) -> dict[str, Array]:
    """`vectors` is (runs, texts, width)."""
    closeness = 1 + np.einsum("rtw,rw->rt", vectors[:, 1:], vectors[:, 0])
    fits = [
        {**run, **{f"near {n}": x for n, x in enumerate(row)}}
        for run, row in zip(data.features, closeness, strict=True)
    ]
    alone, folds, flat = np.zeros(len(ours)), data.folds, vectors.reshape(len(ours), -1)
    for fold in range(5):
        model = LogisticRegression(max_iter=1000).fit(flat[folds != fold], data.bad[folds != fold])
        alone[folds == fold] = model.predict_proba(flat[folds == fold])[:, 1]
    return {
        "encoder alone": alone,
        "as a third model": (2 * ours + alone) / 3,
        "as signals": cross_validated_risks(data, fits),
    }


def main(folder: str, encoder: str | None = None) -> None:
    known: dict[str, Array] = {}
    for data in load(folder):
        by_method = {"ours": cross_validated_risks(data, data.features)}
        by_method["final answer only"] = cross_validated_risks(data, [final_answer(run) for run in data.features])
        if encoder:
            rows = [texts(run) for run in data.runs]
            embed(encoder, {text for row in rows for text in row}, known)
            by_method |= with_encoder(
                data, by_method["ours"], np.array([[known[text] for text in row] for row in rows])
            )
        for name, risk in by_method.items():
            seen, unseen = (roc_auc_score(data.bad[half], risk[half]) for half in (data.development, ~data.development))
            print(f"{data.name} | {name} | {interval(data, risk)} | development {seen:.3f} | the rest {unseen:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
