import inspect
import warnings

import pytest

from streamtok import AsyncTokenizer, Tokenizer
from streamtok.chat.options import OPTIONS
from tests.chat.bodies import OSLO, body, calling, developer, parts, result
from tests.chat.chats import assistant, pair_with, system, tok_for, user
from tests.support import load

NO_SYSTEM = "{% for m in messages if m.role != 'system' %}<bos>{{ m.content|FILTER }}<eos>{% endfor %}"


def warned(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    assert all((warning.category, warning.filename) == (UserWarning, __file__) for warning in caught)
    return [str(warning.message) for warning in caught]


def dropped(tok, *messages, **options):
    return [text.partition(":")[0] for text in warned(tok.encode_chat_request, body(*messages), **options)]


@pytest.mark.parametrize("change", ["string", "trim", "tojson", "upper", "truncate(60)", "replace('e', '')"])
@pytest.mark.parametrize("text", ['A "line"\n' * 9, "Yes", "e", "<bos>"])
def test_only_a_dropped_message_gives_a_warning(change, text):
    chat = [system(text), user(text), system(" "), assistant(parts(text, "more")), system(parts("", text)), user(text)]
    source = NO_SYSTEM.replace("FILTER", change)
    assert dropped(pair_with(())[0], *chat, chat_template=source) == ["messages.0", "messages.4"]


def test_many_dropped_messages_give_few_warnings():
    request, source = body(user("a"), *[system("b")] * 500), NO_SYSTEM.replace("FILTER", "trim")
    texts = warned(pair_with(())[0].encode_chat_request, request, chat_template=source)
    assert [text.partition(":")[0] for text in texts] == [f"messages.{index}" for index in range(1, 17)]
    assert ["later messages" in text for text in texts] == [False] * 15 + [True]


def test_the_index_is_the_clients_own():
    tok, source = pair_with(())[0], NO_SYSTEM.replace("FILTER", "trim")
    chat = [user("a" * 50), assistant("b"), developer("c"), user("d"), system("e")]
    assert dropped(tok, *chat, chat_template=source) == ["messages.2", "messages.4"]
    chat[2] = system("c")
    assert dropped(tok, system("s"), *chat[:2], *chat[3:], chat_template=source, token_budget=9) == [
        "messages.0",
        "messages.4",
    ]


@pytest.mark.parametrize(
    ("name", "chat", "expected"),
    [
        ("deepseek-ai-DeepSeek-V3.2", [developer("Be brief."), user("Hi")], ["messages.0"]),
        ("openai-gpt-oss-120b", [user("Hi"), system("Be brief.")], ["messages.1"]),
        ("Qwen-Qwen3-0.6B", [user("Hi"), {"role": "critic", "content": "No."}], ["messages.1"]),
        ("Qwen-Qwen3-0.6B", [user("Hi"), assistant("<think>a</think>b") | {"reasoning": "c"}, user("Hi")], []),
        ("HuggingFaceTB-SmolLM3-3B", [system("/no_think"), user("Hi")], []),
        ("meta-llama-Llama-3.1-8B-Instruct", [user("Hi"), calling(OSLO, content="Oslo"), result("a")], ["messages.1"]),
    ],
)
def test_real_templates(name, chat, expected):
    assert dropped(tok_for(name), *chat) == expected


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
    assert not warned(tok.apply_chat_template, chat, tool="a", chat_template="{{ tool }}")
    assert not warned(tok.encode_chat_request, body(*chat, chat_template_kwargs={"tool": 1}))


@pytest.mark.parametrize("owner", [Tokenizer, AsyncTokenizer])
def test_the_options_are_the_parameters(owner):
    assert inspect.signature(owner.apply_chat_template).parameters.keys() == {*OPTIONS, "self", "variables"}
