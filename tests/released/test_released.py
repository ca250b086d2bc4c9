"""The two promises: what a release offered still works, and what it saved still opens. `pin.py` made the files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from streamtok import Delta, InputTooLongError, Tokenizer
from tests.released import pin

RELEASE = Path(__file__).with_name("format_1")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


def opened(name):
    return pickle.loads((RELEASE / f"{name}.pickle").read_bytes())


def test_every_released_name_argument_flag_and_route_remains():
    assert set((RELEASE / "surface.txt").read_text().splitlines()) - pin.surface() == set()


@pytest.mark.parametrize("name", ["tokenizer", "edited"])
def test_a_pickled_tokenizer(name):
    assert pin.behaviour(opened(name)) == EXPECTED[name]


def test_a_saved_folder():
    assert pin.behaviour(Tokenizer.from_pretrained(RELEASE / "saved")) == EXPECTED["edited"]


def test_pickled_results():
    assert pin.rows(opened("batch")) == EXPECTED["batch"]
    assert opened("delta") == Delta("Hi", [1, 2], "reasoning", 1, "stop", "END")
    assert (type(opened("error")), str(opened("error"))) == (InputTooLongError, "too long")
    assert opened("stats").workers == 3


@pytest.mark.parametrize("file", sorted(RELEASE.glob("*.pickle")), ids=lambda file: file.stem)
def test_a_pickle_opens_before_streamtok_is_imported(file):
    code = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))).__name__)"
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == type(opened(file.stem)).__name__
