import os
import textwrap

import pytest

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

STORE = '''
class Store:
    def __init__(self):
        self.units = {f"A{n}": 100 + 7 * n for n in range(60)}

    def stock(self, sku: str) -> int:
        """Units in stock."""
        return self.units[sku]

    def sell(self, sku: str, units: int) -> str:
        """Sell some."""
        self.units[sku] -= units
        return "sold"
'''


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send captured output that holds half of a surrogate pair, and would end the whole run."""
    report = yield
    report.sections = [(name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections]
    return report


@pytest.fixture
def write_suite(tmp_path):
    """Writes a suite of a small store's tools, given the YAML that follows its `tools:`."""

    def write(rest, name="suite.yaml", source="store.py:Store"):
        (tmp_path / "store.py").write_text(STORE)
        (tmp_path / name).write_text(f"tools:\n  - python: {source}\n{textwrap.dedent(rest).lstrip()}")
        return tmp_path / name

    return write


@pytest.fixture
def stock_suite(write_suite):
    """Writes a suite with so many look-ups in each split."""

    def write(**sizes):
        splits = [split for split, size in sizes.items() for _ in range(size)]
        lines = [
            f"  - {{id: t{n}, split: {split}, prompt: 'Stock of A{n}?', expected: {100 + 7 * n},"
            f" calls: [{{tool: stock, arguments: {{sku: A{n}}}}}]}}\n"
            for n, split in enumerate(splits)
        ]
        return write_suite("tasks:\n" + "".join(lines))

    return write


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder. Gives its exit status and all that it printed, on one line."""
    import logging

    from agentbench.scripts.cli.main import main

    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("agentbench")
    for name in ("handlers", "propagate", "level"):  # the command line sets these for its process
        monkeypatch.setattr(log, name, getattr(log, name))

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, " ".join("".join(capsys.readouterr()).split())

    return call


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small Llama with random weights."""
    from tests.tiny_models import save_tiny

    return str(save_tiny(tmp_path_factory.mktemp("models") / "tiny-llama"))
