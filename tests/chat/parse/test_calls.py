"""A call is whole, or its arguments are not JSON; and no call is made that the request does not allow."""

import ast
import json
import random
import re
from dataclasses import dataclass

import pytest

from tests.chat.speakers import KINDS, TOOLS, encode, message_of, model, parsed, prompt_of, read, written

ARGUMENTS = {"city": "New York", "days": 31, "hours": [6, 18], "metric": True, "zip": "8001"}
LIMA, EVENTS = ("get_weather", {"city": "Lima"}), ("find_events", {"city": "Quito"})
MOSTLY_HEAVY = [pytest.param(kind, marks=() if kind in ("json", "token tags") else pytest.mark.heavy) for kind in KINDS]
TAGGED = ("tags", "token tags", "typed tags", "nested tags")


def reply_of(kind, *calls):
    """The template's own calls, without the end of the turn."""
    return re.sub(r"<\|(over|call)\|>\n?\Z", "", written(model(kind), message_of(calls=calls))[1])


def runnable(kind, ids, **options):
    """The calls that a client could run."""
    tok = model(kind)
    message = tok.parse_reply(ids, prompt_ids=prompt_of(tok), tools=TOOLS, **options)
    calls = [
        (call["function"]["name"], parsed(call["function"]["arguments"])) for call in message.get("tool_calls", ())
    ]
    return [call for call in calls if isinstance(call[1], dict)]


def test_a_quote_that_is_not_escaped_leaves_the_arguments_as_written():
    arguments = '{"city": "/data/"old logs"/x"}'
    for kind, reply in (
        ("json", f'<tool_call>\n{{"name": "get_weather", "arguments": {arguments}}}\n</tool_call>'),
        ("named", f"<|call|>get_weather<|args|>{arguments}"),
        ("list", f'[CALLS][{{"tool": "get_weather", "input": {arguments}}}]'),
    ):
        assert read(model(kind), reply + "<|over|>") == ("", "", [("get_weather", arguments)], "stop")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in TAGGED and kind != "quote token"])
@pytest.mark.parametrize(
    "value", ['a"}b', 'a"}}b', 'a"} b {c}', 'a")b', 'a")] or b', 'a", "city": "b', 'a"b:"c', "C:\\dir\\new"]
)
def test_text_that_seems_to_end_the_arguments_early_makes_no_call(kind, value):
    reply = reply_of(kind, ("get_weather", {"city": "@", "days": 1})).replace("'", '"').replace("@", value)
    right = [("get_weather", {"city": "C:\\dir\new", "days": 1})] if "python" in kind and "\\" in value else []
    assert runnable(kind, encode(model(kind), reply + "</s>")) == right


@pytest.mark.parametrize("kind", MOSTLY_HEAVY)
def test_a_call_that_is_cut_anywhere_is_right_or_not_json(kind):
    tok, right = model(kind), [("get_weather", ARGUMENTS)]
    ids, end = encode(tok, reply_of(kind, *right)), encode(tok, "</s>")
    assert runnable(kind, ids + end) == right
    for size in range(len(ids)):
        for made in runnable(kind, ids[:size] + end), runnable(kind, ids[:size]), runnable(kind, ids, max_tokens=size):
            assert made in ([], right), tok.decode(ids[:size])


def spells(kind, text, name, arguments):
    """Whether the text says just this, by the standard parser of its notation or by the template that writes it."""
    if kind in (*TAGGED, "quote token"):
        words = (
            re.findall(r"\w", re.sub(r'</?arg_\w+>|null|text="\w*', "", own))
            for own in (text, reply_of(kind, (name, arguments)))
        )
        return next(words) == next(words) and "parameter" not in str(list(arguments.values()))
    start = (
        text.index("(")
        if "python" in kind
        else text.index("{", text.index("get_weather") if name == "get_weather" else 0)
    )
    for end in range(start, len(text) + 1):
        source = re.sub(r"\btrue\b", "True", text[start:end])
        source = re.sub(r"""(["']).*?\1""", lambda string: string[0].replace("\n", "\\n"), source, flags=re.DOTALL)
        try:
            tree = ast.parse("f" * ("python" in kind) + source, mode="eval").body
            value = (
                {k.arg: ast.literal_eval(k.value) for k in tree.keywords}
                if "python" in kind
                else ast.literal_eval(tree)
            )
        except (SyntaxError, ValueError, AttributeError):
            continue
        return value == arguments
    return False


@pytest.mark.filterwarnings("ignore:invalid")
@pytest.mark.parametrize("kind", MOSTLY_HEAVY)
def test_a_call_that_is_damaged_anywhere_is_right_or_not_json_or_what_its_text_spells(kind):
    tok, rng, outcomes = model(kind), random.Random(0), set()
    ids = encode(tok, reply_of(kind, ("get_weather", ARGUMENTS)))
    first = next(at for at in range(len(ids)) if "get_weather" in tok.decode(ids[:at])) + 1
    noise = [encode(tok, text) for text in ("", *"{}[](),:=\"'\\<>x\n")]
    for at in range(first, len(ids)):
        for new, size in ([], 1), (rng.choice(noise), rng.randrange(3)):
            damaged = ids[:at] + new + ids[at + size :]
            made = runnable(kind, damaged + encode(tok, "</s>"))
            outcomes.add(len(made))
            for name, arguments in made:
                assert arguments == ARGUMENTS or spells(kind, tok.decode(damaged), name, arguments), tok.decode(damaged)
    assert outcomes == {0, 1}


def test_a_missing_brace_is_forgiven_only_where_it_must_be_the_envelopes():
    call = '<tool_call>{"name": "get_weather", "arguments": {"at": %s, "days": 1}</tool_call>'
    assert read(model("json"), call % "null")[2] == [("get_weather", {"at": None, "days": 1})]
    assert read(model("json"), call % '{"x": 1' + "<|over|>")[3] == "stop"
    assert read(model("json"), call.replace("</", "}</") % '{"x": 1' + "<|over|>")[3] == "stop"


def test_a_broken_call_spares_the_next_one_but_makes_none_that_it_quotes():
    tok, whole = model("json"), reply_of("json", LIMA)
    broken = whole.replace('"Lima"', "oops")
    assert read(tok, f"{broken}\n{whole}<|over|>") == ("", "", [("get_weather", '{"city": oops}'), LIMA], "stop")
    assert runnable("json", encode(tok, whole.replace("Lima", f"{whole}\n{whole}") + "<|over|>")) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_that_the_request_does_not_allow_is_content(kind):
    tok, reply = model(kind), reply_of(kind, LIMA)
    named = {"type": "function", "function": {"name": "find_events"}}
    for options in {"tools": None}, {"tool_choice": "none"}, {"tool_choice": named}:
        assert read(tok, reply + "</s>", **options) == (reply, "", [], "stop")
    both = reply_of(kind, LIMA, EVENTS) + "</s>"
    for options, made, other in (
        ({"parallel_tool_calls": False}, LIMA, "Quito"),
        ({"tool_choice": named}, EVENTS, "Lima"),
    ):
        content, _, calls, _ = read(tok, both, **options)
        # In a list, a call that follows content has no marker of its own left.
        assert calls == ([] if made == EVENTS and kind in ("list", "python", "unmarked python") else [made])
        assert other in content


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "unmarked" not in kind and kind != "headers"])
def test_text_may_stand_between_calls(kind):
    reply = " and ".join([reply_of(kind, LIMA), reply_of(kind, EVENTS)] * 4)
    content, _, calls, reason = read(model(kind), reply + "</s>")
    assert (content.split(), calls, reason) == (["and"] * 7, [LIMA, EVENTS] * 4, "tool_calls")


def test_a_call_that_a_refused_one_quotes_is_not_made():
    reply = reply_of("tags", ("get_weather", {"city": reply_of("tags", EVENTS)}))
    choice = {"type": "function", "function": {"name": "find_events"}}
    assert read(model("tags"), reply + "<|over|>", tool_choice=choice) == (reply, "", [], "stop")


def test_a_choice_of_no_tool_is_refused():
    with pytest.raises(ValueError, match="tool_choice"):
        model("json").reply_stream(prompt_ids=(), tools=TOOLS, tool_choice={"function": {"name": "other"}})


def test_tools_may_be_dataclasses():
    @dataclass
    class Function:
        name: str
        parameters: dict

    @dataclass
    class Tool:
        function: Function
        type: str = "function"

    function, call = Function("f", {"properties": {"a": {"type": "string"}}}), ("f", {"a": "1"})
    for tool in Tool(function), {"type": "function", "function": function}:
        assert json.dumps(read(model("tags"), reply_of("tags", call), tools=[tool])[2]) == json.dumps([call])
