"""The plug-in behind `--tokenizer-mode streamtok`, `--tool-call-parser streamtok` and `--reasoning-parser streamtok`.

vLLM runs `register` in each of its processes, whatever the flags. So it only adds our name to vLLM's registries, with
hooks that pass all else through, and never raises. The rest of this package is imported once a flag has chosen it.
"""

import logging

from streamtok.integrations.versions import Host

NAME = "streamtok"
VLLM = Host("vllm", tested=("0.35", "0.36"))


def register() -> None:
    """Make our flags known to vLLM. This is the entry point in the group `vllm.general_plugins`."""
    try:
        with VLLM.adapting():
            from streamtok.integrations.vllm.hooks import install

            install()
    except Exception as error:
        logging.getLogger("vllm.streamtok").warning("--tokenizer-mode streamtok is not available: %s", error)
