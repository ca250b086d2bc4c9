"""A pool in each process of a server that forks or spawns them."""

import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.pool.harness import is_running
from tests.servers import wait_until

APP = """
import os, pathlib
from contextlib import asynccontextmanager
from fastapi import FastAPI
from streamtok import AsyncTokenizer, Tokenizer

tok, text = Tokenizer.builtin(), "Some words to encode. " * 9000

@asynccontextmanager
async def lifespan(app):
    async with AsyncTokenizer(tok, workers=1) as app.state.pool:
        assert await is_right()
        pathlib.Path(f"{app.state.pool._scheduler.supervisor.links[0].process.pid}.worker").touch()
        yield
    pathlib.Path(f"{os.getpid()}.closed").touch()

app = FastAPI(lifespan=lifespan)

@app.get("/")
async def is_right():
    return await app.state.pool.encode(text) == tok.encode(text)
"""
HOSTS = {
    "gunicorn": "--preload --workers 2 --worker-class uvicorn.workers.UvicornWorker --bind fd://{}",
    "uvicorn": "--workers 2 --fd {}",
}


@pytest.mark.parametrize("host", HOSTS)
def test_each_server_process_has_a_pool_that_recovers_and_closes(host, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", host, "app:app", *HOSTS[host].format(listener.fileno()).split()]
        # gunicorn keeps a control socket in the user's folders.
        env = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        with subprocess.Popen(command, cwd=tmp_path, env=env, pass_fds=[listener.fileno()]) as server:
            try:
                wait_until(lambda: len(list(tmp_path.glob("*.worker"))) == 2, 60)
                killed, spared = (int(path.stem) for path in tmp_path.glob("*.worker"))
                os.kill(killed, signal.SIGKILL)
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                assert [httpx.get(url, trust_env=False, timeout=60).json() for _ in range(6)] == [True] * 6
            finally:
                server.terminate()
    assert len(list(tmp_path.glob("*.closed"))) == 2
    assert not is_running(spared)
