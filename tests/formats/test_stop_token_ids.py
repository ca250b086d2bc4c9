import copy
import json
import pickle

import pytest

from streamtok import LoadError, Tokenizer
from tests.formats.samples import BUILTIN, builtin_document, write_files
from tests.support import model_path

END_OF_TEXT, END = Tokenizer.builtin().convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"])


def folder_with(folder, generation):
    files = {"tokenizer.json": builtin_document(), "tokenizer_config.json": {"eos_token": "<|im_end|>"}}
    return write_files(folder, files | ({} if generation is None else {"generation_config.json": generation}))


def test_both_ends_of_qwen(tmp_path):
    for file in model_path("qwen2").iterdir():
        (tmp_path / file.name).symlink_to(file)
    write_files(tmp_path, {"generation_config.json": {"eos_token_id": [151645, 151643], "temperature": 0.7}})
    assert Tokenizer.from_pretrained(tmp_path).stop_token_ids == [151643, 151645]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [(END_OF_TEXT, [END_OF_TEXT, END]), ([END, 10, 10], [10, END]), (None, [END]), (-1, [END]), ([], [END])],
)
def test_the_forms_of_eos_token_id(stated, expected, tmp_path):
    assert Tokenizer.from_pretrained(folder_with(tmp_path, {"eos_token_id": stated})).stop_token_ids == expected


def test_it_follows_the_eos_token(tmp_path):
    tok = Tokenizer.from_pretrained(folder_with(tmp_path, {"eos_token_id": END_OF_TEXT}))
    other = copy.copy(tok)
    other.eos_token, other.chat_template = None, "{{ messages }}"
    assert (other.stop_token_ids, tok.stop_token_ids) == ([END_OF_TEXT], [END_OF_TEXT, END])


def test_an_id_that_no_token_has_warns_at_every_load(tmp_path):
    folder_with(tmp_path, {"eos_token_id": [10, 10**30]})
    for _ in range(2):
        with pytest.warns(UserWarning, match="has no token for the ids"):
            assert Tokenizer.from_pretrained(tmp_path).stop_token_ids == [10, END]


@pytest.mark.parametrize("generation", ['{"eos_token_id": [1', {"eos_token_id": "</s>"}, {"eos_token_id": [True]}, []])
def test_a_damaged_file_is_refused(generation, tmp_path):
    with pytest.raises(LoadError, match=r"generation_config\.json: "):
        Tokenizer.from_pretrained(folder_with(tmp_path, generation))


@pytest.mark.parametrize(
    ("model", "generation", "expected"),
    [
        ({"eos_token_id": [END, END_OF_TEXT]}, None, [END_OF_TEXT, END]),
        ({"text_config": {"eos_token_id": END_OF_TEXT}}, {"top_k": 1}, [END_OF_TEXT, END]),
        ({"eos_token_id": 2}, {"eos_token_id": END}, [END]),
        ({"eos_token_id": 50256}, None, [END]),
    ],
)
def test_config_json_counts_unless_the_generation_config_replaces_it(model, generation, expected, tmp_path):
    write_files(folder_with(tmp_path, generation), {"config.json": model})
    assert Tokenizer.from_pretrained(tmp_path).stop_token_ids == expected


def turns(end):
    return "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}" + end + "\n{% endfor %}"


def test_the_token_with_which_a_template_ends_a_turn():
    tok = Tokenizer.from_pretrained(BUILTIN, additional_special_tokens=["<|done|>", "<|called|>"])
    done, called = tok.convert_tokens_to_ids(["<|done|>", "<|called|>"])
    tok.chat_template = {"default": turns("<|done|>"), "tool_use": turns("<|called|>")}
    assert tok.stop_token_ids == [END, done, called]
    stream = tok.reply_stream(prompt_ids=[])
    stream.push_many([*tok.encode("Hi"), done])
    assert stream.finish_reason == "stop"


def test_chatml_without_a_template():
    tok = Tokenizer.from_pretrained(BUILTIN, eos_token="<|endoftext|>")
    tok.chat_template = None
    assert tok.stop_token_ids == [END_OF_TEXT, END]


@pytest.mark.parametrize("template", ["{% if %}", "{{ raise_exception('no') }}"])
def test_a_template_that_cannot_run_adds_none(template):
    assert Tokenizer.from_pretrained(BUILTIN, chat_template=template).stop_token_ids == [END]


def test_it_survives_saving_pickling_and_editing(tmp_path):
    ordinary = 400
    generation = {"eos_token_id": [END_OF_TEXT, ordinary, END], "top_k": 20}
    tok = Tokenizer.from_pretrained(folder_with(tmp_path / "model", generation))
    tok.save_pretrained(tmp_path / "copy")
    for again in (Tokenizer.from_pretrained(tmp_path / "copy"), pickle.loads(pickle.dumps(tok)), tok.edit().build()):
        assert again.stop_token_ids == [ordinary, END_OF_TEXT, END]

    editor = tok.edit()
    assert not editor.remove_token(tok.token_bytes(ordinary))
    assert editor.remove_token(tok.token_bytes(END_OF_TEXT - 1))
    compact = editor.build(compact=True)
    assert compact.stop_token_ids == [ordinary, END_OF_TEXT - 1, END - 1]
    # The model's own file still has the old ids, one of which is now that of <|im_start|>.
    compact.save_pretrained(tmp_path / "model")
    assert Tokenizer.from_pretrained(tmp_path / "model").stop_token_ids == compact.stop_token_ids
    assert json.loads((tmp_path / "model" / "generation_config.json").read_bytes()) == generation
