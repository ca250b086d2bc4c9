"""The calls that take messages, written as `pipeline` describes, so that `Tokenizer` and the pool share them.

A warning travels back among the parts of a result, so it reaches the caller also when a worker did the rendering.
"""

import operator
import sys
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FrameType
from typing import Any, Literal, NamedTuple, TypedDict

from streamtok.arguments import check_count
from streamtok.chat.body import prepare_body
from streamtok.chat.budget import without
from streamtok.chat.request import OPTIONS, ChatRequest, listed, prepare
from streamtok.encode.encoder import Mode
from streamtok.inputs import BatchEncoding
from streamtok.inputs.assembly import Assembler
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Encoded
from streamtok.pipeline import Call, Pipeline, Runner, Submission
from streamtok.slicing import Sliced, aside, is_intricate

_LAYOUT_OPTIONS = ("tokenize", "padding", "truncation", "max_length", "return_tensors", "return_dict")
_GUARD_OPTIONS = ("allow_control_tokens", "sanitize_control_tokens", "trusted_tokens")
_TEMPLATE_OPTIONS = ("tools", "documents", "chat_template", "add_generation_prompt")

_PROMPT_END_IDS = 64  # The generation prompt, which says how the reply is to be read.

Conversations = Iterable[list[Any] | tuple[Any, ...]]


class BodyOptions(TypedDict, total=False):
    """What the caller of `encode_chat_request` may set, and a request's body never can."""

    token_budget: int | None
    chat_template: str | None
    trusted_tokens: Iterable[str]
    allow_control_tokens: bool


class PromptRequest(NamedTuple):
    """Asks, for each of some conversations, for its ids, its text, or the messages that its budget leaves out."""

    chat: ChatRequest
    mode: Mode
    wanted: Literal["ids", "text", "left_out"]

    def run(self, runner: Runner) -> Iterator[Encoded | str | range | Warning]:
        """Make one part of each conversation, after any warnings about it."""
        for prompt in runner.prompter.prompts(self.chat, self.mode, self.wanted == "ids"):
            yield from map(UserWarning, prompt.warnings)
            if self.wanted == "ids":
                yield Encoded.of(prompt.ids)
            else:
                yield str(prompt.text) if self.wanted == "text" else prompt.left_out


class ExtensionRequest(NamedTuple):
    """Asks for the ids that lead from a reply, through some new messages, to the next reply."""

    chat: ChatRequest
    mode: Mode
    prompt_end: "array[int]"
    reply: "array[int]"
    stop_tokens: tuple[str, ...]

    def run(self, runner: Runner) -> Iterator[Encoded | Warning]:
        """Make one part, after any warnings."""
        prompt = runner.extender.extension(self.chat, self.mode, self.prompt_end, self.reply, self.stop_tokens)
        yield from map(UserWarning, prompt.warnings)
        yield Encoded.of(prompt.ids)


def apply_chat_template(
    pipeline: Pipeline, messages: Any, tokenize: bool, return_dict: bool, options: dict[str, Any], **arguments: Any
) -> Call[Any]:
    """The call behind `apply_chat_template`. `options` are for the plan, and `arguments` for `prepare`."""
    if arguments["variables"].get("return_assistant_tokens_mask"):
        raise TypeError(
            "apply_chat_template() has no option 'return_assistant_tokens_mask': streamtok makes no masks for training"
        )
    if arguments["sanitize_control_tokens"] and not tokenize:
        raise ValueError("sanitize_control_tokens needs tokenize=True, because a string cannot carry the guard")
    plan = _plan(pipeline, options if tokenize else {})
    chat = yield from _prepared(pipeline, prepare, messages, arguments)
    if not tokenize:
        return (yield from _texts(chat, plan.mode))
    plan = plan if return_dict else plan._replace(fields=("input_ids",))
    assembler = Assembler(plan, pipeline.runner.encoder.to_list, keep=return_dict)
    yield from _submit(PromptRequest(chat, plan.mode, "ids"), assembler.add)
    fields = yield from assembler.finish(batched=chat.batched)
    if not return_dict:
        return fields["input_ids"], assembler.tokens
    return BatchEncoding(fields, pipeline.details(assembler, plan, None)), assembler.tokens


def encode_chat_request(pipeline: Pipeline, body: Any, tokenize: bool, **arguments: Any) -> Call[Any]:
    """The call behind `encode_chat_request`. `arguments` are for `prepare`."""
    plan = _plain_plan(pipeline)
    chat = yield from _prepared(pipeline, prepare_body, body, arguments)
    if not tokenize:
        return (yield from _texts(chat, plan.mode))
    return (yield from _ids(pipeline, PromptRequest(chat, plan.mode, "ids"), plan))


def extend_chat(
    pipeline: Pipeline, prompt_ids: Any, reply_ids: Any, messages: Any, options: dict[str, Any]
) -> Call[list[int]]:
    """The call behind `extend_chat`. It reads only the end of the prompt, and copies the rest."""
    prompt, reply, plan = _id_list("prompt_ids", prompt_ids), _id_list("reply_ids", reply_ids), _plain_plan(pipeline)
    arguments = _arguments("extend_chat", {"add_generation_prompt": True, **options}, _TEMPLATE_OPTIONS)
    chat = yield from _prepared(pipeline, prepare, messages, arguments)
    if chat.batched:
        raise TypeError("extend_chat() takes the new messages of one conversation, not a list of conversations")
    added_tokens, config = pipeline.runner.vocabulary.added_tokens, pipeline.config
    stops = config.special_tokens.get("eos_token"), *map(added_tokens.get, config.stop_token_ids)
    ends = _id_array("prompt_ids", prompt[-_PROMPT_END_IDS:]), _id_array("reply_ids", reply)
    ids, count = yield from _ids(pipeline, ExtensionRequest(chat, plan.mode, *ends, tuple(filter(None, stops))), plan)
    return prompt + (reply + ids), count


def fit_messages(pipeline: Pipeline, messages: Any, token_budget: int, options: dict[str, Any]) -> Call[list[Any]]:
    """The call behind `fit_messages`. It takes the options that lay out ids too, which change no count."""
    options = {name: value for name, value in options.items() if name not in _LAYOUT_OPTIONS}
    plan = _plan(pipeline, dict(options.pop("tokenizer_kwargs", None) or {}))
    arguments = _arguments("fit_messages", options, (*_TEMPLATE_OPTIONS, "continue_final_message"))
    arguments["token_budget"] = check_count("token_budget", token_budget)
    messages = listed(messages, "messages")
    chat = yield from _prepared(pipeline, prepare, messages, arguments)
    left_out: list[range] = []
    yield from _submit(PromptRequest(chat, plan.mode, "left_out"), left_out.append)
    return list(map(without, messages, left_out)) if chat.batched else without(messages, left_out[0]), 0


def _plan(pipeline: Pipeline, options: dict[str, Any]) -> Plan:
    if options.get("truncation") is None and pipeline.config.truncation_length is None:
        options = {**options, "truncation": False}  # Here `max_length` alone truncates nothing.
    return pipeline.plan("apply_chat_template", False, options)


def _plain_plan(pipeline: Pipeline) -> Plan:
    """A prompt for an engine is neither padded nor cut, whatever the tokenizer's defaults."""
    return _plan(pipeline, {"padding": False, "truncation": False})._replace(fields=("input_ids",))


def _arguments(method: str, options: dict[str, Any], taken: tuple[str, ...]) -> dict[str, Any]:
    """Part the options that a method takes, with those of the guard, from the template's variables."""
    arguments: dict[str, Any] = {"variables": {}}
    for name, value in options.items():
        if name in OPTIONS and name not in taken and name not in _GUARD_OPTIONS:
            raise TypeError(f"{method}() has no option {name!r}")
        (arguments if name in OPTIONS else arguments["variables"])[name] = value
    return arguments


def _prepared(
    pipeline: Pipeline, check: Callable[..., ChatRequest], data: Any, arguments: dict[str, Any]
) -> Sliced[ChatRequest]:
    data = list(data) if isinstance(data, Iterator) else data
    work = partial(check, pipeline.config, data, added_tokens=pipeline.runner.vocabulary.added_ids, **arguments)
    return aside(work, partial(is_intricate, [data, *arguments.values()]))


def _texts(chat: ChatRequest, mode: Mode) -> Call[Any]:
    texts: list[str] = []
    yield from _submit(PromptRequest(chat, mode, "text"), texts.append)
    return (texts if chat.batched else texts[0]), 0


def _ids(pipeline: Pipeline, request: PromptRequest | ExtensionRequest, plan: Plan) -> Call[list[int]]:
    assembler = Assembler(plan, pipeline.runner.encoder.to_list)
    yield from _submit(request, assembler.add)
    return (yield from assembler.finish(batched=False))["input_ids"], assembler.tokens


def _submit(
    request: PromptRequest | ExtensionRequest, take: Callable[[Any], Sliced[None] | None]
) -> Iterator[Submission]:
    """Have a request run, and then give its warnings. A template that a call brings may be slow on any messages."""
    chat, warned = request.chat, list[Warning]()
    yield Submission(
        request,
        lambda part: warned.append(part) if isinstance(part, Warning) else take(part),
        may_be_slow=not chat.is_own_template,
        first_use=(chat.template, type(request).__name__, chat.from_client),
    )
    for text in dict.fromkeys(map(str, warned)):
        warnings.warn(text, stacklevel=_levels_to_the_caller())


def _levels_to_the_caller() -> int:
    frame: FrameType | None = sys._getframe(1)
    levels = 1
    while frame and frame.f_globals.get("__name__", "").startswith("streamtok."):
        frame, levels = frame.f_back, levels + 1
    return levels


def _id_list(name: str, ids: Any) -> list[int]:
    """A list of `int` is taken as it is, since to look at each id would cost more than all the rest of the call."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if type(ids) is list and ids and type(ids[0]) is int:
        return ids
    try:
        return list(map(operator.index, listed(ids, name)))
    except TypeError:
        raise TypeError(f"{name} must be a flat list or array of token ids") from None


def _id_array(name: str, ids: list[int]) -> "array[int]":
    try:
        return array("I", ids)
    except TypeError:
        raise TypeError(f"{name} must be a flat list or array of token ids") from None
    except OverflowError:
        raise ValueError(f"{name} holds a number that is no token id") from None
