import random

import pytest
import tokenizers
from tokenizers import AddedToken, Regex, normalizers
from tokenizers import decoders as d

from streamtok import LoadError
from tests.decode.oracle import converted

TOKENS = [
    *("a", "▁", "▁a", "▁▁", "a▁b", " ", "  x ", "##", "##b", "##.", ".", "'", "' x", "n't", "do not", "'s"),
    *("a</w>", "</w>", "a</w>b", "Ġa", "Ċ", "Ġ中", "<0x20>", "<0x0A>", "<0x4a>", "<0xZZ>", "x" * 100, "<s>"),
]
SPACES = d.Replace("▁", " ")
CHAINS = {
    "none": None,
    "empty": [],
    "byte-level": [d.ByteLevel()],
    "byte-level, stripped": [d.ByteLevel(), d.Strip(" ", 1, 0)],
    "spaces, byte-level": [SPACES, d.ByteLevel()],
    "llama": [SPACES, d.ByteFallback(), d.Fuse(), d.Strip(" ", 1, 0)],
    "gemma": [SPACES, d.ByteFallback(), d.Fuse()],
    "fallback first": [d.ByteFallback(), d.Replace(Regex("▁"), " "), d.Fuse(), d.Replace(Regex(r"(?<!\n)^ "), "")],
    "fallback, metaspace": [d.ByteFallback(), d.Metaspace()],
    "metaspace, fallback": [d.Metaspace(prepend_scheme="first"), d.ByteFallback(), d.Fuse()],
    "metaspace": [d.Metaspace()],
    "metaspace, never": [d.Metaspace(prepend_scheme="never")],
    "each token stripped": [d.Strip(" ", 2, 0)],
    "wordpiece": [d.WordPiece()],
    "wordpiece, raw": [d.WordPiece(cleanup=False)],
    "suffix": [d.BPEDecoder()],
}


def build(chain):
    """Every third id is a hole."""
    vocab = {token: index * 3 // 2 for index, token in enumerate(TOKENS)}
    oracle = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, []))
    if chain is not None:
        oracle.decoder = d.Sequence(chain)
    oracle.add_special_tokens(["<s>"])
    return oracle


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_decodes_and_streams_like_the_reference(name, tmp_path):
    oracle, rng = build(CHAINS[name]), random.Random(name)
    tok = converted(oracle, tmp_path)
    for _ in range(600):
        ids = rng.choices(range(len(TOKENS) * 3 // 2), k=rng.randint(1, 5))
        options = {"skip_special_tokens": rng.random() < 0.5, "errors": "ignore"}
        if all(oracle.id_to_token(token_id) in (None, "<s>") for token_id in ids):
            continue  # The reference's suffix decoder cannot take no tokens.
        expected = oracle.decode(ids, skip_special_tokens=options["skip_special_tokens"])
        assert tok.decode(ids, **options) == expected

        cut = rng.randint(0, len(ids))
        completed = tok.stream(**options).push_many(ids[:cut])
        stream = tok.stream(prompt_ids=ids[:cut], **options)
        assert completed + "".join(map(stream.push, ids[cut:])) + stream.finish() == expected
        assert (
            completed + "".join(x.text for x in tok.iter_deltas(ids[cut:], prompt_ids=ids[:cut], **options)) == expected
        )

        stream = tok.stream()
        assert stream.push_many(ids) + stream.finish() == tok.decode(ids)


def test_a_hole_is_an_unknown_id(tmp_path):
    assert converted(build(CHAINS["gemma"]), tmp_path).decode([0, 2, 0]) == "a\ufffda"


def test_the_space_of_a_suffix_waits_for_the_next_token(tmp_path):
    oracle = build(CHAINS["suffix"])
    stream, word = converted(oracle, tmp_path).stream(), oracle.token_to_id("a</w>")
    assert [stream.push(word), stream.push(word), stream.finish()] == ["a", " a", ""]


@pytest.mark.parametrize("skip", [False, True])
def test_normalized_added_tokens_decode_like_the_reference(skip, tmp_path):
    oracle = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "▁": 1}, []))
    oracle.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace(" ", "▁")])
    oracle.decoder = d.Metaspace()
    oracle.add_tokens([AddedToken("Foo Bar", normalized=True), AddedToken("As Is", normalized=False)])
    oracle.add_special_tokens([AddedToken("<S>", normalized=True), AddedToken("<t>", normalized=True)])
    ids = list(range(6))
    assert converted(oracle, tmp_path).decode(ids, skip_special_tokens=skip) == oracle.decode(ids, skip)


@pytest.mark.parametrize(
    ("chain", "part"),
    [
        ([d.Fuse(), d.Replace("ab", "c")], "Replace"),
        ([d.Fuse(), d.Strip(" ", 0, 1)], "Strip"),
        ([d.Fuse(), d.Metaspace()], "Metaspace"),
        ([d.ByteFallback(), d.WordPiece()], "WordPiece"),
        ([d.Metaspace(), d.BPEDecoder()], "Suffix"),
        ([d.Replace(Regex("a+"), "b")], "a\\+"),
    ],
)
def test_other_chains_are_refused_by_name(chain, part, tmp_path):
    with pytest.raises(LoadError, match=part):
        converted(build(chain), tmp_path)
