"""The guard on renderings that are made by hand, for any pipeline and any runs."""

import random
from array import array
from itertools import chain

import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from streamtok.chat.prompt.guard import Guard
from streamtok.chat.template import Rendered
from streamtok.encode import Veto
from streamtok.encode.encoder import DEFAULT, Mode
from tests.encode.pipelines import ADDED, pair, random_bpe, random_pipeline, random_text
from tests.support import corpus_sample, load, reference


def rendering(*pieces):
    """Trusted and untrusted text in turn."""
    runs, stop = array("I"), 0
    for number, piece in enumerate(pieces):
        stop += len(piece)
        runs.extend((stop, number, number % 2 == 0) if piece else ())
    return Rendered("".join(pieces), runs)


def guard_of(tok, named=()):
    return Guard(tok._tables, tok._encoder, "", named)


@pytest.mark.parametrize("seed", range(150))
def test_trusted_text_has_the_ids_and_offsets_of_tokenizers(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    for size in (0, 1, 5, 30, 200):
        text = random_text(rng, size)
        expected = oracle.encode(text)
        for _ in range(2):
            ids, spans = Guard.none(tok._encoder).trace(rendering("", text), DEFAULT, salt="a")
            assert (list(ids), list(spans)) == (expected.ids, list(chain(*expected.offsets))), text


@pytest.mark.parametrize("seed", range(150))
def test_the_single_pass_vetoes_what_the_trace_does(seed):
    rng = random.Random(seed)
    tok, _ = random_pipeline(rng)
    encoder, ids = tok._encoder, set(tok.get_added_vocab().values())
    for _ in range(10):
        text, runs = rendering(*[rng.choice([*ADDED, random_text(rng, 6), "<", "s"]) for _ in range(20)])
        mode, continues = Mode(*[rng.random() < share for share in (0.2, 0.8, 0.8)]), rng.random() < 0.3
        expected = encoder.trace(text, mode, continues=continues, veto=Veto(ids, text, runs))
        assert encoder.preparers[mode].encode(text, continues, Veto(ids, text, runs)) == expected.ids
        assert encoder.place(Veto(ids, text, runs), mode, continues, None) == (expected.ids, expected.spans)


@pytest.mark.parametrize("marker", ["▁", "_", "é", "😊"])
@pytest.mark.parametrize("way", ["replace", "prepend", "always", "first", "never"])
def test_marked_spaces_have_the_ids_and_offsets_of_tokenizers(way, marker):
    rng = random.Random(way + marker)
    oracle = tokenizers.Tokenizer(random_bpe(rng, on_bytes=False, unk_token="<unk>", byte_fallback=True))
    if way in ("replace", "prepend"):
        steps = [normalizers.Prepend(marker), normalizers.Replace(" ", marker)]
        oracle.normalizer = normalizers.Sequence(steps[way == "replace" :])
    else:
        oracle.pre_tokenizer = pre_tokenizers.Metaspace(marker, way, split=rng.random() < 0.5)
    oracle.add_special_tokens(["<s>"])
    tok, oracle = pair(oracle)
    turn = "st a" * 20
    for text in [f"{turn}<s>{turn}", f"<s>{turn}", *(random_text(rng, size) for size in range(40))]:
        expected = oracle.encode(text)
        ids, spans = guard_of(tok).trace(rendering(text), DEFAULT, salt="a")
        assert (list(ids), list(spans)) == (expected.ids, list(chain(*expected.offsets))), text
        after_cut = tok._encoder.encode(text, continues=True)
        assert after_cut == tok._encoder.trace(text, continues=True).ids


@pytest.mark.parametrize("model", ["qwen2", "deepseek", "llama2", "mistral", "t5"])
def test_real_vocabularies_place_their_tokens_as_tokenizers_does(model):
    tok = load(model)
    turns = [*corpus_sample("multilingual", 3, 300), *corpus_sample("english", 3, 300), "a\n🚀 b"]
    rendered = rendering(*chain(*((tok.eos_token, turn) for turn in turns)))
    expected = reference(model).encode(rendered.text, add_special_tokens=False)
    ids, spans = guard_of(tok).trace(rendered, DEFAULT)
    assert (list(ids), list(spans)) == (expected.ids, list(chain(*expected.offsets)))


def test_extents_become_the_tokens_that_overlap_them():
    rendered = rendering("<|im_start|>user\n", "Hello world", "<|im_end|>")
    extents = array("I", [17, 28, 19, 20, 21, 23, 0, 0, 22, 22, 0, 38, 38, 99])
    ids, found = guard_of(load("qwen2")).locate(rendered, DEFAULT, extents)
    assert list(ids) == [151644, 872, 198, 9707, 1879, 151645]
    assert list(found) == [3, 5, 3, 4, 3, 5, 0, 0, 4, 4, 0, 6, 6, 6]


def test_spans_count_a_pair_of_surrogates_as_two_characters():
    rendered = rendering("", "\ud83d\ude00", "<|im_end|>", "<|im_end|>")
    ids, spans = guard_of(load("qwen2")).trace(rendered, DEFAULT)
    assert (ids.count(151645), list(spans[:6])) == (1, [0, 2, 2, 12, 12, 13])


def test_a_respelled_token_keeps_its_span():
    tok, rendered = load("xlm-roberta"), rendering("<s>", "a</s>", "</s>")
    ids, spans = guard_of(tok).trace(rendered, DEFAULT)
    assert tok.convert_ids_to_tokens(ids) == ["<s>", "▁a", "<", "/", "s", ">", "</s>"]
    assert list(spans) == [0, 3, 3, 4, *[4, 8] * 4, 8, 12]
    assert guard_of(tok).encode_to_list(rendered, DEFAULT) == list(ids)


def test_more_tokens_than_a_batch_holds_keep_their_order():
    text = "".join(f"<|im_start|>{number % 7 * 'a'}" for number in range(5_000))
    assert guard_of(load("qwen2")).encode_to_list(rendering(text), DEFAULT) == reference("qwen2").encode(text).ids
