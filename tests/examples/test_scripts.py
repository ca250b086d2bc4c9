"""Every example that has no test of its own runs, as it is, without a warning."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TESTED = tuple(path.stem.removeprefix("test_") for path in HERE.glob("test_*.py"))  # test_ray.py covers ray_*.py
SCRIPTS = [path for path in sorted(HERE.parents[1].glob("examples/*.py")) if not path.stem.startswith(TESTED)]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_it_runs(script, tmp_path):
    command = [sys.executable, "-X", "utf8", "-W", "error", script]
    result = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout
