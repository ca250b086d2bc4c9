"""What real models write where their templates would write something else."""

import pytest

from tests.chat import makers
from tests.chat.learn.test_replies import CODER, GEMMA4, GIGACHAT, GLM, MISTRAL, OSS, QWEN3, QWEN35, V32, speaker
from tests.chat.speakers import KINDS, encode, message_of, model, read, speaking, template_with, written

F = [{"name": "f", "parameters": {"properties": {"a": {"type": "string"}, "b": {"type": "string"}}}}]
INVOKE = '<｜DSML｜function_calls>\n<｜DSML｜invoke name="f"%s\n</｜DSML｜function_calls>'
ADDRESSED = ' to=f<|message|><atem:function_calls><atem:invoke name="%s"></atem:invoke></atem:function_calls>'
THOUGHT = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>Yes"


def called(**arguments):
    return "", "", [("f", arguments)]


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        (
            QWEN3,
            "<think>\nHm\n</think>\n\nOpen with `<think>` and go on.",
            ("Open with `<think>` and go on.", "Hm", []),
        ),
        (QWEN3, "<think>\nHm\n</think>\n\nA <think>b</think>c", ("A <think>b</think>c", "Hm", [])),
        (QWEN3, "Use `<think>` or `</think>`.", ("Use `<think>` or `</think>`.", "", [])),
        (QWEN3, "<think>\nIs it `</think>`? Hm\n</think>\n\nYes", ("Yes", "Is it `</think>`? Hm", [])),
        (QWEN3, "<think>Use `a`</think>`a` it is", ("`a` it is", "Use `a`", [])),
        (QWEN3, "<think>```a```</think>```\na```", ("```\na```", "```a```", [])),
        (QWEN3, "It stops at </think> each time.", ("It stops at </think> each time.", "", [])),
        (GEMMA4, "<|channel>thought\nHm<channel|>See `<|channel>` there.", ("See `<|channel>` there.", "Hm", [])),
        (CODER, "Write `<function=f></function>`.", ("Write `<function=f></function>`.", "", [])),
        (CODER, "```xml\n<function=f></function>\n```", ("```xml\n<function=f></function>\n```", "", [])),
        (CODER, '<tool_call><function="f"><parameter="a">x</parameter></function></tool_call>', called(a="x")),
        (GLM, "<tool_call>f\n<arg_key>a</arg_key>\nx</arg_value>\n</tool_call>", called(a="x")),
        (OSS, f"<|channel|>final{THOUGHT}{FINAL}", ("Yes", "Hm", [])),
        (OSS, THOUGHT.replace("analysis", "thought") + FINAL, ("Yes", "Hm", [])),
        (OSS, f"Hm<|end|><|start|>assistant{FINAL}", ("Yes", "Hm", [])),
        (OSS, "Yes<|end|>", ("Yes", "", [])),
        (OSS, "<|channel|>commentary<|message|>Yes<|end|>", ("Yes", "", [])),
        (QWEN3, "Well.<think>\nHm\n</think>\n\nYes", ("Well.Yes", "Hm", [])),
        (QWEN3, '<tool_call>\n```json\n{"name": "f", "arguments": {}}\n```\n</tool_call>', called()),
        (QWEN3, '<tool_call>\n{"name": "f", "arguments": {"a": "x"}}}\n</tool_call>', called(a="x")),
        (QWEN3, '<tool_call>\n{"name": "functions.f", "arguments": {}}\n</tool_call>', called()),
        (QWEN3, "See.\n<tool_call>", ("See.", "", [])),
        (QWEN3, 'See.\n<tool_call>\n{"name": "f', ("See.", "", [])),
        (QWEN3, "<tool_call>{'name': 'f, so}</tool_call>", ("<tool_call>{'name': 'f, so}</tool_call>", "", [])),
        (QWEN35, "<think>\nHm\n</think>\n\nYes", ("Yes", "Hm", [])),
        (CODER, "See.\n\n<function=f>\n<parameter=a>\nx\n</parameter>\n</function>", ("See.", "", [("f", {"a": "x"})])),
        (CODER, "Write <function=g></function>.", ("Write <function=g></function>.", "", [])),
        (CODER, '<tool_call>\n{"name": "f", "arguments": {"a": "x"}}\n</tool_call>', called(a="x")),
        (
            CODER,
            "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n<parameter=b>\ny\n</parameter>",
            called(a="x", b="y"),
        ),
        (V32, INVOKE % "/>", called()),
        (V32, INVOKE % '><｜DSML｜parameter name="a">7</｜DSML｜parameter></｜DSML｜invoke>', called(a="7")),
        (V32, INVOKE % '>\n{"a": "x"}\n</｜DSML｜invoke>', called(a="x")),
        (GLM, "<tool_call>f\n<arg_key>a</arg_key>x</arg_value>\n</tool_call>", called(a="x")),
        (GLM, "<tool_call>f<arg_key>a<1></arg_key><arg_value>x</arg_value></tool_call>", called(**{"a<1>": "x"})),
        (GEMMA4, "<|tool_call>call:f{a:7,b:x}<tool_call|>", called(a="7", b="x")),
        (GEMMA4, "<|tool_call>:f{a:null}<tool_call|>", called(a=None)),
        (
            GEMMA4,
            "<|tool_call>call:f{c:{*.py:1,C++:2,ids[0]:3}}<tool_call|>",
            called(c={"*.py": 1, "C++": 2, "ids[0]": 3}),
        ),
        (GEMMA4, "<|tool_call>call:f{}<tool_call|>A lone }", ("A lone }", "", [("f", {})])),
        (GEMMA4, "<|channel>hm<channel|>Yes", ("Yes", "hm", [])),
        (MISTRAL, '[TOOL_CALLS]f{"a": "x"}Done {soon}', ("Done {soon}", "", [("f", {"a": "x"})])),
        (MISTRAL, '[TOOL_CALLS][{"name": "f", "arguments": {}}]', called()),
        (OSS, f"<|channel|>??<|end|><|start|>assistant{THOUGHT}{FINAL}", ("Yes", "Hm", [])),
        (OSS, f"<|channel|>commentary to=assistant{THOUGHT}{FINAL}", ("Yes", "Hm", [])),
        (OSS, f"<|channel|>commentary? We\nneed it.<|end|><|start|>assistant{THOUGHT}{FINAL}", ("Yes", "Hm", [])),
        (OSS, f" some words{THOUGHT}<|start|>assistant<|channel|>{FINAL}", ("Yes", "Hm", [])),
        (OSS, f"<|channel|>analysis<|message|>Hm{FINAL}", ("Yes", "Hm", [])),
        (OSS, "<|channel|>analysis Hm<|end|><|start|>assistant<|channel|>final Yes", ("Yes", "Hm", [])),
        (OSS, f"{THOUGHT}<|channel|>commentary to=functions.f", ("", "Hm", [])),
        (OSS, f"{THOUGHT} to=python<|channel|>analysis<|message|>1 + 1", ("", "Hm", [("python", "1 + 1")])),
        (GIGACHAT, "Yes<|message_sep|>\n\n", ("Yes", "", [])),
        (GIGACHAT, "Yes<|message_sep|>\n\nuser<|role_sep|>\nMore", ("Yes", "", [])),
        (
            GIGACHAT,
            'See.<|message_sep|>\n\nfunction call<|role_sep|>\n{"name": "f", "arguments": {}}<|message_sep|>',
            ("See.", "", [("f", {})]),
        ),
    ],
)
def test_a_reply_of_a_real_model(name, reply, expected):
    assert read(speaker(name), reply + "</s>", tools=F)[:3] == expected


def test_a_token_that_is_skipped_still_ends_a_name_in_a_header():
    reply = "<|channel|>commentary to=functions.f<|constrain|>json<|message|>{}<|call|>"
    assert read(speaker(OSS, "o200k"), reply, tools=F, skip_special_tokens=True)[:3] == called()


def test_json_may_stand_between_the_markers_of_python_calls():
    reply = '<|call|>[{"name": "f", "arguments": {"a": "x"}}, {"name": "f", "arguments": {}}]<|done|>'
    assert read(model("python"), reply, tools=F)[:3] == ("", "", [("f", {"a": "x"}), ("f", {})])


def test_a_python_string_may_have_three_quotes():
    assert read(model("python"), '<|call|>[f(a="""x "y"\nz""", b="")]<|done|>', tools=F)[:3] == called(
        a='x "y"\nz', b=""
    )


def test_a_python_call_may_lack_its_list_and_keeps_a_backslash_before_a_slash():
    assert read(model("python"), r"<|call|>f(a='s/x\/y/z/')<|done|>", tools=F)[:3] == called(a=r"s/x\/y/z/")


def test_a_name_that_is_its_own_namespace_is_the_tools():
    assert read(model("named"), "<|call|>f.f<|args|>{}", tools=F)[:3] == called()
    assert read(model("named"), "<|call|>git.git.log<|args|>{}", tools=[{"name": "git.log"}])[2] == [("git.log", {})]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (CODER, "<tool_call>\n<function=f>\n<parameter=a>\nx\n</a>\n</function>\n</tool_call>"),
        (CODER, "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\nThat is all.\n</function>\n</tool_call>"),
        (GLM, "<tool_call>f<arg_key>a</arg_key><arg_value>x</arg_value><arg_value>y</arg_value></tool_call>"),
        (GEMMA4, "<|tool_call>call:f{a:Bring tea, b: milk}<tool_call|>"),
        (
            GLM,
            "<tool_call>f"
            + "".join(f"<arg_key>{key}</arg_key><arg_value>x</arg_value>" for key in "aba")
            + "</tool_call>",
        ),
    ],
)
def test_a_mistake_that_would_end_up_in_a_value_breaks_the_call(name, reply):
    _, _, [(_, arguments)], reason = read(speaker(name), reply + "</s>", tools=F)
    assert isinstance(arguments, str) and reason == "stop"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" to=self<|message|>Hm<|eom|><|start|>assistant<|message|>Yes", ("Yes", "Hm", [])),
        (" to=self<|message|>Hm<|eom|><|start|>assistant to=us", ("", "Hm", [])),
        (" to=f", ("", "", [])),
        ("x=1", ("x=1", "", [])),
        (ADDRESSED % "f<|message|>", called()),
        (ADDRESSED % "f.f", called()),
    ],
)
def test_a_message_with_an_address(reply, expected):
    assert read(speaking(makers.source("muse_glimmer")), reply + "</s>", tools=F)[:3] == expected


def test_a_call_that_starts_with_its_name_is_not_made_from_within_a_broken_one():
    call = '<|message_model|>f<|content_invoke_tool_json|>{"name":"f","args":{"a":"%s"}}<|end_message|>'
    calls = read(speaking(makers.source("inkling")), call % (call % "x" * 2) + "</s>", tools=F)[2]
    assert [type(arguments) for _, arguments in calls] == [str]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "unmarked" not in kind])
def test_a_reply_that_ends_after_a_marker_has_no_markup_in_its_text(kind):
    tok = model(kind)
    ids = encode(tok, written(tok, message_of("", "Hm", [("f", {"a": "x"})]))[1])
    added = set(tok.get_added_vocab().values())
    for size in (at + 1 for at, token_id in enumerate(ids) if token_id in added):
        for ending in ([], encode(tok, "</s>")):
            content, reasoning, _, _ = read(tok, ids[:size] + ending, tools=F)
            assert (content, reasoning) in (("", ""), ("", "Hm")), tok.decode(ids[:size])


def test_a_marker_that_only_the_instructions_show_is_learned():
    call = '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}'
    told = 'Write calls[{"name": [its name], "arguments": [an object]}, ...]\n'
    tok = speaking(template_with(call).replace("{{ tools", told + "{{ tools"))
    assert read(tok, 'See. calls[{"name": "f", "arguments": {}}]', tools=F)[:3] == ("See. ", "", [("f", {})])


def test_a_token_that_ends_every_marker_does_not_join_two_calls():
    call = (
        '{{ "<|open|>calls<|sep|>" if loop.first }}<|open|>call "{{ f.name }}"<|sep|>'
        '{% for k, v in f.arguments.items() %}<|open|>value "{{ k }}"<|sep|>{{ v if v is string else v | tojson }}'
        '<|close|>value<|sep|>{% endfor %}<|close|>call<|sep|>{{ "<|close|>calls<|sep|>" if loop.last }}'
    )
    tok, calls = speaking(template_with(call)), [("f", {"a": "x", "b": "y"}), ("f", {"a": "z"})]
    assert read(tok, written(tok, message_of(calls=calls))[1], tools=F)[:3] == ("", "", calls)


def test_a_closer_that_the_template_writes_only_after_several_calls_is_no_content():
    call = "<|call|>{{ f.name }}<|args|>{{ f.arguments | tojson }}<|done|>{{ '<|last|>' if loop.index > 1 }}"
    assert read(speaking(template_with(call)), "<|call|>f<|args|>{}<|done|><|last|><|over|>", tools=F)[:3] == called()


@pytest.mark.parametrize(
    ("kind", "call"), [("unmarked", '{"name": "f", "parameters": {}}'), ("unmarked python", "[f()]")]
)
def test_a_call_without_markers_is_content_between_backticks(kind, call):
    assert read(model(kind), f"See. {call}", tools=F)[:3] == ("See. ", "", [("f", {})])
    assert read(model(kind), f"Write `{call}` for it.", tools=F)[:3] == (f"Write `{call}` for it.", "", [])
