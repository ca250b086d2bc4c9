"""Real servers on loopback, a proxy and browsers, for the tests of the service and the examples."""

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
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import uvicorn

_START_SECONDS = 900  # An engine's first start compiles all of it and of torch, which takes minutes on a busy machine.
_BROWSER_MILLISECONDS = 45_000
_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(app, **settings) -> Iterator[httpx.Client]:
    """Run an app on uvicorn in a thread, and give a client of it."""
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, **{"port": 0, "timeout_graceful_shutdown": 5} | settings)
    )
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
    *arguments, ready: str = "/health", env=None, port=None
) -> Iterator[tuple[subprocess.Popen, httpx.Client]]:
    """Run `python *arguments --port P` until the path `ready` answers, and give the process and a client of it."""
    port = port or free_port()
    with running([sys.executable, *arguments, "--port", port], port, ready=ready, env=env) as process_and_client:
        yield process_and_client


@contextmanager
def running(command, port: int, *, ready: str, env=None) -> Iterator[tuple[subprocess.Popen, httpx.Client]]:
    """Run a program that listens on `port`, until the path `ready` answers."""
    command = list(map(str, command))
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
            wait_until(answers, _START_SECONDS)
            yield process, client
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            print(log.read())


def program(name: str) -> str:
    """The path of a program that `.ci/run` installs. Without it a test fails in CI, and skips elsewhere."""
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


@contextmanager
def proxied(client: httpx.Client, prefix: str) -> Iterator[str]:
    """The address at which nginx serves a server under `prefix`, which it strips without telling the server."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
            http {{
                access_log off; {paths}
                server {{
                    listen 127.0.0.1:{port};
                    location {prefix} {{
                        proxy_pass {client.base_url.join("/")};
                        proxy_http_version 1.1;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection upgrade;
                    }}
                }}
            }}""")
        with running([program("nginx"), "-e", "stderr", "-c", f"{folder}/nginx.conf"], port, ready=prefix):
            yield f"http://127.0.0.1:{port}{prefix}"


def playwright():
    """The driver of browsers, as a context manager. Only the heavy tests have it installed."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_BROWSER_MILLISECONDS)
    return sync_playwright()


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def browser(driver, name: str = "chromium"):
    """Debian's headless `chromium` or `firefox-esr`, which reaches nothing but loopback, as a context manager."""
    if name == "chromium":
        return closing(driver.chromium.launch(executable_path=program(name), args=_CHROMIUM_FLAGS))
    # This channel drives an ordinary Firefox, through WebDriver BiDi.
    options = {"channel": "moz-firefox", "firefox_user_prefs": _FIREFOX_PREFERENCES}
    return closing(driver.firefox.launch(executable_path=program(name), **options))


@contextmanager
def page_of(browser, **options):
    """A page with nothing stored. A script's error fails the test."""
    with browser.new_context(**{"viewport": {"width": 1240, "height": 860}} | options) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(_BROWSER_MILLISECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors, errors


@contextmanager
def browser_page():
    """A page of a Chromium of its own."""
    with playwright() as driver, browser(driver) as chromium, page_of(chromium) as page:
        yield page


def _client(port: int) -> httpx.Client:
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
