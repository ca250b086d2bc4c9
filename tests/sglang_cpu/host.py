"""The real SGLang on a machine without a GPU, for the heavy tests. Only its model and its kernels are stand-ins.

SGLang shares vLLM's interpreter and CPU torch. It, and the libraries that it pins otherwise, lie in
$STREAMTOK_DATA/sglang. The first use installs them, which takes about 1 GB.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.servers import free_port, running
from tests.vllm_cpu.host import overlay, plugged_in, vllm_python

# Without their dependencies, which bring in CUDA. SGLang imports Triton, but runs none of its kernels here.
_PACKAGES = (
    *("sglang==1.0.1", "transformers==5.19.0", "tokenizers==0.23.2", "openai==2.8.0", "triton==3.9.0"),
    *("distro", "easydict", "gguf", "meteorjson<4", "soundfile", "xxhash", "zstandard"),
)
_STANDIN = Path(__file__).with_name("standin")


def sglang_path() -> list[Path]:
    """The folders that must come first on the path of `vllm_python`."""
    return [*overlay("sglang", *_PACKAGES), _STANDIN]


@contextmanager
def sglang_server(model: Path, folder: Path, *flags: object) -> Iterator[httpx.Client]:
    """Run `sglang serve` on 127.0.0.1, and give a client of it. Starting takes about a minute.

    Every request gets the ids in `folder`'s script.json as its reply, and leaves those of its prompt in prompt.json.
    """
    command = [vllm_python(), _STANDIN / "standin_serve.py", "serve", "--model-path", model, "--host", "127.0.0.1"]
    command += ["--device", "cpu", "--attention-backend", "torch_native", "--sampling-backend", "pytorch"]
    command += ["--load-format", "dummy", "--max-total-tokens", "8192", "--disable-overlap-schedule"]
    command += ["--skip-server-warmup", *flags, "--port", port := free_port()]
    env = {
        "SGLANG_USE_CPU_ENGINE": "1",
        "SGLANG_EXTERNAL_MODEL_PACKAGE": "standin_models",
        "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": (
            folder / "rendezvous"
        ).as_uri(),  # Else it listens on all addresses.
        "STANDIN_FOLDER": str(folder),
        "OMP_NUM_THREADS": "1",
    }
    with (
        plugged_in(*sglang_path()) as settings,
        running(command, port, ready="/model_info", env=settings | env) as (_, client),
    ):
        yield client
