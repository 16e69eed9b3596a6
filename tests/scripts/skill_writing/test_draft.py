import pytest

from agentbench.models.server.model import ServerModel
from agentbench.runner import run_sync
from agentbench.scripts.skill_writing.draft import write_draft
from agentbench.scripts.skill_writing.redaction import Redactor
from agentbench.suites.suite import Suite
from tests.chat_server import chat_server, completion
from tests.scoring.made_runs import episode


@pytest.mark.parametrize(
    ("written", "description", "body"),
    [
        (
            "```markdown\n---\nname: My Skill\ndescription: For stock.\n---\n<b>Call</b>\n```",
            "For stock.",
            "<b>Call</b>",
        ),
        ("---\ndescription: Use when: asked\n---\nCall it.", "'Use when: asked'", "Call it."),
        (completion("- Call it.\n- Then", "length"), "How to carry out stock tasks.", "- Call it."),
    ],
)
def test_whatever_the_teacher_writes_becomes_a_valid_skill(tmp_path, written, description, body):
    redactor = Redactor(Suite(name="stock", folder=tmp_path), [], [])
    with chat_server(lambda request: written) as server:
        draft = run_sync(write_draft(ServerModel(name="m", base_url=server.url), "stock", [episode("t")], redactor, 0))
    assert draft.text == f"---\nname: stock\ndescription: {description}\n---\n\n{body}\n"
