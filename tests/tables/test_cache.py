import os
import shutil
import subprocess
import sys

import pytest

from streamtok import Tokenizer
from tests.formats.samples import BUILTIN, write_files

HELLO = "import streamtok; print(streamtok.Tokenizer.builtin().tokenize('Hello'))"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMTOK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_load_imports_no_reader(cache):
    Tokenizer.builtin()
    heavy = ("streamtok.formats.detect", "streamtok.patterns.machine", "regex", "numpy", "jinja2", "huggingface_hub")
    code = f"{HELLO}; import sys; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['Hello']\n[]\n"


def test_entries_are_keyed_by_content_options_and_version(cache, tmp_path, monkeypatch):
    def entries_after(**options):
        Tokenizer.from_pretrained(tmp_path / "copy", **options)
        return len(list(cache.iterdir()))

    Tokenizer.builtin()
    shutil.copytree(BUILTIN, tmp_path / "copy")
    assert entries_after(trust_remote_code=True) == 1
    assert entries_after(pad_token="<pad>") == 2
    write_files(tmp_path / "copy", {"chat_template.jinja": "new"})
    assert entries_after() == 3
    monkeypatch.setattr("streamtok.tables.cache.LAYOUT_VERSION", 999)
    assert entries_after() == 4


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:10], lambda data: data[:-1], lambda data: data[:999] + b"?" + data[1000:]],
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    Tokenizer.builtin()
    [entry] = cache.iterdir()
    entry.write_bytes(damaged := damage(entry.read_bytes()))
    assert Tokenizer.builtin().tokenize("Hello") == ["Hello"]
    assert entry.read_bytes() != damaged


@pytest.mark.parametrize("place", ["off", "file/cache"])
def test_loading_works_without_a_cache(place, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"file": "no folder can be made here"}))
    monkeypatch.setenv("STREAMTOK_CACHE", place)
    assert Tokenizer.builtin().tokenize("Hello") == ["Hello"]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_processes_may_fill_it_at_once(cache):
    children = [subprocess.Popen([sys.executable, "-c", HELLO], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [child.communicate()[0] for child in children] == ["['Hello']\n"] * 3
    assert len(list(cache.iterdir())) == 1


def test_the_entries_used_longest_ago_go_and_nothing_else(cache, monkeypatch):
    Tokenizer.builtin()
    [used_again] = cache.iterdir()
    evicted_while_in_use = Tokenizer.from_pretrained(BUILTIN, model_max_length=1)
    [evicted] = set(cache.iterdir()) - {used_again}
    notes = write_files(cache, {"notes.txt": "mine"}) / "notes.txt"
    for age, path in enumerate((notes, used_again, evicted)):
        os.utime(path, (age, age))
    Tokenizer.builtin()
    monkeypatch.setattr("streamtok.tables.cache.MAX_CACHE_BYTES", 2.5 * evicted.stat().st_size)
    Tokenizer.from_pretrained(BUILTIN, model_max_length=2)
    assert (notes.exists(), used_again.exists(), evicted.exists()) == (True, True, False)
    assert evicted_while_in_use.tokenize("Hello") == ["Hello"]


def test_a_sound_entry_of_another_tokenizer_is_rebuilt(cache):
    Tokenizer.builtin()
    [entry] = cache.iterdir()
    Tokenizer.from_pretrained(BUILTIN, model_max_length=7)
    [other] = set(cache.iterdir()) - {entry}
    other.replace(entry)
    assert Tokenizer.builtin().model_max_length != 7


@pytest.mark.parametrize("overwrite", ["b''", "bytes(len(data))", "data[::-1]"])
def test_an_entry_that_is_overwritten_in_place_leaves_a_running_tokenizer_alone(cache, overwrite):
    text = "Hello, wörld! Streaming tokens."
    expected = Tokenizer.builtin().encode(text)
    [entry] = cache.iterdir()
    code = (
        "import pathlib, sys, streamtok; tok = streamtok.Tokenizer.builtin(); entry = pathlib.Path(sys.argv[1]);"
        f"data = entry.read_bytes(); entry.write_bytes({overwrite}); ids = tok.encode({text!r});"
        f"print(ids, tok.decode(ids) == {text!r})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, entry], text=True) == f"{expected} True\n"


def test_other_tables_before_an_entrys_own_seal_are_rebuilt(cache):
    Tokenizer.builtin()
    [entry] = cache.iterdir()
    other = Tokenizer.from_pretrained(BUILTIN, model_max_length=7)
    entry.write_bytes(bytes(other._tables.image) + entry.read_bytes()[-32:])
    assert Tokenizer.builtin().model_max_length != 7


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: (path.touch(), os.truncate(path, 1 << 40))])
def test_an_entry_that_is_no_ordinary_file_is_passed_over(cache, make):
    Tokenizer.builtin()
    [entry] = cache.iterdir()
    entry.unlink()
    make(entry)
    assert Tokenizer.builtin().tokenize("Hello") == ["Hello"]
