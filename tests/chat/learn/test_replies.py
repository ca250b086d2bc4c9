"""Formats learned from the makers' templates, on stand-in vocabularies and on the real ones."""

import copy
from functools import cache

import pytest

from streamtok import ChatTemplateError, Tokenizer
from tests.chat.speakers import (
    CALLS,
    TOOLS,
    encode,
    message_of,
    prompt_of,
    read,
    speaking,
    spell,
    template_with,
    written,
)
from tests.support import load, model_path, shared_file

COHERE, GLM = "CohereForAI-c4ai-command-r7b-12-2024-tool_use", "GLM-4.6"
MISTRAL, NEMO = "Mistral-Small-3.2-24B-Instruct-2506", "mistralai-Mistral-Nemo-Instruct-2407"
QWEN3, CODER, QWEN35 = "Qwen-Qwen3-0.6B", "Qwen3-Coder", "Qwen3.5-4B"
V31, V32 = "deepseek-ai-DeepSeek-V3.1", "deepseek-ai-DeepSeek-V3.2"
LLAMA, KIMI, OSS = "meta-llama-Llama-3.1-8B-Instruct", "moonshotai-Kimi-K2", "openai-gpt-oss-120b"
QWEN25, GEMMA4 = "Qwen-Qwen2.5-7B-Instruct", "google-gemma-4-31B-it"
M3, GIGACHAT = "MiniMax-M3", "GigaChat3-10B-A1.8B"
# The messages that each template can write as the continuation of its own generation prompt.
WRITES = {
    **dict.fromkeys((GLM, QWEN3, QWEN35, M3), "text, reasoning, call, calls, reasoned calls"),
    **dict.fromkeys((MISTRAL, NEMO, QWEN25, CODER, V31, KIMI), "text, call, calls"),
    **dict.fromkeys(("HuggingFaceTB-SmolLM3-3B", "google-gemma-2-2b-it"), "text"),
    COHERE: "call, calls, reasoned calls",
    V32: "reasoning, reasoned calls",
    GEMMA4: "text, call, calls, reasoned calls",
    LLAMA: "text, call",
    OSS: "text, reasoning, call",
}
REAL = [
    ("qwen2", QWEN35),
    ("qwen2", GLM),
    ("llama3", LLAMA),
    ("deepseek", V31),
    ("deepseek", V32),
    ("mistral", NEMO),
    ("tekken", MISTRAL),
    ("kimi", KIMI),
    ("o200k", OSS),
]

HARMONY = {"return": 2, "constrain": 3, "channel": 5, "start": 6, "end": 7, "message": 8, "call": 12}
FIRST = ("get_weather", {"city": "Zürich 🌶", "days": 3, "hours": [6, 18], "metric": True, "zip": "8001"})
LIMA = ("find_events", {"city": "Lima"})
TEXT, THOUGHT = "It is 3 < 4, and 晴れ.\n\nDone", "The user wants a forecast.\nSo look it up"
MESSAGES = {
    "text": (TEXT, "", []),
    "reasoning": (TEXT, THOUGHT, []),
    "call": ("", "", [FIRST]),
    "calls": ("", "", [FIRST, LIMA]),
    "reasoned calls": ("", THOUGHT, [FIRST, LIMA]),
}


@cache
def speaker(name, vocabulary=None):
    folder = "more" if name in (M3, GIGACHAT) else "chat"
    template = shared_file(f"{folder}-templates/{name}.jinja").read_text(encoding="utf-8")
    if vocabulary is None:
        return speaking(template)
    if vocabulary == "kimi":
        tok = Tokenizer.from_pretrained(shared_file("vocabularies/kimi-k2"))
    elif vocabulary == "o200k":
        special_tokens = {f"<|{word}|>": 200_000 + offset for word, offset in HARMONY.items()}
        tok = Tokenizer.from_pretrained(model_path(vocabulary), special_tokens=special_tokens)
    else:
        tok = copy.copy(load(vocabulary))
    tok.chat_template = template
    return tok


@pytest.mark.parametrize(("vocabulary", "name"), [*((None, name) for name in WRITES), *REAL])
def test_the_templates_own_replies_parse_back(vocabulary, name):
    tok = speaker(name, vocabulary)
    for number, label in enumerate(WRITES[name].split(", ")):
        content, thought, calls = MESSAGES[label]
        prompt, reply = written(
            tok, message_of(content, thought, calls), enable_thinking=bool(thought), thinking=bool(thought)
        )
        if reply is None:  # The prompt for a reply without reasoning is not how the template starts one in the history.
            prompt, reply = written(tok, message_of(content, thought, calls), enable_thinking=True, thinking=True)
        prompt_ids = encode(tok, prompt)
        ids = encode(tok, prompt + reply)[len(prompt_ids) :] if vocabulary == "mistral" else encode(tok, reply)
        expected = content, thought, calls, "tool_calls" if calls else "stop"
        assert read(tok, ids, prompt_ids=prompt_ids, skip_special_tokens=number % 2) == expected


@pytest.mark.parametrize(
    ("vocabulary", "name", "prefill", "reply", "expected"),
    [
        ("qwen2", QWEN25, "<think>\nLet me see", " more</think>42", ("42", " more", [])),
        (None, COHERE, "", "<|START_RESPONSE|>Hi<|END_RESPONSE|><|END_OF_TURN_TOKEN|>", ("Hi", "", [])),
        ("deepseek", V31, "", "<｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>", ("", "", [("f", {})])),
        (
            "qwen2",
            QWEN35,
            "",
            "Hm\n<tool_call>\n<function=f>\n</function>\n</tool_call><|im_end|>",
            ("", "Hm", [("f", {})]),
        ),
        (
            "qwen2",
            CODER,
            "",
            "<tool_call>\n<function=get_weather>\n<parameter=zip>\n8001\n</parameter>\n<parameter=days>\n8001\n"
            "</parameter>\n</function>\n</tool_call>",
            ("", "", [("get_weather", {"zip": "8001", "days": 8001})]),
        ),
        ("llama3", LLAMA, "", '<|python_tag|>{"name": "f", "parameters": {}}<|eom_id|>x', ("", "", [("f", {})])),
        ("tekken", MISTRAL, "", "Well.[TOOL_CALLS]f[ARGS]{}</s>", ("Well.", "", [("f", {})])),
        (
            "o200k",
            OSS,
            "",
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary to=functions.f "
            "<|constrain|>json<|message|>{}<|call|>x",
            ("", "Hm", [("f", {})]),
        ),
        ("o200k", OSS, "<|channel|>final<|message|>A", "ha<|return|>", ("ha", "", [])),
    ],
)
@pytest.mark.parametrize("skip", [False, True])
def test_known_replies(vocabulary, name, prefill, reply, expected, skip):
    assert read(speaker(name, vocabulary), reply, prefill, skip_special_tokens=skip)[:3] == expected


def test_a_spelled_header_is_text():
    tok, text = speaker(OSS, "o200k"), "<|channel|>analysis<|message|>Hm"
    assert read(tok, spell(tok, text)) == (text, "", [], "stop")


def test_the_id_that_a_model_writes_is_kept():
    call = "<|tool_call_begin|>functions.get_weather:3<|tool_call_argument_begin|>{}<|tool_call_end|>"
    (made,) = speaker(KIMI).parse_reply(encode(speaker(KIMI), call), prompt_ids=(), tools=TOOLS)["tool_calls"]
    assert (made["id"], made["function"]["name"]) == ("functions.get_weather:3", "get_weather")
    tok = speaking(
        template_with(
            "<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>{{ f.arguments | tojson }}<|tool_call_end|>"
        )
    )
    assert tok.parse_reply(encode(tok, call), prompt_ids=(), tools=TOOLS)["tool_calls"] == [made]


@pytest.mark.parametrize(
    ("name", "reply"), [(GEMMA4, "<|channel>thought\nHm\n<channel|>Hi"), (QWEN35, "Hm\n</think>\n\nHi")]
)
def test_a_reply_follows_a_tools_result(name, reply):
    tok = speaker(name)
    result = {"role": "tool", "tool_call_id": "call00000", "name": LIMA[0], "content": "none"}
    messages = [{"role": "user", "content": "Events?"}, message_of("", "", [LIMA]), result]
    prompt = tok.apply_chat_template(messages, tools=TOOLS, add_generation_prompt=True)
    assert read(tok, reply, prompt_ids=prompt) == ("Hi", "Hm", [], "stop")


@pytest.mark.parametrize(
    ("prompt", "tokens", "reply"),
    [
        ("<think>\n", None, "Hm\n</think>\n\nHi"),
        ("<think>\n", ["<|over|>"], "Hm\n</think>\n\nHi"),
        ("", ["<|over|>", "[THINK]", "[/THINK]"], "[THINK]Hm[/THINK]Hi"),
    ],
)
def test_reasoning_that_the_template_never_writes_is_found(prompt, tokens, reply):
    template = template_with("", prompt).replace("<think>\n{{ m.thinking }}\n</think>\n\n", "")
    assert read(speaking(template, tokens), reply + "<|over|>", tools=None) == ("Hi", "Hm", [], "stop")


def test_calls_are_learned_from_an_example_in_the_instructions():
    example = 'Call so:\n<tool_call>\n{"name": <name>, "arguments": <object>}\n</tool_call>'
    tok = speaking(template_with("").replace("{{ tools", example + "{{ tools"))
    assert read(tok, '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>') == ("", "", [("f", {})], "tool_calls")


def test_a_name_may_follow_the_arguments_in_an_envelope():
    tok = speaking(
        template_with('<tool_call>{"arguments": {{ f.arguments | tojson }}, "name": "{{ f.name }}"}</tool_call>')
    )
    assert read(tok, written(tok, message_of("Hi", "", [FIRST, LIMA]))[1])[:3] == ("Hi", "", [FIRST, LIMA])


def test_a_template_that_shows_no_call_gets_a_list_after_the_vocabularys_token():
    tok = speaking(template_with(""), ["<|turn|>", "<|over|>", "<|tool_call|>", "<|/tool_call|>"])
    assert read(tok, '<|tool_call|>[{"name": "f", "arguments": {}}]<|/tool_call|>')[:3] == ("", "", [("f", {})])


def test_a_closer_that_may_be_left_out_altogether_is_read_once():
    tok = speaking(template_with('<call>{{ f.name }}{{ f.arguments | tojson }}"'))
    assert read(tok, written(tok, message_of(calls=[LIMA]))[1]) == ("", "", [LIMA], "tool_calls")


def test_a_protected_string_loses_its_wrapper():
    bare = "{{ v if v is string else v | tojson }}"
    tok = speaking(
        template_with(CALLS["tags"].replace(bare, f"{{{{ '<![CDATA[' ~ v ~ ']]>' if '<' in v | string else {bare[3:]}"))
    )
    calls = [("get_weather", {"city": "a <b>", "zip": "<", "days": 1})]
    assert read(tok, written(tok, message_of(calls=calls))[1])[2] == calls


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "offers tools, but shows no call"),
        ("I call {{ f.name }} with {{ f.arguments.values() | join(' and ') }}", "leaves out a part of a call"),
        ("<call>{{ f.arguments | tojson }}<name>{{ f.name }}</call>", "name before its arguments"),
        ("{{ [].append(f) }}", "fails for tools: .*append"),
        ("<call>{{ f.name }}{{ f.arguments | tojson | replace('true', 'false') }}</call>", "do not parse back"),
    ],
)
def test_tools_are_refused_where_calls_could_not_be_read(call, cause):
    tok = speaking(template_with(call))
    with pytest.raises(ChatTemplateError, match=f"no format for tool calls can be learned, since .*{cause}"):
        tok.reply_stream(prompt_ids=prompt_of(tok), tools=TOOLS)
    assert read(tok, "<think>\nHm\n</think>\n\nHi<|over|>", tools=[]) == ("Hi", "Hm", [], "stop")


def test_a_tokenizer_without_a_template_is_refused():
    with pytest.raises(ChatTemplateError, match="no chat template"):
        load("gpt2").reply_stream(prompt_ids=())


@pytest.mark.parametrize(
    ("name", "own", "ends"),
    [
        (
            GLM,
            "<think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value>",
            "<|user|> <|observation|>",
        ),
        (LLAMA, "<|python_tag|>", "<|eot_id|> <|eom_id|>"),
        (OSS, "<|channel|>", "<|return|> <|call|>"),
    ],
)
def test_an_assistants_own_tokens_open_and_end_no_turn(name, own, ends):
    tok = speaker(name)
    form = tok._pipeline.reply_model(None, True).reply_format
    assert (form.own_tokens, form.turn_ends) == (set(own.split()), tuple(ends.split()))
