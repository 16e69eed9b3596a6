"""The check functions of the sample run."""


def was_polite(trajectory, tools):
    assert "thank" in (trajectory.answer or "").lower(), "It thanked nobody."


def has_a_deadline(trajectory, tools):
    return tools.get_ticket(id=1)["deadline"] is not None
