"""A host that is missing or untested fails with a message that names the tested releases."""

import subprocess
import sys
from importlib import metadata

import pytest

from streamtok.integrations.versions import Host


@pytest.mark.parametrize(
    ("version", "is_tested"), [("5.2", True), ("5.2.7", True), ("5.2+cpu", True), ("5.27.1", False), ("15.2.0", False)]
)
def test_a_release_covers_its_patches(monkeypatch, version, is_tested):
    monkeypatch.setattr(metadata, "version", lambda name: version)
    host = Host("some-host", ("4.9", "5.2"))
    with host.adapting():
        assert host.is_tested == is_tested
    expected = (AttributeError, "^gone$") if is_tested else (ImportError, rf"some-host {version} \(gone\).*4\.9, 5\.2$")
    with pytest.raises(expected[0], match=expected[1]), host.adapting():
        raise AttributeError("gone")


def test_a_missing_host_is_named():
    with pytest.raises(ImportError, match=r"needs no-such-host.*1\.0"), Host("no-such-host", ("1.0",)).adapting():
        import no_such_host  # noqa: F401


def test_transformers_is_imported_only_when_asked_for_and_an_old_one_is_named():
    script = """
import importlib.metadata, sys, types, streamtok
patch = streamtok.patch_transformers
assert not {"transformers", "tokenizers"} & sys.modules.keys()
sys.modules["transformers"], importlib.metadata.version = types.ModuleType("transformers"), lambda name: "4.57.1"
patch()
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "does not work with transformers 4.57.1" in errors and "tested releases: 5." in errors
