import shutil
from contextlib import asynccontextmanager

import pytest

from agentbench.errors import Outage
from agentbench.sandboxes.bubblewrap import Bubblewrap
from tests.tools.driving import call, in_loop, opened, result_of

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@asynccontextmanager
async def workspace(folder, sandbox=None, **keys):
    async with (
        opened(folder, {"workspace": True, **keys}) as toolbox,
        (sandbox or Bubblewrap()).open() as box,
        toolbox.session(box) as session,
    ):
        assert toolbox.needs_sandbox and not toolbox.at_risk
        yield session


@in_loop
async def test_the_four_tools_share_one_folder(tmp_path):
    path = "new folder/$(x) 'é'.txt"
    async with workspace(tmp_path) as session:
        await result_of(session, "write", path=path, content="one\ntwo\n")
        await result_of(session, "edit", path=path, old_text="two", new_text="zwei")
        assert await result_of(session, "read", path=path) == "one\nzwei\n"
        assert await result_of(session, "bash", command="cat new*/*; echo err >&2; echo out") == "one\nzwei\nerr\nout"


@in_loop
async def test_no_tool_reaches_a_file_of_the_host(tmp_path):
    file = tmp_path / "private.txt"
    file.write_text("host")
    async with workspace(tmp_path) as session:
        await result_of(session, "bash", command=f"ln -s {file} link")
        for path in (str(file), "link", f"../../../..{file}"):
            assert (await call(session, "read", path=path)).status == "error"
            assert (await call(session, "edit", path=path, old_text="host", new_text="box")).status == "error"
        await call(session, "write", path=str(file), content="box")
    assert file.read_text() == "host"


@in_loop
async def test_an_edit_changes_one_place_and_no_other_byte(tmp_path):
    async with workspace(tmp_path) as session:
        await result_of(session, "bash", command=r"printf '\xe9 aaa\r\nb\r\nb\r\n' > f")
        for old, problem in ("b", "2 times"), ("aa", "2 times"), ("z", "0 times"), ("", "is empty"):
            assert problem in (await call(session, "edit", path="f", old_text=old, new_text="x")).content
        await result_of(session, "edit", path="f", old_text="a\nb", new_text="a\nc")
        await result_of(session, "bash", command=r"printf '\xe9 aaa\r\nc\r\nb\r\n' | cmp f")


@in_loop
async def test_a_long_file_is_read_in_pages_and_long_output_keeps_its_end(tmp_path):
    async with workspace(tmp_path, max_output=300) as session:
        output = await result_of(session, "bash", command="seq 1000 | tee f")
        assert len(output) <= 300 and output.startswith("1\n") and output.endswith("\n1000")
        *_, last, note = (await result_of(session, "read", path="f")).splitlines()
        assert f"offset={int(last) + 1}]" in note
        assert await result_of(session, "read", path="f", offset=999) == "999\n1000\n"


@in_loop
async def test_what_goes_wrong_is_an_observation(tmp_path):
    async with workspace(tmp_path) as session:
        assert (await call(session, "bash", command="echo no; exit 3")).content == "Error: exit status 3\nno"
        assert "syntax error" in (await call(session, "bash", command="if (")).content
        assert "Is a directory" in (await call(session, "read", path=".")).content
        binary = await call(session, "read", path="/bin/sh")
        assert binary.status == "error" and "/bin/sh" in binary.content
        assert (await call(session, "write", path="/usr/x", content="")).status == "error"
        assert (await call(session, "read", path="a\0b")).status == "error"
        assert (await call(session, "bash", command="ls", cwd="/")).status == "malformed_arguments"


@in_loop
async def test_a_command_is_stopped_at_the_sandboxs_limit_with_what_it_printed(tmp_path):
    async with workspace(tmp_path, Bubblewrap(timeout=1)) as session:
        message = await call(session, "bash", command="echo started; sleep 600")
        assert (message.status, message.content) == ("timeout", "Error: stopped after 1 seconds\nstarted")


@in_loop
async def test_a_box_that_is_gone_is_an_outage(tmp_path):
    async with workspace(tmp_path) as session:
        pass
    with pytest.raises(Outage):
        await call(session, "read", path="f")
