"""The real vLLM on a machine without a GPU, for the heavy tests. Only its worker is a stand-in.

vLLM pins libraries that the other tests need in other versions, so it gets a virtual environment of its own in
$STREAMTOK_DATA/vllm. The first use installs it, which takes about 2 GB and two minutes. A later release, and SGLang,
lie in folders beside it, which come first on the path.
"""

import fcntl
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

import httpx

from benchmarks.race import DATA
from tests.servers import free_port, running

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RELEASES = {"0.35": (), "0.36": ("vllm==0.36.0", "meteorjson<4")}

_CHECKOUT = Path(__file__).parents[2]
_PROJECT = tomllib.loads((_CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
_TORCH = "torch==2.13.0"
_WITHOUT_DEPENDENCIES = ("vllm==0.35.0", "xgrammar==0.2.9", "compressed-tensors==0.20.1")  # Theirs bring in CUDA.
_LEFT_OUT = re.compile(
    "torch|PyNvVideo|flashinfer|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming"
    "|xgrammar|compressed-tensors|.*extra ==",
    re.IGNORECASE,
)
_SETTINGS = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_WORKER_MULTIPROC_METHOD": "fork"}
_SETTINGS |= {"SGLANG_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_DISABLE_TELEMETRY": "1"}
_SETTINGS["VLLM_ENGINE_READY_TIMEOUT_S"] = "900"
_SETTINGS["PYTHONDONTWRITEBYTECODE"] = ""  # Otherwise each start would compile all of vLLM and torch again.


@contextmanager
def vllm_server(
    *flags: object, model: object = MODEL, release: str = "0.35", env: Mapping[str, str] | None = None
) -> Iterator[httpx.Client]:
    """Run `vllm serve MODEL *flags` on 127.0.0.1, and give a client of it. Starting takes about a minute.

    The server can import this checkout's streamtok, and sees the entry points of its pyproject.toml.
    """
    command = ["-m", "vllm.entrypoints.cli.main", "serve", model, "--host", "127.0.0.1", "--enforce-eager"]
    command += ["--dtype", "float32", "--max-model-len", "4096", *flags]
    command = [vllm_python(), *command, "--port", port := free_port()]
    with (
        plugged_in(*overlay(f"vllm-{release}", *RELEASES[release])) as settings,
        running(command, port, ready="/health", env={**settings, **(env or {})}) as (_, client),
    ):
        yield client


def overlay(name: str, *packages: str) -> list[Path]:
    """The folders that hold these packages without their dependencies, for the path of `vllm_python`."""
    if packages:
        install("--no-deps", "--target", DATA / name, *packages)
    return [DATA / name] if packages else []


def install(*arguments: object) -> None:
    """Install packages for `vllm_python`."""
    python = vllm_python()
    subprocess.run([python, "-m", "uv", "pip", "install", "-q", "--python", python, *arguments], check=True)


@contextmanager
def plugged_in(*first_on_path: Path) -> Iterator[dict[str, str]]:
    """The environment variables under which `vllm_python` finds the stand-in, this checkout, and their entry points."""
    with tempfile.TemporaryDirectory() as site:
        _announce(Path(site), "standin", {"vllm.platform_plugins": {"standin": "standin_platform:detect"}})
        _announce(Path(site), "streamtok", _PROJECT.get("entry-points", {}))
        path = *first_on_path, _CHECKOUT, Path(__file__).with_name("standin"), site
        yield _SETTINGS | {"PYTHONPATH": ":".join(map(str, path))}


@cache
def vllm_python() -> Path:
    """The interpreter that has vLLM. It is of this one's version, so it can load the checkout's kernels."""
    folder = DATA / "vllm"
    python, stamp = folder / "bin/python", folder / "pinned.txt"
    pins = "\n".join([sys.implementation.cache_tag, _TORCH, *_WITHOUT_DEPENDENCIES])
    DATA.mkdir(parents=True, exist_ok=True)
    with (DATA / "vllm.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != pins:
            pip = [python, "-m", "pip", "install", "-q", "--no-compile"]
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([*pip, _TORCH, "uv"], check=True)
            subprocess.run([*pip, "--no-deps", *_WITHOUT_DEPENDENCIES], check=True)
            stamp.write_text(pins)
        wanted = metadata.Distribution.at(next(folder.glob("lib/*/site-packages/vllm-*.dist-info"))).requires
        needed = [*(line for line in wanted if not _LEFT_OUT.match(line)), "loguru", *_PROJECT["dependencies"]]
        subprocess.run([python, "-m", "uv", "pip", "install", "-q", "--python", python, *needed], check=True)
    return python


def _announce(site: Path, name: str, entry_points: Mapping[str, Mapping[str, str]]) -> None:
    """Write the metadata by which vLLM finds a package's plug-ins, as installing the package would."""
    lines = []
    for group, entries in entry_points.items():
        lines += [f"[{group}]", *(f"{key} = {target}" for key, target in entries.items())]
    folder = site / f"{name}-0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
    (folder / "entry_points.txt").write_text("\n".join(lines))
