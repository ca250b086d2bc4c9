import copy
import json
import random
import re

import pytest
import tokenizers

from streamtok import Tokenizer, VocabularyEditor
from tests.support import corpus_sample, generated_texts, load, model_path

TEXTS = [*generated_texts(150), *(text for kind in ("english", "code", "cjk") for text in corpus_sample(kind, 20, 120))]


def toy(tmp_path, merges, extra=(), **model):
    """A BPE tokenizer on the letters a to d."""
    tokens = dict.fromkeys([*"abcd", *("".join(merge) for merge in merges), *extra])
    bpe = tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, merges, **model)
    oracle = tokenizers.Tokenizer(bpe)
    oracle.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    oracle.save(str(tmp_path / "toy.json"))
    return Tokenizer.from_file(tmp_path / "toy.json")


def tokens_touched(word, merges):
    """Every token on the way from a word's letters to its tokens."""
    parts, touched = list(word), set(word)
    while found := [(merges.index(p), i) for i in range(len(parts)) if (p := tuple(parts[i : i + 2])) in merges]:
        at = min(found)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        touched.add(parts[at])
    return touched


def test_what_was_made_of_a_removed_token_goes_with_it(tmp_path):
    tok = toy(tmp_path, [("a", "b"), ("ab", "c"), ("abc", "d"), ("c", "d")])
    editor = tok.edit()
    assert editor.remove_where(lambda token: token == b"ab") == tok.convert_tokens_to_ids(["ab", "abc", "abcd"])
    assert editor.merge_rules == [(b"c", b"d")]
    assert editor.build().tokenize("abcd") == ["a", "b", "cd"]
    assert tok.tokenize("abcd") == ["abcd"]


def test_a_token_with_another_merge_stays_if_that_merge_runs(tmp_path):
    editor = toy(tmp_path, [("a", "b"), ("b", "c"), ("ab", "c"), ("a", "bc")]).edit()
    assert editor.remove_token("ab")
    assert editor.build().tokenize("abc") == ["abc"]


def test_a_token_with_another_merge_goes_if_that_merge_never_runs(tmp_path):
    merges = [("a", "b"), ("b", "c"), ("c", "d"), ("a", "bc"), ("b", "cd"), ("ab", "cd"), ("a", "bcd")]
    editor = toy(tmp_path, merges).edit()
    editor.remove_token("ab")
    assert "abcd" not in editor
    assert "bcd" in editor, "it was unreachable before"


def test_with_ignore_merges_a_whole_word_needs_no_merge(tmp_path):
    editor = toy(tmp_path, [("a", "b"), ("ab", "c")], ignore_merges=True).edit()
    editor.remove_token("ab")
    assert editor.build().tokenize("abc abcd") == ["abc", "a", "b", "c", "d"]


def test_marks_of_place(tmp_path):
    vocab = ["a", "b", "##a", "##b", "a</w>", "##a</w>", "##b</w>", "ab", "aba</w>", "##ab</w>"]
    merges = [("a", "##b"), ("ab", "##a</w>"), ("##a", "##b</w>")]
    marks = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    model = tokenizers.models.BPE({token: i for i, token in enumerate(vocab)}, merges, **marks)
    tokenizers.Tokenizer(model).save(str(tmp_path / "marked.json"))
    editor = Tokenizer.from_file(tmp_path / "marked.json").edit()
    assert not editor.remove_token("##a</w>")
    assert editor.remove_where(lambda token: token == b"ab") == [7, 8]
    assert editor.add_merge_rule("b", "##ab</w>") == 10
    assert editor.build().tokenize("bab") == ["bab</w>"]


@pytest.mark.parametrize("seed", range(60))
def test_random_removals_from_random_merges(tmp_path, seed):
    rng = random.Random(seed)
    tokens, merges = list("abcd"), []
    while len(merges) < 40:
        pair = rng.choice(tokens), rng.choice(tokens)
        if len("".join(pair)) <= 4 and pair not in merges:
            merges.append(pair)
            tokens.append("".join(pair))
    tok = toy(tmp_path, merges)
    chosen = set(rng.sample(tokens[4:], 3))
    editor = tok.edit()
    removed = set(tok.convert_ids_to_tokens(editor.remove_where(lambda token: token.decode() in chosen)))

    left = [merge for merge in merges if chosen.isdisjoint({*merge, "".join(merge)})]
    lost = {t for t in tokens if t in tokens_touched(t, merges) and t not in tokens_touched(t, left)}
    assert removed == chosen | lost
    edited = editor.build()
    for word in ("".join(rng.choices("abcd", k=9)) for _ in range(50)):
        if removed.isdisjoint(tokens_touched(word, merges)):
            assert edited.encode(word) == tok.encode(word)


@pytest.mark.filterwarnings("ignore:tokenizer.json cannot state holes")
@pytest.mark.parametrize("name", ["roberta", "llama3", "cl100k", "mistral", "mistral-spm", "bert-uncased"])
def test_random_edits_of_real_vocabularies(tmp_path, name):
    tok, rng = load(name), random.Random(name)
    editor = tok.edit()
    used = sorted({i for text in TEXTS for i in tok.encode(text)})
    chosen = {editor.id_to_token(i) for i in rng.sample(used, 40)}
    removed = set(editor.remove_where(chosen.__contains__))
    added = {word: editor.add_token(word) for word in ("zzqx", "Qzx-9", "<tool/>")}
    added["<|new|>"] = editor.add_token("<|new|>", special=True)
    assert min(added.values()) == tok.max_token_id + 1
    compact = rng.random() < 0.5
    edited = editor.build(compact=compact)
    new_ids = editor.id_map

    assert len(edited) == len(editor) == len(tok) - len(removed) + len(added)
    assert new_ids.keys() == {*tok.get_vocab().values(), *added.values()} - removed
    assert list(new_ids.values()) == list(range(len(edited)) if compact else new_ids)
    edited.save_pretrained(tmp_path)
    oracle, reloaded = (
        tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")),
        Tokenizer.from_pretrained(tmp_path),
    )
    for word, token_id in added.items():
        assert new_ids[token_id] in oracle.encode(f"a {word} b").ids
    untouched = 0
    for text in [*TEXTS, *added]:
        before, after = tok.encode(text), edited.encode(text)
        assert after == oracle.encode(text).ids == reloaded.encode(text)
        if text not in added:
            assert edited.decode(after) == tok.decode(before) or tok.kind == "wordpiece"
            assert after.count(edited.unk_token_id) == before.count(tok.unk_token_id)
            untouched += after == [new_ids.get(i) for i in before]
            # Where each token has one merge, a text touches a removed token only if it ends up with one.
            if name not in ("llama3", "cl100k", "mistral") and removed.isdisjoint(before):
                assert after == [new_ids[i] for i in before]
    assert 20 < untouched < len(TEXTS)


def test_ranks_that_tie_give_the_same_ids_as_a_list_of_merges():
    tok = load("mistral-spm")
    texts = [*TEXTS, *(f"a{' ' * count}b" for count in range(70))]
    assert tok.edit().build().encode_batch(texts) == tok.encode_batch(texts)


@pytest.mark.parametrize("name", ["smollm2", "llama2", "bert-cased"])
def test_removing_everything_leaves_the_alphabet_and_the_special_tokens(name):
    tok = load(name)
    editor = tok.edit()
    editor.remove_where(lambda token: True)
    bare = editor.build(compact=True)
    assert editor.merge_rule_count == 0
    assert bare.all_special_tokens == tok.all_special_tokens
    assert bare.all_special_ids == [editor.id_map[i] for i in tok.all_special_ids]
    assert len(bare.encode("unaffable", add_special_tokens=False)) >= len("unaffable")
    for text in TEXTS:
        assert bare.decode(bare.encode(text)).replace(" ", "") == tok.decode(tok.encode(text)).replace(" ", "")


def test_what_stays():
    editor = load("mistral").edit()
    for token in ("<s>", "<unk>", "a", " ", "\n", b"\xe4", "not a token"):
        assert not editor.remove_token(token)
    assert len(editor) == len(load("mistral"))
    assert editor.remove_token("中")
    assert editor.build().tokenize("a中")[1:] == ["<0xE4>", "<0xB8>", "<0xAD>"]


def test_a_token_that_was_given_a_role_stays():
    tok = copy.copy(load("gpt2"))
    tok.pad_token = "Ġthe"
    editor = tok.edit()
    assert not editor.remove_token(" the")
    editor.remove_token(" t")
    assert editor.build(compact=True).pad_token_id == editor.id_map[tok.pad_token_id] != tok.pad_token_id


def test_a_predicate_that_raises_removes_nothing():
    editor = load("gpt2").edit()
    with pytest.raises(UnicodeDecodeError):
        editor.remove_where(lambda token: len(token) > 1 and token.decode())
    assert (len(editor), editor.merge_rule_count) == (50257, 50000)


def test_long_chinese_tokens_of_qwen2(tmp_path):
    def is_long(token):
        return len(re.findall("[\u4e00-\u9fff]", token.decode(errors="ignore"))) >= 3

    tok = load("qwen2")
    editor = tok.edit()
    removed = editor.remove_where(is_long)
    assert set(removed) >= {i for i in range(tok.vocab_size) if is_long(tok.token_bytes(i))} != set()
    editor.build().save_pretrained(tmp_path)

    from transformers import AutoTokenizer

    text = "<|im_start|>user\n中华人民共和国 stays<|im_end|>"
    ids = AutoTokenizer.from_pretrained(tmp_path).encode(text)
    assert (ids[0], ids[-1], tok.decode(ids)) == (151644, 151645, text)
    assert set(ids).isdisjoint(removed)
    assert not set(tok.encode(text)).isdisjoint(removed)
    vocab = json.loads((tmp_path / "vocab.json").read_bytes())
    original = json.loads((model_path("qwen2") / "tokenizer.json").read_bytes())["model"]["vocab"]
    assert {original[token] for token in original.keys() - vocab.keys()} == set(removed)
    (tmp_path / "tokenizer.json").unlink()
    assert Tokenizer.from_pretrained(tmp_path).encode(text) == ids


def test_unigram_is_refused():
    with pytest.raises(ValueError, match="Unigram"):
        load("t5").edit()


def test_id_map_comes_with_the_build():
    with pytest.raises(AttributeError, match="build"):
        _ = VocabularyEditor.bpe().id_map
