import io
import json
import pickle
import random
import shutil
import warnings
from itertools import product

import pytest
import tokenizers
from transformers import AutoTokenizer

from streamtok import LoadError, Tokenizer, VocabularyEditor
from tests.formats.samples import builtin_document, rank_file, train_sentencepiece, write_files
from tests.support import generated_texts, load, model_path

FOREIGN = {
    "response_template": {"start_anchor": "<|im_start|>assistant", "fields": {"content": {"close": ["<|im_end|>"]}}},
    "chat_control_tokens": [],
    "processor_class": "Qwen2VLProcessor",
    "auto_map": {"AutoProcessor": "processing.Own"},
    "clean_up_tokenization_spaces": True,
    "add_bos_token": False,
    "made_up": {"list": [1, None, 10**40, 0.5, "é\ud800"]},
    "nothing": None,
}


def config_in(folder):
    return json.loads((folder / "tokenizer_config.json").read_bytes())


def model_folder(folder, config, **more):
    return write_files(folder, {"tokenizer.json": builtin_document(), "tokenizer_config.json": config, **more})


@pytest.mark.parametrize(
    "through", [lambda tok: tok, lambda tok: pickle.loads(pickle.dumps(tok)), lambda tok: tok.edit().build()]
)
def test_keys_that_we_do_not_own_are_kept(through, tmp_path):
    model_folder(tmp_path, FOREIGN)
    for target in (tmp_path, tmp_path, tmp_path / "elsewhere"):
        through(Tokenizer.from_pretrained(tmp_path)).save_pretrained(target)
        assert config_in(target).items() >= FOREIGN.items()


def test_a_kept_switch_follows_the_option(tmp_path):
    Tokenizer.from_pretrained(model_folder(tmp_path, FOREIGN), add_bos_token=True, bos_token="<s>").save_pretrained(
        tmp_path
    )
    assert config_in(tmp_path)["add_bos_token"] is True


def test_a_class_that_would_pass_over_our_files_is_set_aside(tmp_path):
    own = {"tokenizer_class": "OwnTokenizer", "auto_map": {"AutoTokenizer": ["own.OwnTokenizer", None]}}
    tok = Tokenizer.from_pretrained(model_folder(tmp_path, own, **{"own.py": "raise SystemExit"}))
    tok.save_pretrained(tmp_path / "without code")
    assert "auto_map" not in config_in(tmp_path / "without code")
    assert AutoTokenizer.from_pretrained(tmp_path / "without code").encode("Hello") == tok.encode("Hello")
    Tokenizer.from_pretrained(tmp_path / "without code").save_pretrained(tmp_path)
    assert config_in(tmp_path).items() >= own.items()


def seen_by_others(folder):
    auto, plain = AutoTokenizer.from_pretrained(folder), tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    texts = ["a  1 2024", *generated_texts(30)]
    ids = auto(texts).input_ids, [plain.encode(text).ids for text in texts]
    return type(auto), ids, auto.special_tokens_map, auto.chat_template


@pytest.mark.parametrize("name", ["smollm2", "flan-t5", pytest.param("qwen2", marks=pytest.mark.heavy)])
def test_saving_in_place_changes_no_ids_of_other_libraries(name, tmp_path):
    shutil.copytree(model_path(name), tmp_path, dirs_exist_ok=True)
    before, names = seen_by_others(tmp_path), set(tmp_path.iterdir())
    tok = Tokenizer.from_pretrained(tmp_path)
    tok.padding_side = "left"
    tok.save_pretrained(tmp_path)
    assert seen_by_others(tmp_path) == before
    assert names <= set(tmp_path.iterdir()) and not list(tmp_path.glob("*.old"))
    again = Tokenizer.from_pretrained(tmp_path)
    assert (again.encode("a  1 2024"), again.padding_side) == (tok.encode("a  1 2024"), "left")


def test_saving_beside_a_sentencepiece_model_changes_no_ids_of_other_libraries(tmp_path):
    shutil.copytree(model_path("mistral-spm"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer"}))
    texts, tok = ["a  1 2024", " Hello</s> x", "[INST] a"], Tokenizer.from_pretrained(tmp_path)
    before = AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids
    tok.padding_side = "left"
    tok.save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids == before
    again = Tokenizer.from_pretrained(tmp_path)
    assert (again.encode_batch(texts), again.padding_side) == (tok.encode_batch(texts), "left")


def test_an_edit_in_place_changes_only_what_was_edited(tmp_path):
    shutil.copytree(model_path("smollm2"), tmp_path, dirs_exist_ok=True)
    before = AutoTokenizer.from_pretrained(tmp_path).encode("a  1 2024")
    editor = Tokenizer.from_pretrained(tmp_path).edit()
    new = editor.add_token("<|tool|>", special=True)
    editor.build().save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).encode("a  1 2024<|tool|>") == [*before, new]


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_open_file_saved_into_its_folder_keeps_the_settings_that_it_never_saw(is_edited, tmp_path):
    beside = {"chat_template.jinja": "mine", "special_tokens_map.json": {"pad_token": "<|im_start|>"}}
    model_folder(tmp_path, {"eos_token": "<|im_end|>", "model_max_length": 99, "made_up": 1}, **beside)
    before = {name: (tmp_path / name).read_bytes() for name in beside}
    with (tmp_path / "tokenizer.json").open("rb") as file:
        tok = Tokenizer.from_file(file)
    if is_edited:
        editor = tok.edit()
        editor.add_token("streamtok")
        tok = editor.build()
    tok.padding_side = "left"
    tok.save_pretrained(tmp_path)
    assert {name: (tmp_path / name).read_bytes() for name in beside} == before
    again = Tokenizer.from_pretrained(tmp_path)
    assert (again.chat_template, again.eos_token, again.pad_token) == ("mine", "<|im_end|>", "<|im_start|>")
    assert (again.model_max_length, again.padding_side, config_in(tmp_path)["made_up"]) == (99, "left", 1)
    assert again.get_vocab() == tok.get_vocab()


def test_settings_that_were_not_loaded_are_copied_before_they_make_way(tmp_path):
    model_folder(tmp_path, {"made_up": 1}, **{"chat_template.jinja": "theirs"})
    for _ in range(2):
        Tokenizer.builtin().save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).chat_template == Tokenizer.builtin().chat_template
    assert sorted(path.read_text() for path in tmp_path.glob("*.old")) == ["theirs", '{"made_up": 1}']


def test_a_template_that_was_loaded_and_cleared_goes(tmp_path):
    tok = Tokenizer.from_pretrained(model_folder(tmp_path, {}, **{"chat_template.jinja": "mine"}))
    tok.chat_template = None
    tok.save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).chat_template is None
    assert not list(tmp_path.glob("chat_template*"))


def test_roles_of_the_models_own_are_kept(tmp_path):
    roles = {"image_token": "<img>", "audio": "<audio>"}
    config = {"extra_special_tokens": roles, "additional_special_tokens": ["<extra>"]}
    tok = Tokenizer.from_pretrained(model_folder(tmp_path, config))
    tok.save_pretrained(tmp_path)
    again, oracle = Tokenizer.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert again.special_tokens_map.items() >= roles.items()
    assert set(again.all_special_tokens) == set(tok.all_special_tokens) == set(oracle.all_special_tokens)


def test_a_processors_template_files_stay(tmp_path):
    processor = {"chat_template": "processor"}
    files = {"chat_template.jinja": "old", "additional_chat_templates/a.jinja": "a", "chat_template.json": processor}
    tok = Tokenizer.from_pretrained(model_folder(tmp_path, {}, **files))
    tok.chat_template = {"default": "new", "b": "b"}
    tok.save_pretrained(tmp_path)
    assert (tmp_path / "chat_template.jinja").read_text() == "new"
    assert json.loads((tmp_path / "chat_template.json").read_text()) == processor
    assert Tokenizer.from_pretrained(tmp_path).chat_template == tok.chat_template
    tok.chat_template = {"default": "newer", "../../outside": "c"}
    tok.save_pretrained(tmp_path)
    assert not list(tmp_path.parent.glob("outside*"))
    assert Tokenizer.from_pretrained(tmp_path).chat_template == tok.chat_template


def test_a_kept_key_may_not_nest_without_end(tmp_path):
    with pytest.raises(LoadError, match=r"tokenizer_config\.json: is nested more than 100 deep"):
        Tokenizer.from_pretrained(model_folder(tmp_path, '{"deep": ' + "[" * 200 + "]" * 200 + "}"))


def test_to_json_is_the_saved_file(tmp_path):
    tok = load("bert-uncased")
    tok.save_pretrained(tmp_path)
    assert tok.to_json() == (tmp_path / "tokenizer.json").read_text(encoding="utf-8")
    assert tokenizers.Tokenizer.from_str(tok.to_json()).encode("Hello!").ids == [101, 7592, 999, 102]


def test_sentencepieces_way_of_breaking_ties_is_kept():
    tok = Tokenizer.from_file(io.BytesIO(train_sentencepiece(normalization_rule_name="identity")))
    again = Tokenizer.from_file(io.BytesIO(tok.to_json().encode()))
    assert again._tables.outline.model.as_sentencepiece
    assert again.encode_batch(texts := generated_texts(200)) == tok.encode_batch(texts)


def test_the_max_length_of_a_new_vocabulary_still_truncates(tmp_path):
    tok = VocabularyEditor.bpe(max_length=4).build()
    tok.save_pretrained(tmp_path)
    oracle = tokenizers.Tokenizer.from_str(tok.to_json())
    assert Tokenizer.from_pretrained(tmp_path).encode("abcd") == oracle.encode("abcd").ids == [256, 97, 98, 257]


@pytest.mark.parametrize(
    ("name", "removed", "text", "split", "ids"),
    [
        ("bert-uncased", "playing", "XXURL", False, [22038, 3126, 2140]),
        pytest.param("llama3", " playing", "xxurl", True, [4239, 1103], marks=pytest.mark.heavy),
    ],
)
def test_text_cannot_make_a_special_id_after_saving(name, removed, text, split, ids, tmp_path):
    editor = load(name).edit()
    assert editor.remove_token(removed)
    special = editor.add_token("xxurl", special=True)
    tok = editor.build()
    with pytest.warns(UserWarning, match="placeholder tokens"):
        tok.save_pretrained(tmp_path)
    again, oracle = Tokenizer.from_pretrained(tmp_path), tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json")
    oracle.encode_special_tokens = split
    assert oracle.encode(text, add_special_tokens=False).ids == ids
    assert oracle.token_to_id("xxurl") == special
    for each in (tok, again):
        assert each.encode(text, add_special_tokens=False, split_special_tokens=split) == ids
        assert each.encode("xxurl", add_special_tokens=False) == [special]
    assert (again.vocab_size, len(again)) == (tok.vocab_size, len(tok))


def small_wordpiece(lowercase):
    editor = VocabularyEditor.wordpiece(lowercase=lowercase)
    for token in (*"abxé", "##a", "##b", "##x", "ab", "ba", "##ab", "aba"):
        editor.add_token(token)
    return editor.build()


def small_sentencepiece():
    model = train_sentencepiece(model_type="bpe", byte_fallback=True, normalization_rule_name="identity")
    return Tokenizer.from_file(io.BytesIO(model))


STARTS = {
    "uncased wordpiece": lambda: small_wordpiece(True),
    "cased wordpiece": lambda: small_wordpiece(False),
    "merges": Tokenizer.builtin,
    "lowered merges": lambda: VocabularyEditor.bpe(lowercase=True).build(),
    "whole words": lambda: Tokenizer.from_file(io.BytesIO(rank_file()), pattern=r" ?\p{L}+|\s+|."),
    "byte fallback": small_sentencepiece,
}
WORDS = ("xx", "XX", "abx", "Abx", "##xa", "bab", "<t>", "a b", " xa", "é", "É", "xé", "中", "Ġx", "▁x", "the", "x")


def randomly_edited(tok, rng):
    editor = tok.edit()
    for _ in range(rng.randint(1, 8)):
        word, step = rng.choice(WORDS), rng.randrange(6)
        try:
            if step == 0:
                editor.remove_where(lambda _: rng.random() < 0.2)
            elif step == 1:
                editor.add_merge_rule(word, rng.choice(WORDS))
            elif step == 2:
                editor = editor.build(compact=rng.random() < 0.5).edit()
            else:
                editor.add_token(word, special=step > 3)
        except ValueError:
            continue  # The editor refuses what this kind of model cannot hold.
    return editor.build(compact=rng.random() < 0.2)


@pytest.mark.parametrize("kind", STARTS)
def test_random_edits_give_the_same_ids_after_saving(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMTOK_CACHE", "off")
    monkeypatch.setattr("os.fsync", lambda _: None)
    start, compared_with_oracle = STARTS[kind](), 0
    names = ("split_special_tokens", "normalize", "pre_tokenize")
    for seed in range(15):
        rng = random.Random(seed)
        tok = randomly_edited(start, rng)
        with warnings.catch_warnings(record=True, action="always") as caught:
            tok.save_pretrained(tmp_path)
        again = Tokenizer.from_pretrained(tmp_path)
        assert (again.get_vocab(), again.vocab_size) == (tok.get_vocab(), tok.vocab_size), seed
        texts = [*WORDS, "<unused 9>", *("".join(rng.choices((*WORDS, " ", " ", "a"), k=4)) for _ in range(30))]
        for values in product((False, True), repeat=len(names)):
            options = dict(zip(names, values, strict=True))
            rows = [tok.encode(text, **options) for text in texts]
            assert [again.encode(text, **options) for text in texts] == rows, (seed, options)
        assert again.batch_decode(rows) == tok.batch_decode(rows), seed

        if not any("may give" in str(warning.message) for warning in caught):
            compared_with_oracle += 1
            oracle = tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json")
            for split in (False, True):
                oracle.encode_special_tokens = split
                for text in texts:
                    assert oracle.encode(text).ids == tok.encode(text, split_special_tokens=split), (seed, text, split)
    assert compared_with_oracle > 5


def test_saving_says_when_other_libraries_may_give_other_ids(tmp_path):
    editor = small_wordpiece(True).edit()
    special = editor.add_token("xx", special=True)
    editor.add_token("bab")
    with pytest.warns(UserWarning, match=r"\['xx'\] only by listing them"):
        editor.build().save_pretrained(tmp_path)
    assert special in tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json").encode("XX").ids
    assert special not in Tokenizer.from_pretrained(tmp_path).encode("XX")
