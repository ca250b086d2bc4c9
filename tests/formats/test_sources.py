import io
import shutil
import socket

import pytest

from streamtok import LoadError, Tokenizer
from streamtok.formats import sources
from tests.formats.samples import BUILTIN, WORDPIECES, write_files


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was touched"))


@pytest.mark.usefixtures("no_network")
def test_local_sources(tmp_path, monkeypatch):
    shutil.copytree(BUILTIN, tmp_path / "owner" / "model")
    write_files(tmp_path / "owner" / "model", {"vocab.txt": "\n".join(WORDPIECES)})
    monkeypatch.chdir(tmp_path)
    for source, options in [("owner/model", {}), ("owner", {"subfolder": "model"}), ("owner/model/tokenizer.json", {})]:
        assert Tokenizer.from_pretrained(source, **options).eos_token == "<|im_end|>"


@pytest.mark.usefixtures("no_network")
@pytest.mark.parametrize("source", ["./missing", "/no/such/folder", "a/b/c", "tokenizer.json", "~nobody-here/model"])
def test_a_missing_path_is_not_taken_for_a_hub_id(source):
    with pytest.raises(LoadError, match="no such file or folder"):
        Tokenizer.from_pretrained(source)


def test_folders_without_one_clear_vocabulary(tmp_path):
    with pytest.raises(LoadError, match=r"has no tokenizer; looked for tokenizer\.json"):
        Tokenizer.from_pretrained(tmp_path)
    with pytest.raises(LoadError, match=r"a\.tiktoken, b\.tiktoken"):
        Tokenizer.from_pretrained(write_files(tmp_path, {"a.tiktoken": "", "b.tiktoken": ""}))


def test_wrong_kinds_of_file(monkeypatch):
    with pytest.raises(TypeError, match="binary mode"):
        Tokenizer.from_file(io.StringIO("{}"))
    with pytest.raises(TypeError, match="not bytes"):
        Tokenizer.from_file(b"{}")
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(LoadError, match="larger than 1 MB"):
        Tokenizer.from_file(io.BytesIO(bytes(2 << 20)))


def hub_cache(folder):
    repository = folder / "models--owner--model"
    write_files(repository, {"refs/main": "a" * 40, "refs/old": "b" * 40})
    shutil.copytree(BUILTIN, repository / "snapshots" / ("a" * 40))
    write_files(repository / "snapshots" / ("b" * 40), {"vocab.txt": "\n".join(WORDPIECES)})
    write_files(repository / ".no_exist" / ("b" * 40), {"tokenizer_config.json": ""})
    return folder


@pytest.mark.usefixtures("no_network")
def test_hub_ids_come_from_the_hubs_cache(tmp_path):
    options = {"cache_dir": hub_cache(tmp_path), "local_files_only": True}
    assert Tokenizer.from_pretrained("owner/model", **options).kind == "bpe"
    assert Tokenizer.from_pretrained("owner/model", revision="old", **options).kind == "wordpiece"
    with pytest.raises(LoadError, match="owner/other: is not a local path"):
        Tokenizer.from_pretrained("owner/other", **options)
