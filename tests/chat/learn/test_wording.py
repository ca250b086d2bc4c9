"""The wording of made-up templates, against the text that is in them."""

import pytest

from tests.chat.constrain.judge import made_up, model_of
from tests.chat.speakers import speaking, template_with

OPENER, CLOSER = '<tool_call>\n{"name": "', "}\n</tool_call>"


def shown(tok, texts):
    return tuple(text and model_of(tok).wording.symbols.show(text) for text in texts)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("json", (OPENER, '{name}", "arguments": ', "", f"{CLOSER}\n{OPENER}", CLOSER)),
        ("list", ('[CALLS][{"id": "{id}", "tool": "', '{name}", "input": ', "", '}, {"id": "{id}", "tool": "', "}]")),
        ("named", ("<|call|>", "{name}<|id|>{id}<|args|>", "", "<|call|>", "")),
        ("token tags", ("<tool_call>", "{name}", "", "</tool_call><tool_call>", "</tool_call>")),
        ("python", ("<|call|>[", "{name}", "", ", ", "]<|done|>")),
    ],
)
def test_the_text_around_calls(kind, expected):
    assert shown(made_up(kind), model_of(made_up(kind)).wording.calls[0]) == expected


def test_the_text_around_messages_with_headers():
    tok = made_up("headers")
    wording = model_of(tok).wording
    assert shown(tok, (wording.resumption, *wording.answer)) == (
        "<|start|>assistant",
        "<|channel|>final<|message|>",
        "",
    )
    assert shown(tok, (way.opener.strip() for way in wording.calls)) == (
        "to=functions.",
        "<|channel|>commentary to=functions.",
    )


def test_the_name_may_come_first_where_a_template_prints_a_whole_call():
    tok = speaking(template_with("<tool_call>{{ f | tojson }}</tool_call>"))
    assert '{name}", "arguments": ' in shown(tok, (way.head for way in model_of(tok).wording.calls))


def test_how_values_are_written():
    python, typed, quoted = (model_of(made_up(kind)).wording.values for kind in ("python", "typed tags", "quote token"))
    assert (python.has_python_words, python.has_single_quotes, python.sorts_keys) == (True, True, False)
    assert (dict(typed.types)["string"], dict(typed.types)["array"]) == ("True", "False")
    assert (quoted.has_python_words, quoted.sorts_keys) == (False, True)
