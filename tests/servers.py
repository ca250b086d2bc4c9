"""Real servers on loopback, and a browser, for the tests of the service and the examples."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx
import uvicorn


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.02)


@contextmanager
def serving(app) -> Iterator[httpx.Client]:
    """Run an app on uvicorn in a thread, and give a client of it."""
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, timeout_graceful_shutdown=5))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive(), 60)
        with _client(server.servers[0].sockets[0].getsockname()[1]) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def launched(
    *arguments, ready: str = "/health", env=None, python=sys.executable
) -> Iterator[tuple[subprocess.Popen, httpx.Client]]:
    """Run `python *arguments --port P` until the path `ready` answers, and give the process and a client of it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python, *map(str, arguments), "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}), process_group=0) as process,
        _client(port) as client,
    ):

        def answers() -> bool:
            assert process.poll() is None, "the server has ended"
            with suppress(httpx.TransportError):
                return client.get(ready).is_success
            return False

        try:
            wait_until(answers, 240)
            yield process, client
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            print(log.read())


@contextmanager
def browser_page():
    """A page of headless Chromium: the one on PATH, or else Playwright's own. A script's error fails the test."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, errors = browser.new_page(viewport={"width": 1240, "height": 860}), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors


def _client(port: int) -> httpx.Client:
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
