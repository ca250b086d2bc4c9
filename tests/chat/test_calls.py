import copy
import pickle
import subprocess
import sys

import pytest

from streamtok import ChatTemplateError
from tests.chat.chats import assistant, pair_with, system, tools, user
from tests.support import load

CHAT = [user("a")]
SAID = "{{ messages[0].content }}{{ tools|tojson if tools }}"


def test_named_templates():
    tok = copy.copy(pair_with(())[0])
    tok.chat_template = {"default": "plain" + SAID, "tool_use": "with tools" + SAID, "rag": "with documents" + SAID}
    assert tok.apply_chat_template(CHAT, tokenize=False) == "plaina"
    assert tok.apply_chat_template(CHAT, tokenize=False, tools=tools()).startswith("with tools")
    assert tok.apply_chat_template(CHAT, tokenize=False, tools=tools(), chat_template="rag").startswith(
        "with documents"
    )
    with pytest.raises(ChatTemplateError, match=r"named 'tool-use'.*'tool_use'"):
        tok.apply_chat_template(CHAT, chat_template="tool-use")
    tok.chat_template = {"rag": "with documents"}
    with pytest.raises(ChatTemplateError, match="one of 'rag'"):
        tok.apply_chat_template(CHAT)


def test_a_chatml_vocabulary_needs_no_template():
    tok = load("qwen1")
    text = tok.apply_chat_template([system("s"), user("a")], add_generation_prompt=True, tokenize=False)
    assert text == "<|im_start|>system\ns<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    with pytest.raises(ChatTemplateError, match=r"^tools: .*no place"):
        tok.apply_chat_template(CHAT, tools=tools())
    with pytest.raises(ChatTemplateError, match=r"^messages\.0\.content: .*no place"):
        tok.apply_chat_template([user([{"type": "image"}])])


def test_other_vocabularies_do():
    with pytest.raises(ChatTemplateError, match="no chat template"):
        load("gpt2").apply_chat_template(CHAT)


def holding_itself():
    message = user([])
    message["content"].append(message)
    return [message]


@pytest.mark.parametrize(
    ("messages", "options", "error", "reason"),
    [
        ("Hi", {}, TypeError, "must be a list"),
        (user("a"), {}, TypeError, "must be a list"),
        (["Hi"], {}, TypeError, "must be a dict"),
        ([], {}, ValueError, "empty"),
        (holding_itself(), {}, ValueError, "nested"),
        (CHAT, {"tools": [print]}, TypeError, r"tools\[0\].*JSON schema"),
        (CHAT, {"documents": ["text"]}, TypeError, r"documents\[0\]"),
        (CHAT, {"chat_template": 1}, TypeError, "chat_template"),
        (CHAT, {"token_budget": -1}, ValueError, "token_budget"),
        (CHAT, {"return_tensors": "jax"}, ValueError, "return_tensors"),
        (CHAT, {"trusted_tokens": "<|im_end|>"}, TypeError, "must be a list"),
        (CHAT, {"trusted_tokens": [2]}, TypeError, "must hold strings"),
        (CHAT, {"trusted_tokens": ["<image>"]}, ValueError, "'<image>', which is not an added token"),
        (CHAT, {"sanitize_control_tokens": True, "allow_control_tokens": True}, ValueError, "pass one"),
        (CHAT, {"sanitize_control_tokens": True, "tokenize": False}, ValueError, "needs tokenize"),
        (CHAT, {"return_assistant_tokens_mask": True, "tokenize": False}, ValueError, "needs tokenize"),
        (CHAT, {"on_dropped": "ignore"}, ValueError, "on_dropped"),
        (CHAT, {"cache_salt": 5}, TypeError, "cache_salt"),
        (CHAT, {"continue_final_message": True, "add_generation_prompt": True}, ValueError, "pass one"),
        ([user([{"type": "image"}])], {"continue_final_message": True}, ValueError, "no text"),
        (
            [user("a CONTINUE_FINAL_MESSAGE_TAG"), assistant("a")],
            {"continue_final_message": True, "chat_template": "{{ messages[0].content }}"},
            ChatTemplateError,
            "cannot be continued",
        ),
    ],
)
def test_wrong_arguments(messages, options, error, reason):
    with pytest.raises(error, match=reason):
        load("smollm2").apply_chat_template(messages, **options)


def test_options_are_not_variables():
    source = "{{ padding is defined }}{{ max_length is defined }}{{ return_dict is defined }}" + SAID
    options = {"chat_template": source, "padding": True, "max_length": 3, "return_dict": True}
    assert load("gpt2").apply_chat_template(CHAT, tokenize=False, **options) == "False" * 3 + "a"


def test_a_used_tokenizer_pickles():
    tok = load("smollm2")
    ids = tok.apply_chat_template(CHAT)
    assert pickle.loads(pickle.dumps(tok)).apply_chat_template(CHAT) == ids


def test_jinja_is_imported_on_first_use():
    subprocess.run([sys.executable, "-c", "import streamtok, sys; assert 'jinja2' not in sys.modules"], check=True)
