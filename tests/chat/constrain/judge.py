"""Runs structural tags in the real xgrammar, on vocabularies of little more than bytes."""

import json
import random
import re
import warnings
from functools import cache

import jsonschema
import numpy as np

from benchmarks.templates import MARKER
from streamtok.chat.constrain import start_of, structural_tag
from streamtok.chat.conversation import ToolChoice
from streamtok.chat.reading import read_tools
from tests.chat import makers
from tests.chat.speakers import QUESTION, encode, message_of, model, speaking, spell, template_with

REQUIRED = ToolChoice("required")
_MOST_STEPS = 1500


@cache
def speaker(name):
    template = makers.source(name)
    return speaking(template, MARKER.findall(template))


_QUOTING = (
    "{% macro w(v) %}{% if v is string %}<|q|>{{ v }}<|q|>{% elif v is mapping %}{{ '{' }}"
    "{% for k, x in v | dictsort %}{{ k }}:{{ w(x) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% elif v is iterable %}[{% for x in v %}{{ w(x) }}"
    "{{ ',' if not loop.last }}{% endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
) + template_with("<|call|>do:{{ f.name }}{{ w(f.arguments) }}<|done|>")


@cache
def made_up(kind):
    """A model of each kind. Here the one with a quote token uses it in nested values too, and sorts its keys."""
    return speaking(_QUOTING) if kind == "quote token" else model(kind)


def model_of(tok):
    return tok._pipeline.reply_model(None, True)


def tool(name, parameters, strict=False):
    function = {"name": name, "description": name, "parameters": parameters}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def taking(**properties):
    """The schema of an object that needs all of these."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def tag_for(tok, tools=None, choice=REQUIRED, answer=None, prompt=()):
    model = model_of(tok)
    return structural_tag(model, read_tools(tools), choice, answer, start_of(model, prompt))


@cache
def _compiler(tok):
    import xgrammar

    vocabulary = tok.convert_ids_to_tokens(range(len(tok)))
    info = xgrammar.TokenizerInfo(vocabulary, xgrammar.VocabType.BYTE_LEVEL, stop_token_ids=[tok.eos_token_id])
    return xgrammar.GrammarCompiler(info, max_threads=1)


class Judge:
    """One request, with its tag compiled."""

    def __init__(self, tok, tools=None, choice=REQUIRED, answer=None, prompt=()):
        import xgrammar

        self.tok, self.tools, self.choice, self.answer, self.prompt = tok, tools, choice, answer, list(prompt)
        tag = json.dumps(tag_for(tok, tools, choice, answer, self.prompt))
        xgrammar.Grammar.from_structural_tag(tag)  # as vLLM checks it, with no vocabulary
        compiled = _compiler(tok).compile_structural_tag(tag)
        # An engine bars its stop tokens until the grammar may end. Replies must pass that, and walks do without it.
        self._walker = xgrammar.GrammarMatcher(compiled)
        stop_ids = set(model_of(tok).stop_token_ids) - model_of(tok).reply_format.ids_before_calls
        self._engine = xgrammar.GrammarMatcher(compiled, override_stop_tokens=sorted(stop_ids))
        self._mask = np.zeros((1, (len(tok) + 31) // 32), np.int32)

    def _allowed(self, matcher):
        matcher.fill_next_token_bitmask(self._mask)
        return np.unpackbits(self._mask.view(np.uint8), bitorder="little")[: len(self.tok)]

    def accepts(self, reply):
        """Whether the masks let a model write this text or these ids, and then stop."""
        self._engine.reset()
        for token_id in [*(encode(self.tok, reply) if isinstance(reply, str) else reply), self.tok.eos_token_id]:
            if not (self._allowed(self._engine)[token_id] and self._engine.accept_token(token_id)):
                return False
            if self._engine.is_terminated():
                break
        return True

    def walks(self, count, examples=(), seed=0):
        """Replies that the masks allow. They try each marker everywhere, by id and spelled, and bits of examples."""
        tok, rng = self.tok, random.Random(seed)
        added = tok.get_added_vocab()
        markers = [[token_id] for token_id in added.values()] + [spell(tok, token) for token in added]
        markers += [encode(tok, closer) for closer in (tok.reply_format()["reasoning"] or {}).get("close", ())]
        signs = [encode(tok, text) for text in (*'"""\'\'}}]]),\n\\ 019-.', "é", "🌶", "null", "true", "\\u", "\\ud83d")]
        examples = [encode(tok, example) for example in examples] or signs
        found = []
        for _ in range(count * 10):
            self._walker.reset()
            ids, phrase = [], []
            while not self._walker.is_terminated() and len(ids) < _MOST_STEPS:
                allowed = self._allowed(self._walker)
                assert allowed.any(), f"a dead end after {tok.decode(ids)!r}"
                for _ in range(0 if phrase and allowed[phrase[0]] else 4):
                    example = rng.choice(examples)
                    bit = example[rng.randrange(len(example)) :][: rng.randrange(40)]
                    phrase = rng.choice((rng.choice(markers), rng.choice(signs), bit, bit, []))
                    if not phrase or allowed[phrase[0]]:
                        break
                if not (phrase and allowed[phrase[0]]):
                    phrase = [int(rng.choice(allowed.nonzero()[0]))]
                assert self._walker.accept_token(phrase[0]), tok.decode([*ids, phrase[0]])
                ids.append(phrase[0])
                phrase = phrase[1:]
            found += [ids] * self._walker.is_terminated()
            if len(found) == count:
                return found
        raise AssertionError(f"only {len(found)} walks have ended; the last was {tok.decode(ids)!r}")

    def read(self, ids):
        """The content and the calls of a reply, which is read as if the request allowed any call."""
        message = self.tok.parse_reply(ids, prompt_ids=self.prompt, tools=self.tools)
        functions = [call["function"] for call in message.get("tool_calls", ())]
        return message["content"] or "", [(function["name"], function["arguments"]) for function in functions]

    def show(self, ids):
        """The text, with each added token in double brackets."""
        added = {token_id: f"[[{token}]]" for token, token_id in self.tok.get_added_vocab().items()}
        return "".join(added.get(token_id) or self.tok.decode([token_id]) for token_id in ids)

    def check(self, ids):
        """Assert that a reply is what the request allows."""
        (content, calls), choice, shown = self.read(ids), self.choice, ascii(self.show(ids))
        functions = {given["function"]["name"]: given["function"] for given in self.tools or ()}
        assert calls or choice.mode != "required", shown
        assert len(calls) <= 1 or choice.parallel, shown
        assert not content or not calls or (choice.mode == "auto" and self.answer is None), shown
        for name, arguments in calls:
            assert name in (choice.names or functions), shown
            is_bound = choice.mode == "required" or functions[name].get("strict")
            keys = re.findall(r'"([^"]*)": ?', arguments)
            if is_bound:
                _validate(arguments, functions[name]["parameters"], shown)
            elif len(set(keys)) == len(keys):  # No grammar can keep a free key from coming twice.
                _validate(arguments, {"type": "object"}, shown)
        if self.answer is not None and not calls:
            _validate(content, self.answer, shown)


def _validate(text, schema, shown):
    validator = jsonschema.validators.validator_for(schema)
    try:
        validator(schema, format_checker=validator.FORMAT_CHECKER).validate(json.loads(text))
    except (ValueError, jsonschema.ValidationError) as error:
        raise AssertionError(f"{shown} gave {text!r}: {str(error)[:200]}") from None


def own_reply(tok, tools, *message, thinking):
    """The prompt's ids, and the reply that the template writes for a message."""
    options = {"tools": tools, "tokenize": False, "enable_thinking": thinking, "thinking": thinking}
    with warnings.catch_warnings(action="ignore"):
        prompt = tok.apply_chat_template(QUESTION, add_generation_prompt=True, on_dropped="warn", **options)
        whole = tok.apply_chat_template([*QUESTION, message_of(*message)], on_dropped="warn", **options)
    if not whole.startswith(prompt):
        # The template writes the start of an earlier reply in another way than that of the next one.
        question = whole.rindex(QUESTION[0]["content"])
        anchors = tok.reply_format()["starts_after"]
        prompt = whole[: min(at + len(anchor) for anchor in anchors if (at := whole.find(anchor, question)) > 0)]
    reply = whole.removeprefix(prompt)
    ends = [reply.rfind(end) + len(end) for end in tok.reply_format()["ends_at"] if end in reply]
    return encode(tok, prompt), reply[: max(ends, default=len(reply))]
