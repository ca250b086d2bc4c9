"""Which requests get a tag, where it starts, and what is refused."""

import pytest

from streamtok.chat.constrain import OtherFormat, Start, start_of
from streamtok.chat.conversation import ToolChoice
from streamtok.errors import RequestError
from tests.chat.constrain.judge import REQUIRED, Judge, model_of, speaker, tag_for, taking, tool
from tests.chat.speakers import HEADERS, QUESTION, encode, model, prompt_of, speaking, spell

STRING = {"type": "string"}
TOOLS = [tool("f", taking(a=STRING)), tool("g", taking())]
CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "x"}}\n</tool_call>'


@pytest.mark.parametrize(
    ("tools", "choice", "answer", "is_needed"),
    [
        (None, ToolChoice(), None, False),
        (TOOLS, ToolChoice(), None, False),
        (TOOLS, ToolChoice("auto", ("g", "f")), None, False),
        ([tool("f", {}, strict=True)], ToolChoice("none"), None, False),
        ([tool("f", {}, strict=True)], ToolChoice(), None, True),
        (TOOLS, ToolChoice("auto", ("g",)), None, True),
        (TOOLS, ToolChoice(parallel=False), None, True),
        (TOOLS, REQUIRED, None, True),
        (None, ToolChoice(), {"type": "object"}, True),
    ],
)
def test_only_a_request_that_constrains_gets_a_tag(tools, choice, answer, is_needed):
    assert (tag_for(model("json"), tools, choice, answer) is not None) == is_needed


def test_markers_are_ids_and_a_name_is_text():
    tok = model("named")
    grammar = tag_for(tok, [tool("f#é", taking())])["format"]["grammar"]
    call, call_id = tok.convert_tokens_to_ids(["<|call|>", "<|id|>"])
    assert f'"f#\\u00e9" Token({call_id})' in grammar
    assert f"Token({call})" in grammar


@pytest.mark.parametrize(
    ("kind", "prefill", "start"),
    [
        ("json", "", Start.REPLY),
        ("json", "<think>\n", Start.REASONING),
        ("json", "<think>\nSo", Start.REASONING),
        ("json", "<think>\n\n</think>\n\n", Start.AFTER_REASONING),
        ("json", "<think>\n\n</think>\n\nIt is", Start.CONTENT),
        ("json", 'Well.\n<tool_call>\n{"name"', Start.ELSEWHERE),
        ("headers", "<|channel|>analysis<|message|>So", Start.REASONING),
        ("headers", "<|channel|>final<|message|>", Start.ANSWER),
        ("headers", "<|channel|>final<|message|>It is", Start.CONTENT),
        ("headers", "<|channel|>", Start.ELSEWHERE),
    ],
)
def test_where_a_prompt_leaves_the_reply(kind, prefill, start):
    assert start_of(model_of(model(kind)), prompt_of(model(kind), prefill)) is start


def _nested(depth, wrap):
    schema = STRING
    for _ in range(depth):
        schema = wrap(schema)
    return schema


def _doubling(count):
    """Unions whose product has two to this power of cases."""
    return {"allOf": [{"anyOf": [{"minLength": at}, {"maxLength": 99 - at}]} for at in range(count)]}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "array", "contains": STRING}, "contains"),
        ({"if": STRING, "then": {"minLength": 1}}, "then"),
        ({"type": "object", "dependentRequired": {"a": ["b"]}}, "dependentRequired"),
        ({"type": "object", "minProperties": 2}, "minProperties"),
        ({"type": "number", "multipleOf": 0.1}, "multipleOf"),
        ({"oneOf": [STRING, {"maxLength": 3}]}, "oneOf"),
        (STRING | {"not": {"const": "a"}}, "follow its not"),
        (STRING | {"pattern": r"(a)\1"}, "backreference"),
        (STRING | {"pattern": "(?i)a"}, "flag"),
        (STRING | {"pattern": "("}, "cannot be read"),
        (STRING | {"pattern": "^a{3}$", "maxLength": 2}, "no string"),
        (STRING | {"pattern": "a[ab]{30}$"}, "states|too large"),
        (STRING | {"pattern": "^((){9999}){9999999}"}, "too large"),
        ({"enum": ["a" * 30 + "!"], "pattern": "^(a+)+$"}, "no value fits"),
        ({"$ref": "other.json#/x"}, "leads to no part"),
        ({"$ref": "#/properties/v"}, "loop"),
        ({"$ref": "#"}, "no value fits"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no value fits"),
        ({"type": "integer", "minimum": 1e30}, "20 digits"),
        ({"type": "text"}, "not a type"),
        ({"type": "object", "required": "a"}, "wrong type"),
        ({"type": "array", "items": 3}, "must be an object"),
        (_nested(40, lambda inner: {"items": inner}), "nested over 32"),
        (_nested(40, lambda inner: {"anyOf": [inner]}), "nested over 32"),
        ({"enum": list(range(100_000))}, "too large"),
        (_doubling(30), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_grammar_can_follow_is_refused(schema, reason):
    with pytest.raises(RequestError, match=reason) as caught:
        tag_for(model("json"), [TOOLS[1], tool("f", taking(v=schema))])
    assert caught.value.param == "tools.1.function.parameters"


def test_a_keyword_that_is_null_counts_as_left_out():
    schema = {"type": "object", "properties": {"a": STRING}}
    assert tag_for(model("json"), [tool("f", schema | {"required": None})]) == tag_for(
        model("json"), [tool("f", schema)]
    )


def test_an_error_leads_to_the_part():
    with pytest.raises(RequestError, match=r"^response_format\.properties\.a\.items cannot be enforced: ") as caught:
        tag_for(model("json"), None, ToolChoice(), taking(a={"items": {"pattern": r"\b"}}))
    assert caught.value.param == "response_format"


def test_a_tool_that_is_neither_strict_nor_forced_may_have_any_schema():
    odd = tool("h", taking(v={"type": "array", "uniqueItems": True}))
    for kind in ("json", "tags"):
        assert tag_for(model(kind), [*TOOLS, odd], ToolChoice(parallel=False))
        assert tag_for(model(kind), [*TOOLS, odd], ToolChoice("required", ("f",)))


@pytest.mark.parametrize("schema", [taking(v={"const": "a</parameter>"}), taking(**{"a>b": STRING})])
def test_what_a_format_cannot_write_is_refused(schema):
    assert tag_for(model("json"), [tool("f", schema)])
    with pytest.raises(RequestError, match="this model's format"):
        tag_for(model("tags"), [tool("f", schema)])


def test_a_request_is_refused_when_it_is_prepared():
    body = {"messages": QUESTION, "tools": [tool("f", taking(v={"uniqueItems": True, "items": STRING}))]}
    assert model("json").prepare_request(body).structural_tag() is None
    with pytest.raises(RequestError, match="uniqueItems") as caught:
        model("json").prepare_request(body | {"tool_choice": "required"})
    assert caught.value.body["error"]["param"] == "tools.0.function.parameters"


def test_a_token_that_leads_to_a_call_does_not_stop_the_engine():
    tok, body = speaker("GigaChat3-10B-A1.8B"), {"messages": QUESTION}
    separator = tok.convert_tokens_to_ids("<|message_sep|>")
    assert separator in tok.prepare_request(body).stop_token_ids
    assert separator not in tok.prepare_request(body | {"tools": TOOLS, "tool_choice": "required"}).stop_token_ids


def test_the_limits_leave_room_for_a_large_set_of_tools():
    tools = [tool(f"f{at}", taking(**{f"k{at}_{key}": STRING for key in range(20)})) for at in range(256)]
    assert tag_for(model("json"), tools)


def test_a_call_is_never_left_unforced():
    plain = speaking("{% for m in messages %}<|turn|>{{ m.content }}<|over|>{% endfor %}<|turn|>")
    for tok, prefill in ((plain, ""), (model("json"), "<tool_call>")):
        with pytest.raises(RequestError) as caught:
            tag_for(tok, TOOLS, prompt=prompt_of(tok, prefill))
        assert caught.value.param == "tool_choice"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("prefill", "taken", "refused"),
    [
        (
            "",
            [CALL, f"<think>\nAny {{text}}\n</think>\n\n{CALL}\n{CALL}"],
            ["", "No.", f"Well.\n{CALL}", f"{CALL}Done"],
        ),
        ("<think>\n", [f"So\n</think>\n\n{CALL}"], [CALL, "So\n</think>\n\nNo."]),
        ("<think>\n\n</think>\n\n", [CALL], [f"<think>\nSo\n</think>\n\n{CALL}"]),
        ("I will look.", [f"\n{CALL}"], ["", " No."]),
    ],
)
def test_a_forced_call_follows_wherever_the_prompt_ends(prefill, taken, refused):
    judge = Judge(model("json"), TOOLS, prompt=prompt_of(model("json"), prefill))
    assert list(map(judge.accepts, taken + refused)) == [True] * len(taken) + [False] * len(refused)
    for ids in judge.walks(10, taken):
        assert judge.read(ids)[1]


@pytest.mark.heavy
def test_a_marker_counts_only_by_its_id():
    tok = model("json")
    judge = Judge(tok, TOOLS)
    assert not judge.accepts(spell(tok, CALL))
    assert judge.accepts(encode(tok, "<think>") + spell(tok, "</think><tool_call>") + encode(tok, f"</think>{CALL}"))


@pytest.mark.heavy
def test_a_header_may_be_in_the_order_that_models_write():
    tok = speaking(HEADERS, ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>", "<|as|>"])
    judge = Judge(tok, TOOLS, ToolChoice(parallel=False), prompt=prompt_of(tok))
    call = '<|channel|>commentary to=functions.f <|as|>json<|message|>{"a": "x"}<|call|>'
    for before in ("analysis<|message|>So", "commentary<|message|>I will look."):
        reply = encode(tok, f"<|channel|>{before}<|end|><|start|>assistant{call}")
        assert judge.accepts(reply)
        assert judge.read(reply)[1] == [("f", '{"a": "x"}')]


@pytest.mark.heavy
def test_an_answer_in_another_format_follows_the_reasoning():
    judge = Judge(model("json"), None, ToolChoice(), OtherFormat({"type": "regex", "pattern": "yes|no"}))
    assert judge.accepts("<think>\nHm\n</think>\n\nyes<|over|>")
    assert {judge.read(ids)[0] for ids in judge.walks(30)} == {"yes", "no"}
