"""Episodes whose checks gave no verdict: why, and the scores if they had all failed or all passed."""

import re
from collections import Counter
from collections.abc import Sequence

from agentbench.records import CheckResult
from agentbench.scoring.episode.score import Score

# Finds the sentence below inside a longer note, so that a mask can treat the reason as it treats any check's.
UNDECIDED_NOTE = re.compile(r'no verdict from the check "(?P<name>[^"]*)": (?P<reason>.*)', re.DOTALL)


def is_undecided(score: Score) -> bool:
    """Return whether the checks gave no verdict. An episode with no check at all is not undecided."""
    return score.success is None and bool(score.checks)


def undecided_checks(scores: Sequence[Score]) -> Counter[CheckResult]:
    """Count the undecided episodes by the first of their checks that gave no verdict."""
    return Counter(
        next(check for check in score.checks if check.passed is None) for score in scores if is_undecided(score)
    )


def describe_undecided(check: CheckResult) -> str:
    return f'no verdict from the check "{check.name}": {check.reason}'


def assume_verdict(success: bool, scores: Sequence[Score]) -> list[Score]:
    """Give every undecided episode this verdict."""
    verdict = {"success": success, "strict_success": success, "asr": float(success)}
    return [score.model_copy(update=verdict) if is_undecided(score) else score for score in scores]
