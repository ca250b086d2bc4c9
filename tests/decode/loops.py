"""Run one async test on each event loop."""

import anyio
import pytest


def on_every_loop(test):
    @pytest.mark.parametrize("loop", ["asyncio", "uvloop", "trio"])
    def run(loop):
        backend, options = ("asyncio", {"use_uvloop": True}) if loop == "uvloop" else (loop, {})
        anyio.run(test, backend=backend, backend_options=options)

    return run
