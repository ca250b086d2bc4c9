import inspect
import warnings

import pytest

from streamtok import AsyncTokenizer, ChatTemplateError, Tokenizer
from streamtok.chat.options import OPTIONS
from tests.chat.bodies import OSLO, TOOLS, body, calling, developer, parts, result
from tests.chat.chats import assistant, pair_with, system, tok_for, user
from tests.support import load

NO_NAMES = "{% for m in messages if not m.name %}<bos>{{ m.content|FILTER }}<eos>{% endfor %}"


def warned(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    assert all((warning.category, warning.filename) == (UserWarning, __file__) for warning in caught)
    return [str(warning.message) for warning in caught]


def dropped(tok, *messages, **options):
    """The fields that a body loses. By default the first of them is an error."""
    texts = warned(tok.encode_chat_request, body(*messages), on_dropped="warn", **options)
    fields = [text.partition(":")[0] for text in texts]
    if fields:
        with pytest.raises(ChatTemplateError, match=f'^{fields[0]}: .*on_dropped="warn"') as failure:
            tok.encode_chat_request(body(*messages), **options)
        assert failure.value.param == fields[0]
    return fields


def named(message):
    return message | {"name": "Ann"}


@pytest.mark.parametrize("change", ["string", "trim", "tojson", "upper", "indent", "replace('\\n', ' ')"])
@pytest.mark.parametrize("text", ['A "line"\n' * 9, "Yes", " e ", "<bos>"])
def test_only_a_dropped_message_is_refused(change, text):
    chat = [named(user(text)), assistant(text), named(user(" ")), assistant(parts(text, "more"))]
    chat += [named(user(parts("", text))), assistant(text), user(text)]
    source = NO_NAMES.replace("FILTER", change)
    assert dropped(pair_with(())[0], *chat, chat_template=source) == ["messages.0.content", "messages.4.content"]


@pytest.mark.parametrize("change", ["truncate(20)", "replace('e', '')", "first"])
def test_a_text_that_is_cut_short_is_refused(change):
    source = NO_NAMES.replace("FILTER", change)
    assert dropped(pair_with(())[0], user("A line. " * 9), chat_template=source) == ["messages.0.content"]


def test_many_dropped_messages_give_few_warnings():
    request, source = body(*[named(user("a")), assistant("b")] * 250), NO_NAMES.replace("FILTER", "trim")
    texts = warned(pair_with(())[0].encode_chat_request, request, chat_template=source, on_dropped="warn")
    assert [text.partition(":")[0] for text in texts] == [f"messages.{index}.content" for index in range(0, 32, 2)]
    assert ["later fields" in text for text in texts] == [False] * 15 + [True]


def test_the_index_is_the_clients_own_and_a_budgets_cuts_are_no_losses():
    tok, source = pair_with(())[0], NO_NAMES.replace("FILTER", "trim")
    chat = [system("s"), developer("t"), named(user("a")), assistant("b" * 50), user("c"), named(assistant("d"))]
    assert dropped(tok, *chat, chat_template=source) == ["messages.2.content", "messages.5.content"]
    assert dropped(tok, *chat, chat_template=source, token_budget=20) == ["messages.5.content"]


@pytest.mark.parametrize(
    ("name", "chat", "expected"),
    [
        ("Qwen-Qwen3-0.6B", [user("Hi"), {"role": "critic", "content": "No."}], ["messages.1.role"]),
        ("Qwen-Qwen3-0.6B", [{"role": "User", "content": "Hi"}, user("Hi")], ["messages.0.role"]),
        ("meta-llama-Llama-3.1-8B-Instruct", [{"role": "human", "content": "Hi"}], []),  # It writes any role.
        ("Qwen-Qwen3-0.6B", [user("Hi"), assistant("<think>a</think>b"), user("Hi")], []),
        ("HuggingFaceTB-SmolLM3-3B", [system("/no_think"), user("Hi")], []),
        ("meta-llama-Llama-3.1-8B-Instruct", [user("Hi"), calling(OSLO, content="Oslo"), result("a")], []),
        ("smollm2", [user("Hi"), calling(OSLO), result("a")], ["messages.1.tool_calls"]),
        (
            "google-gemma-2-2b-it",
            [user("Hi"), calling(OSLO), result("a")],
            ["messages.1.tool_calls", "messages.2.content"],
        ),
    ],
)
def test_real_templates(name, chat, expected):
    assert dropped(tok_for(name), *chat) == expected


@pytest.mark.parametrize(("field", "value"), [("tools", TOOLS), ("documents", [{"text": "Sunny."}])])
def test_tools_and_documents_need_a_place(field, value):
    tok, chat = load("smollm2"), [user("Hi")]
    for call in (
        lambda **options: tok.encode_chat_request(body(*chat, **{field: value}), **options),
        lambda **options: tok.apply_chat_template(chat, add_generation_prompt=True, **{field: value}, **options),
    ):
        with pytest.raises(ChatTemplateError, match=f"^{field}: .*on_dropped"):
            call()
        with pytest.warns(UserWarning, match=f"^{field}: "):
            assert call(on_dropped="warn") == tok.encode_chat_request(body(*chat))


def test_tools_may_go_if_none_may_be_called():
    tok = load("smollm2")
    without = tok.encode_chat_request(body(user("Hi")))
    assert tok.encode_chat_request(body(user("Hi"), tools=TOOLS, tool_choice="none")) == without


@pytest.mark.parametrize(
    ("keyword", "meant"),
    [
        ("add_generation_promt", "option 'add_generation_prompt'"),
        ("tool", "option 'tools'"),
        ("tokenise", "option 'tokenize'"),
        ("trusted_token", "option 'trusted_tokens'"),
        ("enable_thinkng", "variable 'enable_thinking'"),
    ],
)
def test_a_mistyped_keyword_names_the_nearest(keyword, meant):
    tok, chat, options = tok_for("Qwen-Qwen3-0.6B"), [user("Hi")], {keyword: True}
    expected = [f"{keyword!r} is no option, and the chat template never reads it; did you mean the {meant}?"]
    assert warned(tok.apply_chat_template, [chat, chat], **options) == expected
    assert warned(tok.fit_messages, chat, 99, **options) == expected
    assert warned(tok.extend_chat, [1], [2], chat, **options) == expected


def test_other_keywords_give_no_warning():
    tok, chat = load("smollm2"), [user("Hi")]
    assert not warned(tok.apply_chat_template, chat, enable_thinking=False, reasoning_effort="low", bos_token="a")
    assert not warned(tok.apply_chat_template, chat, tool="a", chat_template="{{ tool }}{{ messages[0].content }}")
    assert not warned(tok.encode_chat_request, body(*chat, chat_template_kwargs={"tool": 1}))


@pytest.mark.parametrize("owner", [Tokenizer, AsyncTokenizer])
def test_the_options_are_the_parameters(owner):
    assert inspect.signature(owner.apply_chat_template).parameters.keys() == {*OPTIONS, "self", "variables"}
