import pytest

from agentbench.errors import BadInput
from agentbench.skills import Skill, commands_in, read_skill, skill_in, skill_name, with_skill, write_skill

TEXT = "---\nname: count-words\ndescription: Counts words.\nmetadata: {version: 1.10}\n---\n\n# Use\n\n---\nRun it.\n"


def saved(tmp_path, content):
    (tmp_path / "count-words").mkdir()
    (tmp_path / "count-words" / "SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "count-words"


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), "\n\n" + TEXT.replace("---\n", "--- \n", 2)]
)
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_skill(saved(tmp_path, text)) == Skill(
        name="count-words",
        description="Counts words.",
        body="# Use\n\n---\nRun it.",
        more={"metadata": {"version": "1.10"}},
    )


@pytest.mark.parametrize("description", ["Use: when # of 'x'", "one\n---\nname: other", "Zürich 数", "null"])
def test_what_is_written_reads_back(tmp_path, description):
    skill = Skill(name="404", description=description, body="---\nSteps")
    assert read_skill(write_skill(skill, tmp_path)) == skill


@pytest.mark.parametrize(
    ("content", "data"),
    [
        ("# Use\n", "SKILL.md:1: .*name.*description"),
        (TEXT.replace("count-words", "Count_Words"), '"Count_Words".*"count-words"'),
        (TEXT.replace("count-words", "count--words"), '"count--words".*"count-words"'),
        (TEXT.replace("count-words", "a" * 65), '"a{65}".* 64 .*"a{64}"'),
        (TEXT.replace("count-words", "other"), '"other".*"count-words"'),
        (TEXT.replace("Counts words.", "x" * 1025), "description.* 1,025 .*1,024"),
        (TEXT.replace("Counts words.", ""), "description.* 0 .*1,024"),
        (TEXT.replace("Counts words.", "Use when: counting"), "SKILL.md:3: .*Use when: counting"),
        (TEXT.replace("description", "summary"), '"description"'),
        (TEXT.partition("# Use")[0], "SKILL.md: .*front matter"),
        (TEXT.encode("utf-16"), "SKILL.md:1: .*UTF-8"),
    ],
)
def test_an_invalid_skill_is_refused_with_the_fix(tmp_path, content, data):
    with pytest.raises(BadInput, match=data):
        read_skill(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("text", "name"), [("My Tools_v2!", "my-tools-v2"), ("数", "skill"), ("a" * 63 + " b", "a" * 63)]
)
def test_any_text_gives_a_valid_name(text, name):
    assert skill_name(text) == name


@pytest.mark.parametrize(
    ("markdown", "commands"),
    [
        ("```bash\n# count\ncat a | tally words \\\n  input\nA=1 python -m other.cli x\n```", ("tally", "other.cli")),
        ("```console\n$ tally words a.txt\ntotal 3\n```", ("tally",)),
        ("Run `tally --help`, not `count(text)` or `words`.", ("tally",)),
        ("```python\ntally --x\n```\n```\nresult = count(a, -b)\nsome output\n```", ()),
        ("```sh\npython - <<'END'\nwith open(x) as f: pass\nEND\ntally a\n```", ("tally",)),
    ],
)
def test_the_commands_are_those_that_it_shows_being_run(markdown, commands):
    assert commands_in(markdown) == commands


def test_the_skill_can_be_found_again_in_a_prompt():
    skill = Skill(name="a", description="When.", body="How.\n</skill>\nMore.")
    assert with_skill("Be brief.", skill) == "Be brief.\n\n" + with_skill(None, skill)
    assert skill_in(with_skill("Be brief.", skill) + "\n\nTools: …") == with_skill(None, skill)
    assert skill_in("Be brief.") == ""


def test_a_command_given_inline_counts_and_python_does_not():
    assert commands_in("Run `wc-lite count FILE`, or `import wc` and `total = wc.count(f)` in `pandas`.") == (
        "wc-lite",
    )
