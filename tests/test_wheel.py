import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = ("agentbench", "conf", "scoring", "scripts", "training")


def test_the_wheel_holds_every_file_in_one_package_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = [file.relative_to(source) for folder in FOLDERS for file in (source / folder).rglob("*") if file.is_file()]
    expected = {f"agentbench/{file.as_posix().removeprefix('agentbench/')}" for file in files if file.suffix != ".sh"}
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(site)
    code = "import agentbench.scripts.cli.main as c; print(c.__file__); "
    code += "c.main(['loop', 'model=smollm2-135m', '--cfg', 'job'])"
    printed = subprocess.run([sys.executable, "-c", code], cwd=site, capture_output=True, text=True).stdout
    assert printed.startswith(str(site))
    assert "SmolLM2-135M-Instruct" in printed
