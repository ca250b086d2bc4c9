"""The libraries that streamtok is raced against, in virtual environments beside the data.

`tokenizers` 0.23 (the reference) and 1.0 cannot share one. The peers of a whole request have a third.
"""

import subprocess
import venv
from pathlib import Path

from benchmarks.data import DATA

ENVIRONMENTS = {
    "peers": ["tokenizers==0.23.3", "tiktoken", "gigatoken", "fastokens", "tokie", "numpy"],
    "peers1": ["tokenizers>=1", "numpy"],
    "requests": ["minijinja", "fastokens", "deepseek-recipe"],
}
PEERS = {
    "hf0": "peers",
    "tiktoken": "peers",
    "hf1": "peers1",
    "gigatoken": "peers",
    "fastokens": "peers",
    "tokie": "peers",
}


def interpreter(name: str) -> Path:
    """The Python of one of `PEERS` or `ENVIRONMENTS`, which is set up on first use."""
    environment = PEERS.get(name, name)
    requirements = ENVIRONMENTS[environment]
    folder = DATA / environment
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *requirements], check=True)
        (folder / "ready").touch()
    return python
