"""The two promises: what a release offered still works, and what it saved still opens. `pin.py` made the files."""

import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import streamtok
from streamtok import Delta, InputTooLongError, Tokenizer
from tests.released import pin

RELEASES = [Path(__file__).with_name(commit) for commit in ("59e1989", "b2b70ae")]
# Opening the pickle of `as_transformers` imports that library, so it is among the programs.
PICKLES = [file for release in RELEASES for file in sorted(release.glob("*.pickle")) if file.stem != "transformers"]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def opened(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def expected(release, name):
    return json.loads((release / "expected.json").read_text())[name]


@each_release
def test_every_released_name_argument_flag_and_route_remains(release):
    assert set((release / "surface.txt").read_text().splitlines()) - pin.surface() == set()


@each_release
@pytest.mark.parametrize("name", ["tokenizer", "edited"])
def test_a_pickled_tokenizer(release, name):
    assert pin.behaviour(opened(release, name)) == expected(release, name)


@each_release
def test_a_saved_folder(release):
    assert pin.behaviour(Tokenizer.from_pretrained(release / "saved")) == expected(release, "edited")


@each_release
def test_pickled_results(release):
    assert pin.rows(opened(release, "batch")) == expected(release, "batch")
    assert opened(release, "delta") == Delta("Hi", [1, 2], "reasoning", 1, "stop", "END")
    error = opened(release, "error")
    assert (type(error), str(error)) == (InputTooLongError, "too long")
    assert opened(release, "stats").workers == 3


def test_pickles_that_came_with_the_second_release():
    assert opened(RELEASES[1], "reply_delta") == pin.REPLY_DELTA
    assert opened(RELEASES[1], "tiktoken").encode_ordinary("Hello") == [403]
    assert opened(RELEASES[1], "batch").word_ids(1)[-3:] == [0, 0, 0]


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_pickle_opens_before_streamtok_is_imported(file):
    code = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))).__name__)"
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == type(opened(file.parent, file.stem)).__name__


def test_public_classes_name_the_package_as_their_module():
    """A pickle names that module, so it must not change when a file moves."""
    classes = filter(inspect.isclass, (getattr(streamtok, name) for name in streamtok.__all__))
    assert [each for each in classes if each.__module__ != "streamtok"] == [streamtok.StreamDecoder]
