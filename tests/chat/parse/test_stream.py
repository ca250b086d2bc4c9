"""What models really write, and their mistakes: known replies and the messages that they must give."""

import asyncio
import copy
import json

import pytest

from streamtok import ChatTemplateError, DecodeError, ReplyDelta, ToolCallDelta
from streamtok.chat.parse._notation import MAX_DEPTH
from streamtok.chat.parse.calls import MAX_CALL_CHARS
from streamtok.chat.parse.parser import ReplyParser
from tests.chat.speakers import KINDS, TOOLS, encode, message_of, model, prompt_of, read, spell, written

LIMA = [("get_weather", {"city": "Lima"})]
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Lima"}}\n</tool_call>'
TAGGED = "<tool_call>\n<function=get_weather>\n<parameter=city>\nLima\n</parameter>\n</function>\n</tool_call>"
ANALYSIS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("json", '<tool_call>{"name":"get_weather","arguments":{"city":"Lima"}}</tool_call>'),
        (
            "json",
            '\n\n<tool_call>\n\n{\n  "name": "get_weather",\n  "arguments": {\n "city": "Lima"\n}\n}\n</tool_call>\n',
        ),
        ("json", '<tool_call>\n{"arguments": {"city": "Lima"}, "name": "get_weather"}\n</tool_call>'),
        ("json", '<tool_call>\n{"type": "function", "name": "get_weather", "parameters": {"city": "Lima",}}'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": "{\\"city\\": \\"Lima\\"}"}\n</tool_call>'),
        ("json", "<tool_call>\n{'name': 'get_weather', 'arguments': {'city': 'Lima'}}\n</tool_call>"),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Lima"}\n</tool_call>'),
        ("json", CALL.removesuffix("</tool_call>")),
        ("named", '<|call|>get_weather<|args|> {"city": "Lima"}'),
        ("list", '[CALLS] [ {"tool": "get_weather", "input": {"city": "Lima"}} ]'),
        ("tags", "<tool_call><function=get_weather><parameter=city>Lima</parameter></function></tool_call>"),
        ("tags", TAGGED.removeprefix("<tool_call>\n")),
        ("tags", TAGGED.replace("</parameter>\n", "")),
        ("tags", TAGGED.replace("</function>\n", "")),
        ("token tags", "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Lima</arg_value>\n</tool_call>"),
        ("python", '<|call|>[ get_weather( city = "Lima" , ) ]<|done|>'),
        ("quote token", '<|call|>do:get_weather{"city": "Lima"}<|done|>'),
    ],
)
def test_a_call_may_differ_from_what_the_template_writes(kind, reply):
    assert read(model(kind), reply + "<|over|>") == ("", "", LIMA, "tool_calls")


@pytest.mark.parametrize(
    "header",
    [
        " to=functions.get_weather<|channel|>commentary json",
        "<|channel|>commentary to=functions.get_weather <|constrain|>json",
        "<|channel|>commentary to=functions.get_weather",
        "<|channel|>analysis to=functions.get_weather code",
    ],
)
def test_a_header_may_have_either_order(header):
    call = f'{header}<|message|>{{"city": "Lima"}}<|call|>'
    assert read(model("headers"), call) == ("", "", LIMA, "tool_calls")
    preamble = "<|channel|>commentary<|message|>One moment<|end|><|start|>assistant"
    assert read(model("headers"), ANALYSIS + preamble + call) == ("One moment", "Hm", LIMA, "tool_calls")


@pytest.mark.parametrize(
    ("kind", "reply", "content", "calls"),
    [
        ("json", f"Let me see.\n{CALL}\nDone.", "Let me see.\nDone.", LIMA),
        ("json", f"{CALL}\nDone.", "Done.", LIMA),
        ("json", f"<tool_call> is a marker\n{CALL}", "<tool_call> is a marker", LIMA),
        ("json", f"<tool_call>{CALL}", "<tool_call>", LIMA),
        ("json", '<tool_call>\n{"name": "other"}\n</tool_call>', "", [("other", {})]),
        ("tags", f"{TAGGED.removesuffix('</tool_call>')}\n{TAGGED}", "", LIMA * 2),
        (
            "unmarked",
            '{"name": "get_weather", "parameters": {}}; {"name": "find_events"}',
            "",
            [("get_weather", {}), ("find_events", {})],
        ),
    ],
)
def test_text_may_stand_around_calls(kind, reply, content, calls):
    assert read(model(kind), reply + "<|over|>") == (content, "", calls, "tool_calls")


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("json", "  indented\n\nand <b> ending in a space \n"),
        ("json", "<tool_call>\nget_weather(Lima)\n</tool_call>"),
        ("json", '<tool_call>\n{"name": 5, "arguments": {}}\n</tool_call>'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": [1]}\n</tool_call>'),
        ("token tags", "<tool_call> opens a call"),
        ("unmarked", '{"name": "Ada", "parameters": {"born": 1815}}'),
        ("unmarked", '{"answer": 42}'),
        ("unmarked python", "[1, 2] and [max(a=1)] and [get_weather]"),
    ],
)
def test_what_is_no_call_is_content_to_the_letter(kind, reply):
    assert read(model(kind), reply + "<|over|>") == (reply, "", [], "stop")


def test_markers_that_are_tokens_match_by_id():
    for kind, text in (("json", f"<think>a</think>{CALL}<|over|>"), ("tags", TAGGED), ("headers", ANALYSIS)):
        assert read(model(kind), spell(model(kind), text)) == (text, "", [], "stop")
    quoting = [("get_weather", {"city": f"<think>{CALL}"})]
    for kind in ("json", "token tags"):
        assert read(model(kind), written(model(kind), message_of(calls=quoting))[1])[2] == quoting


@pytest.mark.parametrize(("kind", "call"), [("json", CALL), ("tags", TAGGED)], ids=["json", "tags"])
def test_a_call_in_reasoning_is_made_only_if_the_turn_ends_there(kind, call):
    tok, thought = model(kind), f"Hm\n{call}\n{call}"
    assert read(tok, f"<think>\n{thought}\n<|over|>") == ("", "Hm", LIMA * 2, "tool_calls")
    assert read(tok, f"<think>\n{thought}\n</think>\n\nNo<|over|>") == ("No", thought, [], "stop")
    assert read(tok, f"<think>\n{thought} or not<|over|>") == ("", thought + " or not", [], "stop")
    assert read(tok, f"<think>\n{thought}\n</think>\n\n{call}") == ("", thought, LIMA, "tool_calls")
    half = call.partition("ma")[0]
    assert read(tok, f"<think>\n{half}\n</think>\n\nNo") == ("No", half, [], "stop")
    ids = encode(tok, f"<think>\n{thought}")
    assert read(tok, ids, max_tokens=len(ids)) == ("", thought, [], "length")


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "8001", "8001"),
        ({"type": "integer"}, "8001", 8001),
        ({"type": "integer"}, "007", 7),
        ({"type": "integer"}, "many", "many"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "nullify", "nullify"),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "[a]", "[a]"),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "['a']", ["a"]),
        ({"$ref": "#/$defs/code"}, "8001", "8001"),
        ({"$ref": "#/properties/x"}, "8001", 8001),
        ({"$ref": "#/$defs/code", "nullable": True}, "null", None),
        ({"nullable": True}, "1.5", 1.5),
        ({"anyOf": [{"const": number} for number in range(300)] + [{"type": "string"}]}, "true", "true"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"type": "object"}, "{'a': None}", {"a": None}),
        ({}, "1.5", 1.5),
        (5, "1.5 m", "1.5 m"),
    ],
)
def test_the_schema_types_a_bare_value(schema, text, value):
    tools = [
        {"name": "get_weather", "parameters": {"properties": {"x": schema}, "$defs": {"code": {"type": "string"}}}}
    ]
    reply = TAGGED.replace("city", "x").replace("Lima", text)
    assert json.dumps(read(model("tags"), reply, tools=tools)[2]) == json.dumps([("get_weather", {"x": value})])


def test_a_schema_that_many_parameters_share_is_read_once():
    class Counted(list):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    values, properties = Counted(["1"]), {f"p{number}": {"$ref": "#"} for number in range(50)}
    tools = [
        {"name": "get_weather", "parameters": {"anyOf": [{"$ref": "#"}], "enum": values, "properties": properties}}
    ]
    tok = model("tags")
    ids = encode(tok, TAGGED.replace("city", "p7").replace("Lima", "1"))
    [call] = tok.parse_reply(ids, prompt_ids=prompt_of(tok), tools=tools)["tool_calls"]
    assert (call["function"]["arguments"], values.reads) == ('{"p7": "1"}', 1)


def test_the_schema_types_a_quoted_value():
    reply = '<|call|>[get_weather(days="3", hours="[6]", zip="3", metric="maybe")]<|done|>'
    assert read(model("python"), reply)[2] == [
        ("get_weather", {"days": 3, "hours": [6], "zip": "3", "metric": "maybe"})
    ]


def test_stop_strings_count_in_content_alone():
    tok = model("json")
    reply = f"<think>\nLima\n</think>\n\n{CALL}Hi Lima and more"
    assert read(tok, reply, stop="Lima") == ("Hi ", "Lima", LIMA, "tool_calls")
    assert read(tok, "<think>\na\n</think>\n\nHi\nthere", stop="\n") == ("Hi", "a", [], "stop")
    assert read(tok, "<think>\na\n</think>\n\nHi there", stop="Hi t") == ("", "a", [], "stop")
    assert read(model("unmarked"), '{"name": "Ada"}', stop="Ada") == ('{"name": "', "", [], "stop")


def test_the_reply_ends_by_itself():
    tok = model("json")
    for end in ("<|over|>", "</s>"):
        (last,) = tok.reply_stream(prompt_ids=prompt_of(tok)).push_many(encode(tok, f"Hi{end}more"))
        assert last == ReplyDelta(encode(tok, f"Hi{end}"), "Hi", None, None, "stop", tok.convert_tokens_to_ids(end))
    assert read(tok, "<think>\nHm\n<|over|>more") == ("", "Hm", [], "stop")
    assert read(tok, "a<|over|>b<|over|>c", min_tokens=2)[0] == "a<|over|>b"
    assert read(tok, "abc", stop_token_ids=encode(tok, "b"))[0] == "a"


def test_only_the_last_turn_of_the_prompt_counts():
    tok = model("json")
    earlier = encode(tok, "<|turn|>assistant\n<think>\nold<|over|>\n")
    assert read(tok, "42", prompt_ids=earlier + prompt_of(tok)) == ("42", "", [], "stop")
    assert read(tok, "42", prompt_ids=earlier) == ("42", "", [], "stop")
    assert read(tok, " more</think>42", prefill="<think>\n" + "long " * 500 + "x") == ("42", " more", [], "stop")
    assert read(tok, "a</think>42", prompt_ids=encode(tok, "<think>\n")) == ("42", "a", [], "stop")
    assert read(tok, "\nb", prefill="<think>\n\n</think>\n\na")[0] == "\nb"
    assert read(model("unmarked"), ": 42}", prefill='{"na')[0] == ": 42}"


def test_a_call_that_the_prefill_completed_does_not_count():
    tok, prefill = model("json"), CALL + "<think>\n"
    assert read(tok, "Hm", prefill=prefill) == ("", "Hm", [], "stop")
    assert read(tok, CALL[-20:] + "<|over|>", prefill=prefill + CALL[:-20])[2:] == read(tok, CALL)[2:]


@pytest.mark.parametrize("kind", KINDS)
def test_ids_of_calls_are_random_unless_a_seed_is_given_or_the_model_writes_them(kind):
    tok = model(kind)
    ids = encode(tok, written(tok, message_of(calls=LIMA * 2))[1])
    first, second, seeded, again, other = (
        [call["id"] for call in tok.parse_reply(ids, prompt_ids=prompt_of(tok), tools=TOOLS, seed=seed)["tool_calls"]]
        for seed in (None, None, 7, 7, 8)
    )
    assert seeded == again
    if kind in ("list", "named"):
        assert first == seeded == ["call00000", "call00001"]
    else:
        assert len({*first, *second, *seeded, *other}) == 8


def test_the_limits_of_a_call():
    tok, start = model("json"), '<tool_call>{"name": "get_weather", "arguments": {"at": '
    deepest = "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1)
    assert read(tok, start + deepest + "}}")[2:] == ([("get_weather", {"at": json.loads(deepest)})], "tool_calls")
    assert read(tok, f"{start}[{deepest}]}}}}<|over|>") == ("", "", [("get_weather", f'{{"at": [{deepest}]')], "stop")
    editor = tok.edit()
    editor.add_token("x" * 1024)
    tok, count = editor.build(), MAX_CALL_CHARS // 1024 + 2
    ids = encode(tok, start + '"') + encode(tok, "x" * 1024) * count + encode(tok, '"}}<|over|>')
    (call,) = tok.parse_reply(ids, prompt_ids=(), tools=TOOLS)["tool_calls"]
    assert call["function"]["arguments"] == f'{{"at": "{"x" * 1024 * count}"'


def test_only_the_end_of_a_prefill_with_many_calls_is_read(monkeypatch):
    tok, sizes, folded = model("json"), [], ReplyParser._folded
    monkeypatch.setattr(ReplyParser, "_folded", lambda self, ids: sizes.append(len(ids)) or folded(self, ids))
    prompt = prompt_of(tok) + encode(tok, CALL + "\n") * 2000
    assert read(tok, CALL[-20:], prompt_ids=prompt + encode(tok, CALL[:-20])) == ("", "", LIMA, "tool_calls")
    assert max(sizes) < len(prompt) / 5
    assert read(tok, "b", prefill="<think>" + "<tool_call>" * 100 + "a")[:2] == ("", "b")


def test_a_call_that_raises_changes_nothing():
    tok = model("json")
    ids = encode(tok, CALL)
    reply = tok.reply_stream(prompt_ids=prompt_of(tok), tools=TOOLS, errors="strict", seed=1)
    expected = copy.copy(reply).push_many(ids)
    with pytest.raises(DecodeError):
        reply.push_many([*ids[:-3], 10**6])
    assert reply.push_many(ids) == expected
    assert expected[0].tool_call == ToolCallDelta(0, '{"city": "Lima"}', expected[0].tool_call.id, "get_weather")
    assert read(tok, [*encode(tok, "a"), 10**6, *ids], unknown_ids="skip") == ("a", "", LIMA, "tool_calls")


def test_wrong_arguments_are_named():
    tok = model("json")
    for options, cause in (
        ({"tools": TOOLS[0]}, "tools must be a list"),
        ({"tools": [len]}, "tools.0"),
        ({"channels": {}}, "channels"),
    ):
        with pytest.raises(TypeError, match=cause):
            tok.reply_stream(prompt_ids=(), **options)
    with pytest.raises(ChatTemplateError, match="no chat template named"):
        tok.reply_stream(prompt_ids=(), chat_template="other")


def test_the_iterators_close_their_source_at_the_end_of_the_turn():
    tok, taken = model("json"), []
    ids, options = encode(tok, f"{CALL}<|over|>more"), {"prompt_ids": prompt_of(tok), "tools": TOOLS, "seed": 1}

    async def source():
        try:
            for token_id in ids:
                taken.append(token_id)
                yield token_id
        finally:
            taken.append("closed")

    async def collect():
        return [delta async for delta in tok.aiter_reply(source(), **options)]

    deltas = asyncio.run(collect())
    assert deltas == list(tok.iter_reply(ids, **options))
    assert (deltas[-1].finish_reason, taken) == ("tool_calls", [*ids[:-4], "closed"])
