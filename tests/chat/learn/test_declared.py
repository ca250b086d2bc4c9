"""A `response_template` in the config, against the parser of `transformers`."""

import json

import pytest
from transformers.utils.chat_parsing import parse_response

from streamtok import ChatTemplateError, Tokenizer
from tests.chat.speakers import CALLS, TOOLS, encode, read, speaking, template_with

NAMED = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
JSON = '{"city": "Lima", "days": 3}'
TYPED = {"group": "kind", "parsers": {"text": {"name": "text"}, "data": {"name": "json"}}}
CASES = {
    "object": (
        {"open_pattern": r"\s*<use>", "close": "</use>", "content": "json", "transform": {"function": "{content}"}},
        f'<use>{{"name": "get_weather", "arguments": {JSON}}}</use>\n<use>{{"name": "f", "arguments": {{}}}}</use>',
    ),
    "list": (
        {
            "open": ["<|use|>", "ACTIONS:"],
            "close": "<|done|>",
            "content": "json",
            "repeats": False,
            "transform_each": True,
            "transform": {"function": {"name": "{tool}", "arguments": "{input}"}},
        },
        f'ACTIONS: [{{"tool": "get_weather", "input": {JSON}}}, {{"tool": "f", "input": {{}}}}]<|done|>',
    ),
    "wildcard": (
        {"open_pattern": r"<\|use\|>(?:fn|tool)\.(?P<name>\w+).*?<\|with\|>", "close": "<|done|>", "content": "json"},
        f"<|use|>tool.get_weather as json<|with|>{JSON}<|done|>",
    ),
    "quotes": (
        {
            "open_pattern": r"<use>(?P<name>\w+)",
            "close": "</use>",
            "content": "json",
            "content_args": {"unquoted_keys": True, "string_delims": [["~~", "~~"]]},
        },
        '<use>get_weather{city:~~a "b" ~ c~~,days:3}</use>',
    ),
    "tags": (
        {
            "open_pattern": r"<use>\s*<fn=(?P<name>[^>\n]+)>",
            "close": "</use>",
            "content": "xml-inline",
            "content_args": {"tag_pattern": r"<p=(?P<key>[^>\n]+)>\s*(?P<value>.*?)\s*</p>"},
        },
        "<use>\n<fn=get_weather>\n<p=zip>\n8001\n</p>\n<p=days>\n3\n</p>\n</fn>\n</use>",
    ),
    "typed tags": (
        {
            "open_pattern": r'<use name="(?P<name>[^"]+)">',
            "close": "</use>",
            "content": "xml-inline",
            "content_args": {
                "tag_pattern": r"<p (?P<key>\w+) (?P<kind>text|data)>(?P<value>.*?)</p>",
                "value_parser_by": TYPED,
            },
        },
        '<use name="f"><p a text>1</p><p b data>1</p></use>',
    ),
    "merged tags": (
        {
            "open_pattern": r"<use>(?P<name>\w+)",
            "close": "</use>",
            "content": "xml-inline",
            "content_args": {"tag_pattern": r"<p=(?P<key>\w+)>(?P<value>.*?)</p>", "merge_duplicates": True},
        },
        "<use>get_weather<p=days>1</p><p=version>1.10</p><p=days>2</p></use>",
    ),
    "lines": (
        {"open_pattern": r"CALL (?P<name>\w+)\n", "close": "END", "content": "kv-lines"},
        "CALL get_weather\ncity: Lima\ndays: 3\nEND",
    ),
    "python": (
        {
            "open": "<|use|>",
            "close": "<|done|>",
            "content": "python-call-list",
            "repeats": False,
            "transform_each": True,
            "transform": {"function": {"name": "{name}", "arguments": "{arguments}"}},
        },
        "<|use|>[get_weather(city='Lima', metric=True), f()]<|done|>",
    ),
}


def declaring(response_template, folder, chat_template=True):
    """A tokenizer whose chat template, if it has one, writes another format."""
    tokens = ["<|turn|>", "<|over|>", "<|use|>", "<|with|>", "<|done|>", "<plan>", "</plan>"]
    tok = speaking(template_with(CALLS["json"]), tokens)
    tok.chat_template = tok.chat_template if chat_template else None
    tok.save_pretrained(folder)
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"response_template": response_template}))
    return Tokenizer.from_pretrained(folder)


def with_calls(field):
    fields = {
        "thinking": {"open": "<plan>", "close_pattern": r"</plan>\s*"},
        "tool_calls": {"repeats": True, "transform": NAMED} | field,
        "content": {"close": "<|over|>"},
    }
    return {"defaults": {"role": "assistant"}, "start_anchor": "<|turn|>assistant\n", "fields": fields}


@pytest.mark.parametrize("chat_template", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_response_template_comes_first(case, chat_template, tmp_path):
    field, calls = CASES[case]
    declared = with_calls(field)
    tok, prompt = declaring(declared, tmp_path, chat_template), "<|turn|>user\nGo<|over|>\n<|turn|>assistant\n<plan>\n"
    reply = f"Hm\n</plan>\n\nOne moment.\n\n{calls}"
    oracle = parse_response(reply, declared, prefix=prompt, tools=TOOLS)
    made = [(call["function"]["name"], call["function"]["arguments"]) for call in oracle["tool_calls"]]
    expected = oracle["content"], oracle["thinking"], made, "tool_calls"
    assert read(tok, reply + "<|over|>more", prompt_ids=encode(tok, prompt)) == expected
    assert tok.reply_format()["source"] == "response_template"


def test_the_guard_and_extend_chat_use_a_response_template(tmp_path):
    tok = declaring(with_calls(CASES["wildcard"][0]), tmp_path)
    plan, ask = tok.convert_tokens_to_ids("<plan>"), {"role": "user", "content": "<plan>"}
    ids = tok.apply_chat_template([ask, {"role": "assistant", "content": "<plan>"}])
    assert (tok.decode(ids).count("<plan>"), ids.count(plan)) == (2, 1)  # The assistant's alone is the marker.
    following = tok.extend_chat([], encode(tok, "Hi<|over|>"), [ask])
    assert (tok.decode(following).count("<|over|>"), plan in following) == (2, False)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"version": 2, "fields": {}}, "version is 2"),
        ({"start_anchor": "a"}, "fields"),
        (with_calls({"open_pattern": "(", "content": "json"}), "unterminated"),
        (with_calls({"open": "<use>", "content": "json"}), "names the function"),
        (with_calls({"open_pattern": r"<use>(?P<name>\w+)", "content": "int"}), "cannot be 'int'"),
    ],
)
def test_a_wrong_response_template_is_named(declared, cause, tmp_path):
    with pytest.raises(ChatTemplateError, match=f"response_template cannot be read: .*{cause}"):
        declaring(declared, tmp_path).reply_stream(prompt_ids=())
