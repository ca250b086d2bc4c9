import random

import pytest
import tokenizers

from streamtok import Tokenizer, VocabularyEditor
from tests.support import generated_texts, load, reference


def agreed(tok, folder, texts):
    """The ids of each text, once `tokenizers` and `transformers` have given the same from the saved files."""
    from transformers import AutoTokenizer

    tok.save_pretrained(folder)
    oracle = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows = tok.encode_batch(texts, add_special_tokens=False)
    assert rows == [oracle.encode(text, add_special_tokens=False).ids for text in texts]
    assert rows == AutoTokenizer.from_pretrained(folder)(texts, add_special_tokens=False).input_ids
    assert rows == Tokenizer.from_pretrained(folder).encode_batch(texts, add_special_tokens=False)
    assert tok.batch_decode(rows) == oracle.decode_batch(rows, skip_special_tokens=False)
    return rows


def test_lookups_use_plain_text_and_bytes():
    editor = load("gpt2").edit()
    assert editor.token_to_id(" the") == editor.token_to_id(b" the") == editor.add_token(" the") == 262
    assert (editor.id_to_token(262), editor.id_to_token(50256), editor.id_to_token(-1)) == (
        b" the",
        b"<|endoftext|>",
        None,
    )
    assert "Ġthe" not in editor
    assert 262 not in editor
    assert editor.merge_rules[:2] == [(b" ", b"t"), (b" ", b"a")]
    editor = load("llama2").edit()
    expected = [reference("llama2").get_vocab()[token] for token in ("▁the", "<0x0A>", "<0xFF>")]
    assert [editor.token_to_id(token) for token in (" the", "\n", b"\xff")] == expected
    assert [editor.id_to_token(token_id) for token_id in expected] == [b" the", b"\n", b"\xff"]


@pytest.mark.parametrize("name", ["gpt2", "llama2", "mistral"])
def test_an_added_token_is_encoded_and_decoded(tmp_path, name):
    tok = load(name)
    editor = tok.edit()
    editor.remove_token(" the")
    words = ["streamtok", " zyxxy", "naïveté", "New York", "🦀", "量子纠缠", "Ġq", "x<|y|>"]
    ids = [editor.add_token(word) for word in words]
    assert ids[0] == tok.max_token_id + 1
    assert ids == [editor.add_token(word) for word in words]
    edited = editor.build()
    texts = [f"so{word}" if word.startswith(" ") else word for word in words]
    rows = agreed(edited, tmp_path, texts)
    assert [row[-1] for row in rows] == ids
    assert edited.batch_decode(rows) == texts


def test_bytes_that_are_not_text():
    editor = VocabularyEditor.bpe()
    token_id = editor.add_token("😊".encode()[:3])
    assert editor.build().encode("😊", add_special_tokens=False) == [token_id, 0x8A]
    with pytest.raises(ValueError, match="not UTF-8"):
        VocabularyEditor.wordpiece().add_token(b"\xff")


def test_special_tokens(tmp_path):
    editor = load("gpt2").edit()
    new, old = editor.add_token("<|tool|>", special=True), editor.add_token("hello", special=True)
    assert (new, old) == (50257, 31373)
    assert not editor.remove_token("<|tool|>")
    tok = editor.build()
    assert agreed(tok, tmp_path, ["a<|tool|>hello"]) == [[64, new, old]]
    assert tok.decode([64, new, old], skip_special_tokens=True) == "a"
    assert {new, old} < set(tok.all_special_ids)


def test_ids_are_not_given_out_twice():
    editor = VocabularyEditor.bpe()
    first = editor.add_token("first")
    assert editor.remove_token("first")
    assert editor.add_token("second") == first + 1
    assert editor.add_token("first") == first + 2


def test_bpe_from_nothing(tmp_path):
    editor = VocabularyEditor.bpe(lowercase=True, max_length=5)
    assert len(editor) == 261
    he = editor.add_token("he")
    assert editor.add_merge_rule("h", "e") == he == editor.add_merge_rule("h", "e")
    hel, spaced = editor.add_merge_rule("he", "l"), editor.add_merge_rule(" ", "he")
    assert editor.merge_rules == [(b"h", b"e"), (b"he", b"l"), (b" ", b"he")]
    tok = editor.build()
    assert tok.get_added_vocab().keys() == {"[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"}
    assert tok.encode("HELP he said") == [tok.cls_token_id, hel, ord("p"), spaced, tok.sep_token_id]
    assert agreed(tok, tmp_path, ["HELP he"]) == [[hel, ord("p"), spaced]]


def test_a_merge_of_whole_words(tmp_path):
    editor = VocabularyEditor.bpe()
    hello, world = editor.add_token("hello"), editor.add_token(" world")
    both = editor.add_merge_rule("hello", " world")
    assert agreed(editor.build(), tmp_path, ["hello world", " worldhello"]) == [[both], [world, hello]]


def test_wordpiece_from_nothing(tmp_path):
    editor = VocabularyEditor.wordpiece(lowercase=True, max_length=6)
    un, able, mark, plus = map(editor.add_token, ["un", "##able", "!", "C++"])
    assert (un, editor.add_token("UN"), editor.add_token("c++")) == (5, un, plus)
    tok = editor.build()
    assert agreed(tok, tmp_path, ["Unable! c++", "fun"]) == [[un, able, mark, plus], [tok.unk_token_id]]
    assert tok.encode("un " * 9) == [tok.cls_token_id, *[un] * 4, tok.sep_token_id]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda editor: editor.add_token(""), "from 1 to"),
        (lambda editor: editor.add_token("x" * 20_000), "from 1 to"),
        (lambda editor: editor.add_token("café-crème"), "word by word"),
        (lambda editor: editor.add_token("<é>", special=True), "ASCII"),
        (lambda editor: editor.add_token(" ", special=True), "ordinary"),
        (lambda editor: editor.add_merge_rule("a", "nope"), "not in the vocabulary"),
        (lambda editor: editor.add_merge_rule("[CLS]", "a"), "special"),
        (lambda editor: VocabularyEditor.wordpiece().add_merge_rule("a", "b"), "no merges"),
        (lambda editor: VocabularyEditor.wordpiece().add_token("\0"), "leaves nothing"),
        (lambda editor: VocabularyEditor.bpe(max_length=1), "at least 2"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, message):
    editor = VocabularyEditor.bpe()
    with pytest.raises(ValueError, match=message):
        edit(editor)
    assert (len(editor), editor.merge_rule_count, editor.add_token("next")) == (261, 0, 261)


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_from_nothing(tmp_path, seed):
    rng, letters = random.Random(seed), ["a", "b", " ", "é", "中"]
    editor = VocabularyEditor.bpe()
    tokens = [bytes([byte]) for byte in "".join(letters).encode()]
    for _ in range(60):
        word = "".join(rng.choices(letters, k=rng.randint(1, 3)))
        match rng.randrange(6):
            case 0:
                editor.remove_token(rng.choice(tokens))
            case 1:
                tokens.append(editor.id_to_token(editor.add_token(word)))
            case 2 if rng.random() < 0.2:
                editor = editor.build(compact=rng.random() < 0.5).edit()
            case _:
                tokens.append(editor.id_to_token(editor.add_merge_rule(rng.choice(tokens), rng.choice(tokens))))
        tokens = [token for token in tokens if token in editor]
    tok = editor.build()
    assert len(tok) == len(editor)
    assert all(tok.token_bytes(token_id) == editor.id_to_token(token_id) for token_id in editor.id_map)
    tok.save_pretrained(tmp_path)
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for text in [*generated_texts(10, seed), *("".join(rng.choices(letters, k=12)) for _ in range(40))]:
        ids = tok.encode(text, add_special_tokens=False)
        assert ids == oracle.encode(text, add_special_tokens=False).ids
        assert tok.decode(ids) == text


def test_a_surrogate_is_in_no_vocabulary():
    editor = VocabularyEditor.bpe()
    assert ("\ud800" in editor, editor.remove_token("\ud800")) == (False, False)
