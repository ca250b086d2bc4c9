"""Every kind of vectors writes the UTF-8 that Python does."""

import os
import subprocess
import sys

import pytest

ROUND_TRIPS = """
import pathlib, random, streamtok
tok = streamtok.Tokenizer.from_pretrained(pathlib.Path(streamtok.__file__).parent / "data" / "builtin")
rng = random.Random(0)
texts = ["".join(map(chr, [*range(0xD800), *range(0xE000, 0x10000)]))]
texts += ["".join(rng.choices("aaa\\x7f\\x80ж\\u07ff\\u0800中\\uffff"[: rng.randint(5, 10)], k=k)) for k in range(300)]
for text in texts:
    assert tok.decode_bytes(tok.encode(text, add_special_tokens=False, normalize=False)) == text.encode(), text
"""


@pytest.mark.parametrize("vectors", ["", "portable"])
def test_utf8(vectors):
    subprocess.run([sys.executable, "-c", ROUND_TRIPS], env={**os.environ, "STREAMTOK_VECTORS": vectors}, check=True)
