"""The files that people have, and the files that they ask for."""

import bz2
import gzip
import lzma

import numpy as np
import pytest

from streamtok import Tokenizer
from tests.cli.shell import failure, output, run
from tests.support import model_path

LINES = b"ab\n\nc\n"


def test_the_name_of_the_output_decides_its_format(tmp_path):
    output("encode", "--lines", "-o", tmp_path / "ids.jsonl.gz", stdin=b"a\n\nc\n")
    assert gzip.decompress((tmp_path / "ids.jsonl.gz").read_bytes()) == b'{"ids": [97]}\n{"ids": []}\n{"ids": [99]}\n'
    assert b"uint32" in run("encode", "a", "-o", tmp_path / "ids.bin").stderr
    assert np.fromfile(tmp_path / "ids.bin", "<u4").tolist() == [97]
    assert "it writes .txt, .jsonl, .npy and .bin" in failure("encode", "a", "-o", tmp_path / "ids.parquet")
    assert b"gets plain text" in run("encode", "a", "-o", tmp_path / "ids.out").stderr
    assert (tmp_path / "ids.out").read_bytes() == b"97\n"
    assert "not compressed" in failure("encode", "a", "-o", tmp_path / "ids.npy.gz")
    assert not (tmp_path / "ids.npy.gz").exists()


@pytest.mark.parametrize(
    ("flags", "documents"), [(["--lines"], [[64], [], [66]] * 2), ([], [[64, 198, 198, 66, 198]] * 2)]
)
def test_bounds_give_each_document_back(flags, documents, tmp_path):
    (text := tmp_path / "text").write_bytes(b"a\n\nc\n")
    files = "-f", text, "-f", text, "-o", tmp_path / "ids.npy", "--bounds", tmp_path / "bounds.npy"
    output("encode", "-m", model_path("gpt2"), *flags, "--eos", *files)
    ids, bounds = np.load(tmp_path / "ids.npy"), np.load(tmp_path / "bounds.npy")
    assert (bounds.dtype, bounds[0], bounds[-1]) == (np.uint64, 0, len(ids))
    assert [row.tolist() for row in np.split(ids, bounds[1:-1])] == [[*document, 50256] for document in documents]


def test_gzip_is_read(tmp_path):
    whole, cut = tmp_path / "whole.jsonl.gz", tmp_path / "cut.jsonl.gz"
    whole.write_bytes(gzip.compress(b'\xef\xbb\xbf{"t": "a"}\r\n') + gzip.compress(b'{"t": "b"}'))
    cut.write_bytes(whole.read_bytes()[:-5])
    assert output("encode", "-f", whole, "--field", "t") == b"97\n98\n"
    assert "cut.jsonl.gz is cut off" in failure("count", "-f", cut)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(LINES), "compressed with gzip"),
        (bz2.compress(LINES), "compressed with bzip2"),
        (lzma.compress(LINES), "compressed with xz"),
        (b"PAR1\x15\x04\x15\x80", "a Parquet file"),
        ("text".encode("utf-16"), "UTF-16"),
        (b"\x89PNG\0", "a binary file"),
    ],
    ids=["gzip", "bzip2", "xz", "parquet", "utf-16", "other"],
)
def test_a_binary_file_is_named_for_what_it_is(data, cause):
    assert f"<stdin> is {cause}" in failure("count", "--field", "text", stdin=data)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "generation_config.json"])
def test_the_models_own_files_are_no_output(name, tmp_path):
    Tokenizer.builtin().save_pretrained(model := tmp_path / "model")
    before = {path: path.read_bytes() for path in model.iterdir()}
    (link := tmp_path / "link.json").symlink_to(model / name)
    for source, target in (model, model / name), (model / "tokenizer.json", link):
        assert "is also an input" in failure("encode", "a", "-m", source, "-o", target)
    assert {path: path.read_bytes() for path in model.iterdir()} == before


def test_ids_may_lie_beside_the_model_but_not_in_the_hubs_cache(tmp_path):
    Tokenizer.builtin().save_pretrained(tmp_path)
    output("encode", "a", "-m", tmp_path, "-o", tmp_path / "ids.txt")
    cached = tmp_path / "models--owner--model" / "snapshots" / "tokenizer.json"
    assert "is also an input" in failure("encode", "a", "-m", "owner/model", "-o", cached, HF_HUB_OFFLINE="1")
