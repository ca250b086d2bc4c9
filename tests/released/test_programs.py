"""The programs in the last release's manual still run, after no other change than the steps in the changelog."""

import pickle
from pathlib import Path

import pytest

from streamtok import Tokenizer
from tests.released import pin
from tests.test_docs import run_page

RELEASE = Path(__file__).with_name("b2b70ae")
UPGRADE_STEPS: dict[str, dict[str, str]] = {
    "replies.md": {
        '"Rain?"}], "tools": tools})': '"Rain?"}]})',  # The page's template does not list tools.
        "reply_stream(prompt_ids=prompt, tools=tools)": "reply_stream(prompt_ids=prompt, tools=tools, seed=7)",
    },
}
"""For each page, the code that a user has to change, and what it becomes."""


@pytest.mark.parametrize("page", sorted(RELEASE.glob("programs/*.md")), ids=lambda page: page.name)
def test_a_program_of_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    for old, new in UPGRADE_STEPS.get(page.name, {}).items():
        assert old in text
        text = text.replace(old, new)
    Path(page.name).write_text(text, "utf-8")
    run_page(Path(page.name))


def test_a_pickled_tokenizer_of_transformers():
    opened = pickle.loads((RELEASE / "transformers.pickle").read_bytes())
    assert opened.encode(pin.TEXT) == Tokenizer.builtin().encode(pin.TEXT)
    assert (opened.pad_token, opened.padding_side) == ("<|endoftext|>", "left")
