"""Checkouts with and without the folder `shared` can use one folder of fetched data."""

import pytest

from benchmarks import data, race


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetch a model that has a stand-in, from a checkout with or without the folder, and say which one arrived."""
    (tmp_path / "shared").mkdir()
    for module in data, race:
        monkeypatch.setattr(module, "DATA", tmp_path / "data")

    def make(folder):
        folder.mkdir()
        (folder / "origin").write_text("published" if data.SHARED.exists() else "stand-in")

    def fetch(*, shared):
        monkeypatch.setattr(data, "SHARED", tmp_path / ("shared" if shared else "missing"))
        return (data.model_path("model") / "origin").read_text()

    monkeypatch.setitem(data.MODELS, "model", make)
    return fetch


def test_a_stand_in_fetched_earlier_never_replaces_the_published_file(fetch):
    assert fetch(shared=False) == "stand-in"
    assert fetch(shared=True) == "published"


def test_a_copy_of_the_checkout_reuses_what_the_checkout_fetched(fetch):
    assert fetch(shared=True) == "published"
    assert fetch(shared=False) == "published"


@pytest.mark.parametrize("shared", [False, True])
def test_the_race_reads_the_folder_that_was_fetched(fetch, shared):
    assert fetch(shared=shared) == (race.model_folder("model") / "origin").read_text()
