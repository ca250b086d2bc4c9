"""Runs test files inside the environments of the real vLLM and SGLang, neither of which needs a GPU here.

SGLang shares vLLM's interpreter and CPU torch. It, and the libraries that it pins otherwise, lie in
$STREAMTOK_DATA/sglang, which comes first on the path. The first use installs them, which takes about 1 GB.
"""

import os
import subprocess
from pathlib import Path

from benchmarks.race import DATA
from tests.vllm_cpu.host import plugged_in, vllm_python

# Without their dependencies, which bring in CUDA. SGLang imports Triton, but runs none of its kernels here.
SGLANG = (
    *("sglang==1.0.1", "transformers==5.19.0", "tokenizers==0.23.2", "openai==2.8.0", "triton==3.9.0"),
    *("distro", "easydict", "gguf", "meteorjson<4", "xxhash", "zstandard"),
)


def run_in_vllm(file: Path, *first_on_path: Path) -> None:
    python = vllm_python()
    _install(python, "pytest")
    with plugged_in(*first_on_path) as settings:
        command = [python, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "-c", os.devnull, file]
        done = subprocess.run(
            [*command, "--import-mode=importlib", "--tb=short"], env=os.environ | settings, timeout=1200
        )
    assert done.returncode == 0


def run_in_sglang(file: Path) -> None:
    _install(vllm_python(), "--no-deps", "--target", DATA / "sglang", *SGLANG)
    run_in_vllm(file, DATA / "sglang")


def _install(python: Path, *arguments: object) -> None:
    subprocess.run([python, "-m", "uv", "pip", "install", "-q", "--python", python, *arguments], check=True)
