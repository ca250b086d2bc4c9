"""No test drops out of CI unseen."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import NO_SHARED_FOLDER


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("def test(): pytest.skip('no reason')", False),
        ("pytest.importorskip('no_such_package')", False),
        (f"def test(): pytest.skip({NO_SHARED_FOLDER!r})", True),
    ],
)
def test_a_skip_fails_in_ci_unless_the_shared_folder_is_missing(source, passes, tmp_path):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    environment = {"CI": "true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(Path(__file__).parent.parent)}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode == 0, "nothing may be skipped" not in done.stdout) == (passes, passes), done.stdout
