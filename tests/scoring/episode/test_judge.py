import pytest

from agentbench.scoring.episode.judge import parse_verdict


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("yes", True),
        ("Correct.", True),
        ("<think>No, wait.</think>Yes", True),
        ("Yes, there is no contradiction.", True),
        ('{"verdict": "no"}', False),
        ("No, it is not correct.", False),
        ("It gives 5 and not 4, so no.", False),
        ("Correct: no", False),
    ],
)
def test_a_plain_verdict_is_read(reply, verdict):
    assert parse_verdict(reply) is verdict


@pytest.mark.parametrize(
    ("reply", "meant"),
    [
        ("No doubt about it, it is correct.", True),
        ("No, there is no difference: it is correct.", True),
        ("No errors found.", True),
        ("No, nothing contradicts the reference.", True),
        ("Yes, it gives a number, but the wrong one, so no.", False),
        ("Yes, it is incorrect.", False),
        ("Yes, the two differ.", False),
        ("The candidate says: yes", False),
        ('The candidate replied "Yes." The reference is 4.', False),
    ],
)
def test_a_verdict_is_never_reversed(reply, meant):
    assert parse_verdict(reply) in (meant, None)
