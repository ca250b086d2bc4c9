import random
from functools import cache

import pytest
import tokenizers
from tokenizers import pre_tokenizers

from benchmarks.patterns import wordless_texts
from streamtok.encode.budgets import spans
from streamtok.encode.encoder import Mode
from tests.encode.pipelines import pair, random_model, random_pipeline, random_text
from tests.encode.test_budgets import metered
from tests.patterns.samples import CHAINS, LETTERS, oracle_of, random_split
from tests.support import corpus_sample, generated_texts, load, reference

WORDLESS = wordless_texts(6000)


def assert_cut_often_and_safely(encoder, text, longest):
    parts = list(spans(encoder, text, 20))
    assert max(stop - start for start, stop in parts) <= longest + 2 * encoder.context
    ids = [token for start, stop in parts for token in encoder.encode(text[start:stop], continues=start > 0)]
    assert ids == encoder.encode_to_list(text)


@cache
def gpt2_with(name):
    """GPT-2's vocabulary under another model's splitters, and its oracle."""
    oracle, splitters = tokenizers.Tokenizer.from_str(reference("gpt2").to_str()), list(map(oracle_of, CHAINS[name]))
    if not any(isinstance(splitter, pre_tokenizers.ByteLevel) for splitter in splitters):
        splitters.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    oracle.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    return pair(oracle)


@pytest.mark.parametrize("kind", WORDLESS)
@pytest.mark.parametrize("name", ["gpt2", "qwen2", "llama3", "deepseek", "smollm2", "mistral", "bert-uncased"])
def test_text_without_words_has_safe_cuts(name, kind):
    assert_cut_often_and_safely(load(name)._encoder, WORDLESS[kind], 250)


@pytest.mark.parametrize("name", ["bloom", "clip", "falcon", "deepseek llm", "jais 2", "tiny aya", "raon"])
def test_unseen_splitters_give_the_oracles_ids_and_have_safe_cuts(name):
    tok, oracle = gpt2_with(name)
    prose = [corpus_sample(kind, 1, 4000)[0] for kind in ("english", "code", "cjk")]
    for text in (*WORDLESS.values(), *prose, "".join(generated_texts(60))):
        expected = oracle.encode(text)
        assert tok.encode(text) == expected.ids
        assert tok._encoder.trace(text).offsets == expected.offsets
        assert_cut_often_and_safely(tok._encoder, text, 400)


@pytest.mark.parametrize("from_end", [False, True])
def test_a_budget_on_lines_of_numbers_costs_only_its_tokens(from_end):
    tok, meter = metered("qwen2")
    text = "12,345,6789\n" * 420_000
    assert tok.index_by_token_count(text, 100, from_end=from_end) == (len(text) - 100 if from_end else 100, 100)
    assert sum(meter.encoded) < 5000


def test_a_surrogate_pair_is_never_cut():
    encoder, text = load("qwen2")._encoder, "1\ud83d\ude80,\ud83d" * 100
    assert_cut_often_and_safely(encoder, text, 30)


def assert_every_cut_is_safe(encoder, text, mode):
    """Returns the number of cuts."""
    whole, cuts = encoder.encode(text, mode), 0
    for at in range(len(text)):
        if encoder.find_cut(text, at, at + 1, mode) is not None:
            cuts += 1
            right = encoder.encode(text[at:], mode, continues=True)
            assert encoder.encode(text[:at], mode) + right == whole, ascii((text[:at], text[at:]))
    return cuts


@pytest.mark.parametrize("seed", range(4))
def test_each_cut_of_a_random_pipeline_is_safe_alone(seed):
    rng, cuts = random.Random(f"pipelines {seed}"), 0
    for _ in range(12):
        mode = Mode(*(rng.random() < chance for chance in (0.2, 0.9, 0.9)))
        cuts += assert_every_cut_is_safe(random_pipeline(rng)[0]._encoder, random_text(rng, 100), mode)
    assert cuts > 200


@pytest.mark.parametrize("seed", range(4))
def test_each_cut_under_random_patterns_is_safe(seed):
    rng, cuts = random.Random(seed), 0
    for _ in range(12):
        on_bytes = rng.random() < 0.5
        oracle = tokenizers.Tokenizer(random_model(rng, on_bytes))
        splitters = [oracle_of(random_split(rng)) for _ in range(rng.randint(1, 2))]
        respelling = pre_tokenizers.ByteLevel(rng.random() < 0.3, use_regex=False) if on_bytes else None
        splitters.insert(rng.randint(0, 3), respelling or pre_tokenizers.Metaspace(split=False))
        oracle.pre_tokenizer = pre_tokenizers.Sequence(splitters)
        oracle.add_tokens([tokenizers.AddedToken("{s", lstrip=rng.random() < 0.3, rstrip=rng.random() < 0.3)])
        tok, oracle = pair(oracle)
        text = "".join(rng.choices(LETTERS, k=250))
        assert tok.encode(text) == oracle.encode(text).ids, oracle.pre_tokenizer
        cuts += assert_every_cut_is_safe(tok._encoder, text, Mode())
    assert cuts > 200
