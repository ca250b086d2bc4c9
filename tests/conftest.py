"""Settings for every test: a table cache of the run's own, quick and repeatable property tests, and no unseen skips."""

import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support import NO_SHARED_FOLDER

settings.register_profile(
    "quick", max_examples=100, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5_000, derandomize=False)
settings.load_profile("quick")


def pytest_configure(config: pytest.Config) -> None:
    # A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cache = tempfile.TemporaryDirectory(prefix="streamtok-cache-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("STREAMTOK_CACHE", cache.name)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped((yield))


def failed_if_skipped(report):
    if os.environ.get("CI") == "true" and report.skipped and NO_SHARED_FOLDER not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report
