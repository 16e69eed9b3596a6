import sys

import pytest

from agentbench.errors import BadInput
from tests.tools.driving import episode, in_loop, module, opened, result_of, write


@in_loop
async def test_files_of_one_name_in_two_suites_stay_apart(tmp_path):
    for name in "ab":
        write(tmp_path, f"{name}/data.py", f"NAME = {name!r}")
        write(tmp_path, f"{name}/kit.py", "import data\ndef name(): return data.NAME")
    before, entry = list(sys.path), {"python": "kit.py"}
    async with episode(tmp_path / "a", entry) as (_, a), episode(tmp_path / "b", entry) as (_, b):
        assert [await result_of(a, "name"), await result_of(b, "name")] == ["a", "b"]
    async with episode(tmp_path / "a", entry) as (_, again):
        assert await result_of(again, "name") == "a"
    assert sys.path == before and not {"kit", "data"} & set(sys.modules)


@pytest.mark.parametrize("name", ["json.py", "this.py", "my tools.v2.py", "my-tools.py"])
@in_loop
async def test_a_file_may_have_any_name_without_hiding_a_library(tmp_path, name):
    library = sys.modules.get(name.removesuffix(".py"))
    async with module(tmp_path, "def one(): return 1", name) as (_, session):
        assert await result_of(session, "one") == "1"
        assert sys.modules.get(name.removesuffix(".py")) is library


@pytest.mark.parametrize("target", ["crm/api.py", "crm.api", "crm", "crm/__init__.py", "crm.api:find"])
@in_loop
async def test_a_package_is_reached_by_file_or_by_name(tmp_path, target):
    write(tmp_path, "crm/__init__.py", "from .api import find")
    write(tmp_path, "crm/rows.py", "ROW = 'Ada'")
    write(tmp_path, "crm/api.py", "def find():\n    from .rows import ROW\n    return ROW")
    async with episode(tmp_path, {"python": target}) as (_, session):
        assert await result_of(session, "find") == "Ada"


@pytest.mark.parametrize(
    ("code", "target", "pattern"),
    [
        ("\nx = 1\nimport not_installed", "kit.py", r'kit.py:2: .*ModuleNotFoundError.*"not_installed".*pip install'),
        ("x = 1\ndef f(:", "kit.py", "kit.py:2: .*SyntaxError"),
        ("import os\nos.environ['NOT_SET_HERE']", "kit.py", "kit.py:2: .*KeyError: 'NOT_SET_HERE'"),
        ("import sys\nsys.exit(1)", "kit.py", "kit.py:2: .*__main__"),
        ("", "kits.py", 'kits.py.*"kit.py"'),
        ("", "no.such", 'no.such: .*"no"'),
        ("class Shop: ...", "kit.py:Shops", '"Shops".*"Shop"'),
        ("class Shop:\n    def f(self): ...", "kit.py", '"kit.py:Shop"'),
        ("class S:\n    def __init__(self, db): ...\n    def f(self): ...", "kit.py:S", "TypeError.*'db'"),
        ("class S:\n    def __init__(self): 1 / 0\n    def f(self): ...", "kit.py:S", "kit.py:2: .*ZeroDivisionError"),
    ],
)
@in_loop
async def test_a_module_that_cannot_be_used_is_refused_with_the_place_and_the_fix(tmp_path, code, target, pattern):
    write(tmp_path, "kit.py", code)
    with pytest.raises(BadInput, match=pattern):
        async with opened(tmp_path, {"python": target}):
            pass
