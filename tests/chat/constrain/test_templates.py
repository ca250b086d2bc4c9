"""Both directions under every template: a tag takes the template's own replies, and all that it takes parses."""

from functools import cache

import pytest

from streamtok import ChatTemplateError
from streamtok.chat.conversation import ToolChoice
from tests.chat import makers
from tests.chat.constrain.judge import REQUIRED, Judge, made_up, model_of, own_reply, speaker, taking, tool
from tests.chat.speakers import KINDS

pytestmark = pytest.mark.heavy

STOP = taking(
    name={"type": "string", "minLength": 1, "maxLength": 12}, hours={"type": "array", "items": {"type": "integer"}}
)
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "zip": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "days": {"type": "integer", "minimum": 1, "maximum": 14},
        "metric": {"type": "boolean"},
        "unit": {"enum": ["C", "F", 'say "K"']},
        "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 2},
    },
    "required": ["city"],
    "additionalProperties": False,
    "$defs": {"Stop": STOP},
}
EVENTS = taking(city={"type": "string"})
NOTHING = {"type": "object", "properties": {}}
ANSWER = taking(city={"type": "string"}, sure={"type": "boolean"})
STOPS = [{"name": "Bern", "hours": [6, 18]}]
FIRST = "get_weather", {"city": "Zürich 🌶", "days": 3, "stops": STOPS, "metric": True, "zip": "8001"}
SECOND, THIRD = ("find_events", {"city": "3 < 4\nLima"}), ("now", {})
TEXT, THOUGHT = "It is 3 < 4, and 晴れ.\n\nDone", "The user wants a forecast.\nSo look it up"


def tools(strict=False):
    return [tool("get_weather", WEATHER, strict), tool("find_events", EVENTS), tool("now", NOTHING, strict)]


REQUESTS = {
    "required": (tools(), REQUIRED, None),
    "named": (tools(), ToolChoice("required", ("get_weather",), parallel=False), None),
    "strict": (tools(strict=True), ToolChoice(), None),
    "narrowed": (tools(), ToolChoice("auto", ("find_events",), parallel=False), None),
    "answer or calls": (tools(strict=True), ToolChoice(), ANSWER),
}
MESSAGES = [
    ("", [FIRST], {"required", "named", "strict", "answer or calls"}),
    ("", [FIRST, SECOND, THIRD], {"required", "strict", "answer or calls"}),
    ("Let me look.", [SECOND], {"strict", "narrowed"}),
    (TEXT, [], {"strict", "narrowed"}),
    ('{"city": "Lima", "sure": true}', [], {"strict", "narrowed", "answer or calls"}),
]


def _own_replies(tok, given, thinking):
    """The prompt, and each reply that the template writes whole, with the requests that allow it."""
    prompt, replies = None, []
    for text, calls, fitting in MESSAGES:
        try:
            prompt, reply = own_reply(tok, given, text, THOUGHT * thinking, calls, thinking=thinking)
        except ChatTemplateError:
            continue
        if reply is not None:
            message = tok.parse_reply(tok.encode(reply, add_special_tokens=False), prompt_ids=prompt, tools=given)
            if ((message["content"] or "").strip(), len(message.get("tool_calls", ()))) == (text, len(calls)):
                replies.append((reply, fitting))
    return prompt, replies


@cache
def _seen():
    return set()


def _check(tok):
    taken = 0
    for thinking in (False, True):
        for name, (given, choice, answer) in REQUESTS.items():
            prompt, replies = _own_replies(tok, given, thinking)
            judge = Judge(tok, given, choice, answer, prompt)
            for reply, fitting in replies:
                assert judge.accepts(reply) == (name in fitting), (name, reply)
                taken += name in fitting
            # Many templates differ only in their prompts.
            key = name, tuple(reply for reply, _ in replies), str(tok.reply_format())
            if key not in _seen():
                _seen().add(key)
                for ids in judge.walks(WALKS, [reply for reply, _ in replies]):
                    judge.check(ids)
    return taken


WALKS = 3


@pytest.mark.parametrize("name", makers.names())
def test_the_makers_templates(name):
    tok = speaker(name)
    if model_of(tok).reply_format.calls:
        _check(tok)
    else:
        prompt = tok.apply_chat_template([{"role": "user", "content": "Hi"}], add_generation_prompt=True)
        judge = Judge(tok, None, ToolChoice(), ANSWER, prompt)
        for ids in judge.walks(2):
            judge.check(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_format(kind):
    assert _check(made_up(kind)) >= 20
