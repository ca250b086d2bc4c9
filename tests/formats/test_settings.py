import json

import pytest
from transformers import PreTrainedTokenizerFast

from streamtok import LoadError, Tokenizer
from streamtok.formats.settings.options import ROLES
from tests.formats.samples import builtin_document, write_files
from tests.support import load, model_path

TEXT = "Hello <new> <eos> x<extra>y <img> <|im_end|> world <old>"


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"eos_token": "<eos>", "bos_token": "<new>", "pad_token": "Hello"}},
        {"tokenizer_config.json": {"eos_token": "<eos>", "additional_special_tokens": ["<extra>", "<new>"]}},
        {"tokenizer_config.json": {"eos_token": "<eos>", "image_token": "<img>", "add_eos_token": True}},
        {"tokenizer_config.json": {"eos_token": {"__type": "AddedToken", "content": "<eos>", "lstrip": True}}},
        *(
            {"tokenizer_config.json": {"eos_token": "<eos>", **config}}
            for config in (
                {"model_specific_special_tokens": {"image_token": "<img>", "b_token": "<new>"}},
                {"model_specific_special_tokens": {"image_token": "<img>"}, "extra_special_tokens": ["<extra>"]},
                {"model_specific_special_tokens": {"image_token": "<img>"}, "audio_token": "<new>"},
                {"model_specific_special_tokens": {"image_token": "<img>"}, "extra_special_tokens": {"a": "<new>"}},
                {"model_specific_special_tokens": {"image_token": "<img>"}, "extra_special_tokens": {}},
                {
                    "model_specific_special_tokens": {
                        "x_token": {"__type": "AddedToken", "content": "<img>", "lstrip": True}
                    }
                },
                {"extra_special_tokens": ["<extra>"], "additional_special_tokens": ["<new>"]},
                {"extra_special_tokens": [], "additional_special_tokens": ["<new>"]},
                {"extra_special_tokens": {"image_token": "<img>"}, "additional_special_tokens": ["<new>"]},
                {"x_token": {"content": "<img>"}, "y_token": 7},
                {"x_token": {"__type": "AddedToken", "content": "<img>"}, "y_token": "<new>"},
                {"split_special_tokens": True, "add_prefix_space": True, "do_lower_case": True, "add_bos_token": True},
            )
        ),
        *(
            {
                "tokenizer_config.json": {"eos_token": "<eos>", **config},
                "special_tokens_map.json": {key: ["<new>", "<extra>"]},
            }
            for config in ({}, {"additional_special_tokens": ["<extra>"]})
            for key in ("additional_special_tokens", "extra_special_tokens")
        ),
        {
            "tokenizer_config.json": {"eos_token": "<new>"},
            "special_tokens_map.json": {"eos_token": {"content": "<eos>", "rstrip": True}},
            "added_tokens.json": {"<old>": 900, "<extra>": 899},
        },
        {
            "tokenizer_config.json": {
                "eos_token": "<new>",
                "added_tokens_decoder": {
                    "855": {"content": "<|im_end|>", "lstrip": True, "special": True},
                    "950": {"content": "<new>", "special": False},
                },
            },
            "special_tokens_map.json": {"eos_token": "<eos>"},
            "added_tokens.json": {"<old>": 900},
        },
    ],
)
def test_settings_add_the_tokens_that_transformers_adds(files, tmp_path):
    write_files(tmp_path, {"tokenizer.json": builtin_document(), **files})
    tok, oracle = Tokenizer.from_pretrained(tmp_path), PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert tok.get_vocab() == oracle.get_vocab()
    assert [getattr(tok, role) for role in ROLES] == [getattr(oracle, role) for role in ROLES]
    ids = oracle.encode(TEXT)
    assert tok.encode(TEXT) == ids
    assert tok.decode(ids, skip_special_tokens=True) == oracle.decode(ids, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("gpt2", {"bos": 50256, "eos": 50256, "unk": 50256}),
        ("roberta", {"bos": 0, "cls": 0, "pad": 1, "eos": 2, "sep": 2, "unk": 3, "mask": 50264}),
        ("bert-uncased", {"pad": 0, "unk": 100, "cls": 101, "sep": 102, "mask": 103}),
        ("llama2", {"unk": 0, "bos": 1, "eos": 2}),
        ("qwen2", {"eos": 151645, "pad": 151643}),
    ],
)
def test_roles_that_the_files_leave_to_the_models_class(name, ids):
    assert {role: getattr(load(name), f"{role}_id") for role in ROLES} == {r: ids.get(r[:-6]) for r in ROLES}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tokenizer_config.json": {"chat_template": "config"}}, "config"),
        ({"tokenizer_config.json": {"chat_template": [{"name": "rag", "template": "listed"}]}}, {"rag": "listed"}),
        ({"chat_template.json": {"chat_template": "processor"}}, "processor"),
        (
            {
                "tokenizer_config.json": {"chat_template": "config"},
                "chat_template.jinja": "\ufeffown\r\nfile",
                "additional_chat_templates/rag.jinja": "extra",
            },
            {"default": "own\nfile", "rag": "extra"},
        ),
    ],
)
def test_chat_templates(files, expected, tmp_path):
    tok = Tokenizer.from_pretrained(write_files(tmp_path, {"tokenizer.json": builtin_document(), **files}))
    assert tok.chat_template == expected


def test_a_token_of_the_models_own(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(model_path("smollm2") / "tokenizer.json")
    own = {"model_specific_special_tokens": {"image_token": "<|image|>"}}
    config = json.loads((model_path("smollm2") / "tokenizer_config.json").read_bytes())
    write_files(tmp_path, {"tokenizer_config.json": config | own})
    for tok in (Tokenizer.from_pretrained(tmp_path), Tokenizer.from_pretrained(model_path("smollm2"), **own)):
        assert (tok.encode("a<|image|>"), tok.special_tokens_map["image_token"]) == ([81, 49152], "<|image|>")


def test_options_override_the_files():
    tok = Tokenizer.from_pretrained(
        model_path("gpt2"),
        pad_token="<|endoftext|>",
        padding_side="left",
        model_max_length=77,
        add_prefix_space=True,
        add_bos_token=True,
        use_fast=True,
        trust_remote_code=True,
        resume_download=True,
        cache_dir="unused",
    )
    assert (tok.pad_token_id, tok.eos_token_id, tok.padding_side, tok.model_max_length) == (50256, 50256, "left", 77)
    assert tok.encode("Hello") == [50256, 18435]


@pytest.mark.parametrize("name", ["llama2", "mistral"])
def test_switches_of_sentencepiece_style_models(name):
    tok = Tokenizer.from_pretrained(model_path(name), add_eos_token=True, add_prefix_space=False)
    assert tok.convert_ids_to_tokens(tok.encode("Hello")) == ["<s>", "Hello", "</s>"]
    assert tok.decode(tok.encode(" Hello"), skip_special_tokens=True) == " Hello"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"padding_sid": "left"}, TypeError, "unknown option 'padding_sid'"),
        ({"pad_token": 0}, TypeError, "pad_token must be a str"),
        ({"special_tokens": {"<a>": "1"}}, TypeError, "values of special_tokens"),
        ({"padding_side": "up"}, ValueError, "padding_side"),
        ({"pattern": "."}, LoadError, "not a rank file"),
        ({"do_lower_case": True}, LoadError, "not a WordPiece"),
        ({"add_bos_token": True}, LoadError, "no bos_token"),
    ],
)
def test_wrong_options(options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        Tokenizer.from_pretrained(write_files(tmp_path, {"tokenizer.json": builtin_document()}), **options)


@pytest.mark.parametrize("config", ["{", {"eos_token": 2}, {"padding_side": "up"}, {"added_tokens_decoder": {"x": {}}}])
def test_a_damaged_config_is_named(config, tmp_path):
    write_files(tmp_path, {"tokenizer.json": builtin_document(), "tokenizer_config.json": config})
    with pytest.raises(LoadError, match=r"tokenizer_config\.json: "):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        {"response_template": "### Answer:"},
        {"model_specific_special_tokens": []},
        {"chat_control_tokens": "none"},
        {"fast_tokenizer_files": "tokenizer.json"},
    ],
    ids=str,
)
def test_a_key_of_another_shape_is_kept_and_not_read(config, tmp_path):
    files = {"tokenizer.json": builtin_document(), "tokenizer_config.json": config, "config.json": {"model_type": 1}}
    tok = Tokenizer.from_pretrained(write_files(tmp_path, files))
    assert tok.encode("Hello there") == Tokenizer.builtin().encode("Hello there")
    tok.save_pretrained(tmp_path)
    assert config.items() <= json.loads((tmp_path / "tokenizer_config.json").read_bytes()).items()


def test_a_role_of_the_model_may_be_null(tmp_path):
    config = {"model_specific_special_tokens": {"image_token": None, "audio_token": "<audio>"}}
    write_files(tmp_path, {"tokenizer.json": builtin_document(), "tokenizer_config.json": config})
    roles = Tokenizer.from_pretrained(tmp_path).special_tokens_map
    assert (roles["audio_token"], roles.get("image_token")) == ("<audio>", None)
