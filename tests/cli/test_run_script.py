"""What `./run` installs on machines of each kind. Shell scripts stand in for Python, pip and the GPU's driver."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = """
[ "$1" = show ] && exit 1
echo "$*" >> "$CALLS"
case "$*" in
    *download.pytorch.org*) [ "$CPU_BUILD_AT" = pytorch ] ;;
    *+cpu*) [ "$CPU_BUILD_AT" = own_sources ] ;;
esac
"""


def write_script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def run(folder: Path, **variables: str) -> subprocess.CompletedProcess:
    shutil.copy(ROOT / "run", folder)
    (folder / "pyproject.toml").touch()
    path = f"{folder / 'tools'}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "CALLS": str(folder / "calls")} | variables
    return subprocess.run([folder / "run", "demo"], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("system", "has_gpu", "cpu_build_at", "tries", "announces_cuda"),
    [
        ("Linux", False, "own_sources", 1, False),
        ("Linux", False, "pytorch", 2, False),
        ("Linux", False, "nowhere", 2, True),
        ("Linux", True, "pytorch", 0, True),
        ("Darwin", False, "nowhere", 0, False),
    ],
)
def test_cuda_is_fetched_only_with_a_warning(tmp_path, system, has_gpu, cpu_build_at, tries, announces_cuda):
    write_script(tmp_path / "tools/uname", f"echo {system}")
    write_script(tmp_path / "tools/nvidia-smi", "true" if has_gpu else "false")
    write_script(tmp_path / ".venv/bin/pip", PIP)
    write_script(tmp_path / ".venv/bin/nextlike", 'echo "ran $1"')
    result = run(tmp_path, CPU_BUILD_AT=cpu_build_at)
    *cpu_tries, project = (tmp_path / "calls").read_text().splitlines()
    assert result.stdout == "ran demo\n"
    assert ["+cpu" in call for call in cpu_tries] == [True] * tries
    assert "--editable" in project
    assert ("3 GB" in result.stderr) == announces_cuda


def test_an_old_or_missing_python_is_refused_before_anything_is_made(tmp_path):
    write_script(tmp_path / "tools/python3", '[ "$1" = --version ] && echo Python 3.9.2')
    old, missing = run(tmp_path), run(tmp_path, PYTHON="python-of-no-version")
    assert (old.returncode, missing.returncode) == (2, 2)
    assert "needs Python 3.11 or later, and python3 is Python 3.9.2" in old.stderr
    assert "python-of-no-version is missing" in missing.stderr
    assert not (tmp_path / ".venv").exists()
