"""Both directions under every template: a tag takes the template's own replies, and all that it takes parses."""

from contextlib import suppress
from itertools import groupby

import pytest

from streamtok import ChatTemplateError
from streamtok.chat.constrain import start_of
from streamtok.chat.conversation import ToolChoice
from tests.chat import makers
from tests.chat.constrain.judge import REQUIRED, Judge, made_up, model_of, own_reply, speaker, taking, tool
from tests.chat.learn.test_declared import CASES, declaring, with_calls
from tests.chat.speakers import KINDS, QUESTION, encode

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


def _own_replies(tok, thinking):
    """Each reply that the template writes whole, with its prompt and the requests that allow it."""
    for text, calls, fitting in MESSAGES:
        with suppress(ChatTemplateError):
            prompt, reply = own_reply(tok, tools(), text, THOUGHT * thinking, calls, thinking=thinking)
            message = tok.parse_reply(encode(tok, reply), prompt_ids=prompt, tools=tools())
            if ((message["content"] or "").strip(), len(message.get("tool_calls", ()))) == (text, len(calls)):
                yield prompt, reply, fitting


_CHECKED = set()


def _check(tok, own):
    """Many templates differ only in their prompts, so what has been checked under one is passed over."""
    model, examples = model_of(tok), [reply for _, reply, _ in own]
    for start, group in groupby(own, lambda written: start_of(model, written[0])):
        prompts, replies, fitting = zip(*group, strict=True)
        if (key := (start, replies, str(tok.reply_format()), model.wording[1:])) in _CHECKED:
            continue
        for name, (given, choice, answer) in REQUESTS.items():
            judge = Judge(tok, given, choice, answer, prompts[0])
            for reply, names in zip(replies, fitting, strict=True):
                assert judge.accepts(reply) == (name in names), (name, reply)
            for ids in judge.walks(3, examples):
                judge.check(ids)
        _CHECKED.add(key)


@pytest.mark.parametrize("name", makers.names())
def test_the_makers_templates(name):
    tok = speaker(name)
    own = [*_own_replies(tok, False), *_own_replies(tok, True)] if model_of(tok).reply_format.calls else []
    _check(tok, own)
    if not any("required" in fitting for _, _, fitting in own):
        prompt = tok.apply_chat_template(QUESTION, add_generation_prompt=True)
        given, choice, answer = REQUESTS["required"] if own else (None, ToolChoice(), ANSWER)
        judge = Judge(tok, given, choice, answer, prompt)
        for ids in judge.walks(2):
            judge.check(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_format(kind):
    own = [*_own_replies(made_up(kind), False), *_own_replies(made_up(kind), True)]
    assert len(own) >= 8
    _check(made_up(kind), own)


@pytest.mark.parametrize("has_template", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_the_formats_of_response_templates(case, has_template, tmp_path):
    field, example = CASES[case]
    tok = declaring(with_calls(field), tmp_path, has_template)
    prompt = encode(tok, "<|turn|>user\nGo<|over|>\n<|turn|>assistant\n")
    for given, choice, answer in REQUESTS.values():
        judge = Judge(tok, given, choice, answer, prompt)
        for ids in judge.walks(2, [example]):
            judge.check(ids)
