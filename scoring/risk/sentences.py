"""A verdict in words, the same in the terminal and on the page."""

from agentbench.scoring.metrics.statistics import Estimate
from agentbench.scoring.risk.gate import Decision
from agentbench.scoring.risk.verdict import Verdict

HEADERS = ("Figure", "This gate", "Final answer only")


def basis(verdict: Verdict) -> str:
    return f"Figures, with 95% intervals, on {verdict.basis}."


def riskiest(verdict: Verdict) -> list[Decision]:
    return sorted((decision for decision in verdict.decisions if decision.flagged), key=lambda each: -each.risk)


def rows(verdict: Verdict) -> list[tuple[str, ...]]:
    harmed, sides = verdict.terms.harmed, (verdict.figures, verdict.answer_only)
    return [
        ("Share accepted", *(_percent(side.accepted) for side in sides)),
        (f"Accepted and {harmed}, of all runs", *(_percent(side.joint_risk) for side in sides)),
        (f"{harmed[0].upper()}{harmed[1:]}, of the accepted runs", *(_percent(side.accepted_risk) for side in sides)),
        ("The same with no gate", *(_percent(side.ungated_risk) for side in sides)),
        ("AUROC", *("–" if side.auroc is None else f"{side.auroc:.3f}" for side in sides)),
    ]


def alarms(verdict: Verdict) -> list[tuple[str, bool]]:
    """A line for each alarm, and whether it went off."""
    if (drift := verdict.drift) is None:
        return []
    per = verdict.terms.per
    if drift.risk_alarm:
        risk = f"Risk alarm after {drift.risk_alarm} labelled {per}s: the risk has risen past its bound."
    elif drift.labelled:
        risk = f"No risk alarm in {drift.labelled} labelled {per}s."
    else:
        risk = "With no labels, a rise in the risk itself can't be seen."
    if drift.scores_alarm:
        scores = (
            f"Score alarm after {drift.scores_alarm} {per}s: these runs score unlike the calibration runs, though the "
            "risk may not have risen."
        )
    else:
        scores = f"No score alarm in {drift.tasks} {per}s."
    return [(risk, bool(drift.risk_alarm)), (scores, bool(drift.scores_alarm))]


def _percent(figure: Estimate) -> str:
    return "–" if figure.value is None else f"{figure.value:.1%} ({figure.low:.1%} to {figure.high:.1%})"
