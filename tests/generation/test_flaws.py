import pytest

from agentbench.generation import flaws
from agentbench.generation.drafts import Draft


@pytest.mark.parametrize(
    ("prompt", "expected", "flaw"),
    [
        ("Change the api v1 patch of ticket 7 to 3.", None, flaws.GARBLED),
        ('Lock the door "rear" with the unlock false.', None, flaws.GARBLED),
        ("Close ticket ab34c1d2-0000-4000-8000-123456789abc.", None, flaws.OPAQUE),
        ("Reset.", None, flaws.GARBLED),
        ("Can you commit?\nIt's that.", None, flaws.GARBLED),
        ("What's the country of the organization of the customer of ticket 7?", "Peru", flaws.GARBLED),
        ("Close ticket 7.", None, None),
        ("What is in docs?", "[DIR] vendors", flaws.RAW),
        ("What is the size of a.txt?", "1003 B", flaws.RAW),
        ("What is the difference?", "+9.0h", flaws.RAW),
        ("Who are the attendees?", "Ada, Ben, Cleo", flaws.RAW),
        ('Who wrote "The the"?', "Ada Byron", None),
    ],
)
def test_a_bad_draft_is_known_by_its_face(prompt, expected, flaw):
    assert flaws.find_flaw(Draft("group", prompt, prompt, (), (), (), expected)) == flaw
