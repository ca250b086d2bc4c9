"""Made-up models, one for each kind of format, and the rules that every stream of a reply must keep."""

import copy
import io
import json
import random
import re
import warnings
from functools import cache

import tokenizers

from streamtok import Tokenizer

TYPES = {"city": "string", "zip": "string", "days": "integer", "metric": "boolean", "hours": "array", "at": "object"}
FIELDS = {name: {"type": kind, "description": name} for name, kind in TYPES.items()}
FIELDS["hours"]["items"] = {"type": "integer"}
PARAMETERS = {"type": "object", "properties": FIELDS, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": name, "parameters": PARAMETERS}}
    for name in ("get_weather", "find_events")
]
QUESTION = [{"role": "user", "content": "Weather?"}]
MARKER = re.compile(
    r"<\|[\w\"/ .:-]{1,40}\|>|<｜[\w▁]+｜>|｜DSML｜|\[/?[A-Z_]{3,30}\]|<\|[a-z_]+>|<[a-z_]+\|>"
    r"|\]<\]minimax\[>\[|\]~!?b\[|\]~b\]|\[e~\["
    r"|</?(?:mm:think|think|tool_call|tool_response|arg_key|arg_value|start_of_turn|end_of_turn)>"
)
WITNESS = "Ж"

_EACH = "{% for k, v in f.arguments.items() %}"
_BARE = "{{ v if v is string else v | tojson }}"
CALLS = {
    "json": '{{ "\\n" if m.content or not loop.first }}<tool_call>\n'
    '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>',
    "list": '{{ "[CALLS][" if loop.first else ", " }}'
    '{"id": "{{ c.id }}", "tool": "{{ f.name }}", "input": {{ f.arguments | tojson }}}{{ "]" if loop.last }}',
    "unmarked": '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}',
    "named": "<|call|>{{ f.name }}<|id|>{{ c.id }}<|args|>{{ f.arguments | tojson }}",
    "tags": "<tool_call>\n<function={{ f.name }}>\n" + _EACH + "<parameter={{ k }}>\n" + _BARE + "\n</parameter>\n"
    "{% endfor %}</function>\n</tool_call>",
    "token tags": "<tool_call>{{ f.name }}" + _EACH + "<arg_key>{{ k }}</arg_key><arg_value>" + _BARE + "</arg_value>"
    "{% endfor %}</tool_call>",
    "typed tags": '<｜DSML｜invoke name="{{ f.name }}">'
    + _EACH
    + '<｜DSML｜arg name="{{ k }}" text="{{ v is string }}">'
    "" + _BARE + "</｜DSML｜arg>{% endfor %}</｜DSML｜invoke>",
    "nested tags": '<|n|><invoke name="{{ f.name }}">{{ xml(f.arguments) }}<|n|></invoke>',
    "quote token": "<|call|>do:{{ f.name }}{{ '{' }}" + _EACH + "{{ k }}:{{ '<|q|>' ~ v ~ '<|q|>' if v is string else "
    "v | tojson }}{{ ',' if not loop.last }}{% endfor %}}<|done|>",
    "python": '{{ "<|call|>[" if loop.first else ", " }}{{ f.name }}(' + _EACH + "{{ k }}={{ ([v] | string)[1:-1] }}"
    '{{ ", " if not loop.last }}{% endfor %}){{ "]<|done|>" if loop.last }}',
    "unmarked python": '{{ "[" if loop.first else ", " }}{{ f.name }}(' + _EACH + "{{ k }}={{ v | tojson }}"
    '{{ ", " if not loop.last }}{% endfor %}){{ "]" if loop.last }}',
}
ELEMENTS = (
    "{% macro xml(v) %}{% if v is mapping %}{% for k, x in v.items() if x is not none %}"
    "<|n|><{{ k }}>{{ xml(x) }}<|n|></{{ k }}>{% endfor %}{% elif v is string %}{{ v }}{% elif v is iterable %}"
    "{% for x in v %}<|n|><item>{{ xml(x) }}<|n|></item>{% endfor %}{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)
HEADERS = (
    "{% if tools %}<|start|>developer<|message|>{{ tools | tojson }}<|end|>{% endif %}"
    "{% for m in messages %}{% if m.role != 'assistant' %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>"
    "{% else %}{% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "{% for c in m.tool_calls %}<|start|>assistant to=functions.{{ c.function.name }}<|channel|>commentary json"
    "<|message|>{{ c.function.arguments | tojson }}{{ '<|call|>' if loop.last else '<|end|>' }}"
    "{% else %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}<|return|>{% endfor %}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
KINDS = (*CALLS, "headers")


def template_with(call, prompt=""):
    return (
        ELEMENTS * ("xml(" in call) + "{% if tools %}<|turn|>system\n{{ tools | tojson }}<|over|>\n{% endif %}"
        "{% for m in messages %}<|turn|>{{ m.role }}\n"
        "{% if m.thinking %}<think>\n{{ m.thinking }}\n</think>\n\n{% endif %}{{ m.content }}"
        "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}<|over|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant\n" + prompt + "{% endif %}"
    )


def speaking(template, tokens=None, **settings):
    """Bytes, the template's markers, and a few merges so that a token can straddle a marker's edge."""
    merges = [("Ċ", "Ċ"), (">", "Ċ"), ('"', "}"), ("}", "}"), ("Ġ", "<"), ("H", "i"), ("Ċ", "Hi"), ("}", "Ċ")]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocab = {token: index for index, token in enumerate([*alphabet, *map("".join, merges)])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(sorted({"<s>", "</s>", *(MARKER.findall(template) if tokens is None else tokens)}))
    file = io.BytesIO(backend.to_str().encode())
    return Tokenizer.from_file(file, bos_token="<s>", eos_token="</s>", chat_template=template, **settings)


@cache
def model(kind):
    return speaking(HEADERS if kind == "headers" else template_with(CALLS[kind]))


def encode(tok, text):
    return tok.encode(text, add_special_tokens=False)


def spell(tok, text):
    """The text in ordinary tokens."""
    return [token_id for character in text for token_id in encode(tok, character)]


def prompt_of(tok, prefill="", **options):
    return encode(
        tok, tok.apply_chat_template(QUESTION, add_generation_prompt=True, tokenize=False, **options) + prefill
    )


def message_of(content="", thought="", calls=()):
    message = {"role": "assistant", "content": content}
    if thought:
        message |= {"reasoning_content": thought, "thinking": thought}
    if calls:
        functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
        message["tool_calls"] = [
            {"id": f"call0000{i}", "type": "function", "function": f} for i, f in enumerate(functions)
        ]
    return message


def written(tok, message, **options):
    """The prompt's text, and what the template writes after it for this message; None if it rewrites the prompt."""
    options |= {"tools": TOOLS, "tokenize": False, "on_dropped": "warn"}
    with warnings.catch_warnings(action="ignore"):  # Some templates have no place for tools.
        prompt = tok.apply_chat_template(QUESTION, add_generation_prompt=True, **options)
        whole = tok.apply_chat_template([*QUESTION, message], **options)
    return prompt, whole.removeprefix(prompt) if whole.startswith(prompt) else None


def join_chunks(deltas):
    """The message that a client makes of the chunks."""
    message = {"role": "assistant", "content": ""}
    for chunk in (delta.to_openai() for delta in deltas):
        assert len(chunk) <= 1
        for field in chunk.keys() - {"tool_calls"}:
            assert chunk[field]
            message[field] = message.get(field, "") + chunk[field]
        for piece in chunk.get("tool_calls", ()):
            calls = message.setdefault("tool_calls", [])
            index = piece.pop("index")
            if index == len(calls):
                assert piece["id"] and piece["function"]["name"] and piece["type"] == "function"
                calls.append(piece)
            else:
                assert (index, list(piece), list(piece["function"])) == (len(calls) - 1, ["function"], ["arguments"])
                calls[index]["function"]["arguments"] += piece["function"]["arguments"]
    return message | {"content": None} if "tool_calls" in message and not message["content"] else message


def parsed(arguments):
    """The object that a call's arguments spell; their text, if they are not JSON."""
    try:
        value = json.loads(arguments)
    except ValueError:
        assert arguments.strip()
        return arguments
    assert isinstance(value, dict)
    return value


def checked(tok, ids, seed=0, **options):
    """The message and the last delta, once the stream has kept its rules under several groupings and through forks."""
    options["seed"] = 1
    rng, message, lasts = random.Random(seed), tok.parse_reply(ids, **options), []
    for sizes in ([1], [1, 2, 7, 0]):
        reply, deltas, at = tok.reply_stream(**options), [], 0
        while at < len(ids):
            step = ids[at : at + rng.choice(sizes)]
            if len(sizes) > 1:
                reply, left = copy.copy(reply), reply
                left.push_many(ids[:5])
            deltas += reply.push(step[0]) if len(sizes) == 1 else reply.push_many(step)
            at += len(step)
        deltas += reply.finish()
        assert reply.finish() == reply.push(0) == []
        assert [token_id for delta in deltas for token_id in delta.token_ids] == ids[: reply.token_count]
        assert [delta.finish_reason for delta in deltas] == [None] * (len(deltas) - 1) + [reply.finish_reason]
        assert all(delta.to_openai() and delta.matched_stop is None for delta in deltas[:-1])
        assert join_chunks(deltas) == message
        lasts.append((reply.finish_reason, reply.matched_stop, reply.token_count))
    assert lasts[0] == lasts[1] == (deltas[-1].finish_reason, deltas[-1].matched_stop, reply.token_count)
    json.dumps(message, ensure_ascii=False).encode()
    whole = [isinstance(parsed(call["function"]["arguments"]), dict) for call in message.get("tool_calls", [])]
    assert reply.finish_reason == "length" or (reply.finish_reason == "tool_calls") == (bool(whole) and all(whole))
    return message, reply


def read(tok, reply, prefill="", tools=TOOLS, **options):
    """Content, reasoning, calls and the finish reason of a reply, which is text or ids."""
    ids = encode(tok, reply) if isinstance(reply, str) else reply
    options.setdefault("prompt_ids", None if "prompt_ids" in options else prompt_of(tok, prefill))
    message, stream = checked(tok, ids, tools=tools, **options)
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [(function["name"], parsed(function["arguments"])) for function in functions]
    return message["content"] or "", message.get("reasoning_content", ""), calls, stream.finish_reason


@cache
def _sample(kind):
    arguments = {"city": f'a{WITNESS} "b"\n', "days": 3, "hours": [6, [WITNESS]], "metric": True, "at": {"x": None}}
    calls = [("get_weather", arguments), ("find_events", {"zip": WITNESS}), ("find_events", {})]
    messages = message_of("", f"so {WITNESS}", calls), message_of(f"Hi {WITNESS}", "", calls[1:2]), message_of("a", "b")
    return [encode(model(kind), written(model(kind), message)[1]) for message in messages]


def damaged(kind, rng):
    """The ids of a reply that is damaged at random."""
    tok = model(kind)
    ids = list(rng.choice(_sample(kind)))
    noise = [
        encode(tok, text)
        for text in (WITNESS, f" {WITNESS} ", *"{}[](),:=\"'\\<>\n", "null", "\\u", *tok.get_added_vocab())
    ]
    for _ in range(rng.choice((0, 1, 1, 2, 4, 12))):
        at, other = rng.randrange(len(ids) + 1), rng.randrange(len(ids) + 1)
        new = rng.choice(([], rng.choice(noise), ids[other : other + rng.randrange(30)], [rng.randrange(-2, 300)]))
        ids[at : at + rng.choice((0, 0, 1, 3, 20))] = new
    return ids


def check_damaged(kind, rng):
    """Damage a reply at random, and check that the stream keeps its rules and that no text is lost."""
    tok, ids = model(kind), damaged(kind, rng)
    start = rng.choice((0, 0, 0, rng.randrange(len(ids) + 1)))
    options = {"prompt_ids": prompt_of(tok) + ids[:start], "tools": rng.choice((TOOLS, TOOLS, None))}
    options |= rng.choice(({}, {}, {"max_tokens": rng.randrange(len(ids) + 1)}, {"skip_special_tokens": True}))
    options |= rng.choice(({}, {}, {}, {"stop": ["Hi ", "\n<", '"']}, {"min_tokens": rng.randrange(len(ids) + 1)}))
    message, stream = checked(tok, ids[start:], rng.random(), **options)
    if not start and "stop" not in options:
        # A special token amid the bytes of a witness breaks it, unless that token is skipped.
        consumed = (tok.decode(ids[: stream.token_count], skip_special_tokens=skip) for skip in (False, True))
        least, most = (text.count(WITNESS) for text in consumed)
        found = json.dumps(message, ensure_ascii=False).count(WITNESS)
        assert least - _in_markup(kind, tok.decode(ids[: stream.token_count])) <= found <= most, (
            tok.decode(ids),
            message,
        )


def _in_markup(kind, text):
    """The witnesses that are no text: those in a message's header, or in the name of a call that ends the reply."""
    header = r"(?:\A|<\|(?:start|end|channel)\|>)(?:(?!<\|message\|>).)*"
    before_name = r"""<\|call\|>(?:do:|\s*\[)?|<tool_call>|<function=|invoke name="|"(?:name|tool)": ?\""""
    last_name = rf"(?:{before_name})\s*[^\s<(){{}}]*\s*(?:<\|over\|>|</s>)?\Z"
    return "".join(re.findall(header if kind == "headers" else last_name, text, re.DOTALL)).count(WITNESS)
