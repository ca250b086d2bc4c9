"""The calls that take messages, written as `pipeline` describes, so that `Tokenizer` and the pool share them.

A call that takes `arguments` gets the `locals()` of its public method, so that no option is listed a second time.
"""

import operator
import sys
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import FrameType
from typing import Any

from streamtok.chat.apis import chat
from streamtok.chat.json_values import copied, parse_body, sendable
from streamtok.chat.options import (
    CONVERSATION_OPTIONS,
    OPTIONS,
    RESULT_OPTIONS,
    PromptOptions,
    check_client_variables,
    listed,
)
from streamtok.chat.prompt.budget import without
from streamtok.chat.requests import BodyRequest, ExtensionRequest, MessagesRequest, Surroundings
from streamtok.inputs import BatchEncoding
from streamtok.inputs.assembly import Assembler
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Encoded
from streamtok.pipeline import Call, Pipeline, Submission
from streamtok.slicing import Sliced, aside, is_intricate

_PROMPT_END_IDS = 64  # The generation prompt, which says how the reply is to be read.
_PROMPT_START_IDS = 2**15  # A long system message and many tools.
_FEW_IDS = 2**14  # Making a list of so many does not hold up an event loop.
_MASK_NEEDS_IDS = "return_assistant_tokens_mask needs tokenize=True, because it has a number for each id"
_LAYOUT_OPTIONS = ("padding", "truncation", "max_length", "return_tensors")

Conversations = Iterable[list[Any] | tuple[Any, ...]]


def apply_chat_template(pipeline: Pipeline, arguments: dict[str, Any]) -> Call[Any]:
    """The call behind `apply_chat_template`."""
    tokenize, return_dict, wants_mask = map(arguments.get, ("tokenize", "return_dict", "return_assistant_tokens_mask"))
    if arguments["sanitize_control_tokens"] and not tokenize:
        raise ValueError("sanitize_control_tokens needs tokenize=True, because a string cannot carry the guard")
    if wants_mask and not tokenize:
        raise ValueError(_MASK_NEEDS_IDS)
    layout = {name: arguments[name] for name in _LAYOUT_OPTIONS} | dict(arguments["tokenizer_kwargs"] or {})
    plan, options = _plan(pipeline, layout if tokenize else {}), _options(pipeline, arguments)
    conversations, is_batch, surroundings = yield from _checked(
        arguments["messages"], arguments, arguments["variables"]
    )
    request = partial(MessagesRequest, conversations, surroundings, options, plan.mode)
    if not tokenize:
        texts: list[str] = []
        yield from submit(request("text"), texts.append)
        return (texts if is_batch else texts[0]), 0
    return_dict = return_dict or wants_mask
    plan = plan if return_dict else plan._replace(fields=("input_ids",))
    assembler = Assembler(plan, pipeline.runner.encoder.to_list, keep=bool(return_dict))
    masks: list[Any] = []
    if wants_mask:
        yield from submit(request("masked ids"), masks.append)
        for ids, _ in masks:
            yield from assembler.add(Encoded.of(ids))
    else:
        yield from submit(request("ids"), lambda ids: assembler.add(Encoded.of(ids)))
    fields = yield from assembler.finish(batched=is_batch)
    if wants_mask:
        fields["assistant_masks"] = yield from _masks(pipeline, plan, masks, is_batch)
    if not return_dict:
        return fields["input_ids"], assembler.tokens
    return BatchEncoding(fields, pipeline.details(assembler, plan, None)), assembler.tokens


def encode_chat_request(pipeline: Pipeline, arguments: dict[str, Any]) -> Call[Any]:
    """The call behind `encode_chat_request`."""
    body, tokenize, options = arguments["body"], arguments["tokenize"], pipeline.chat_options(arguments)
    if type(body) is not bytes:
        body = yield from aside(partial(sendable, body), partial(is_intricate, body))
    parts: list[Any] = []
    if arguments["return_assistant_tokens_mask"]:
        if not tokenize:
            raise ValueError(_MASK_NEEDS_IDS)
        yield from submit(BodyRequest(body, options, pipeline.default_mode, "masked ids"), parts.append)
        mask = yield from _masks(pipeline, _plan(pipeline, {"padding": False, "truncation": False}), parts, False)
        return {"input_ids": (yield from as_list(pipeline, parts[0][0])), "assistant_masks": mask}, len(mask)
    yield from submit(BodyRequest(body, options, pipeline.default_mode, "ids" if tokenize else "text"), parts.append)
    if not tokenize:
        return parts[0], 0
    if len(ids := parts[0]) <= _FEW_IDS:
        return pipeline.runner.encoder.to_list(ids), len(ids)
    return (yield from as_list(pipeline, ids)), len(ids)


def encode_chat_request_now(pipeline: Pipeline, arguments: dict[str, Any]) -> Any:
    """Do `encode_chat_request` without a generator, whose steps would add a third to a short chat's time."""
    if arguments["return_assistant_tokens_mask"] or not arguments["tokenize"]:
        return pipeline.call(encode_chat_request(pipeline, arguments))
    runner, options, body = pipeline.runner, pipeline.chat_options(arguments), arguments["body"]
    conversation = chat.read(parse_body(body if type(body) is bytes else sendable(body)))
    prompt = runner.chat_model(options, conversation.tools is not None).prompt(
        conversation, options, pipeline.default_mode
    )
    if prompt.warnings:
        _warn(prompt.warnings)
    return runner.encoder.to_list(prompt.ids)


def extend_chat(
    pipeline: Pipeline, prompt_ids: Any, reply_ids: Any, messages: Any, given: dict[str, Any]
) -> Call[list[int]]:
    """The call behind `extend_chat`. It reads only the two ends of the prompt, and copies the rest."""
    prompt, reply = _id_list("prompt_ids", prompt_ids), _id_list("reply_ids", reply_ids)
    client_variables = given.pop("chat_template_kwargs", None)
    refused = {"token_budget", "continue_final_message", *RESULT_OPTIONS}
    arguments, variables = _parted("extend_chat", {"add_generation_prompt": True, **given}, refused)
    options = _options(pipeline, arguments)
    conversations, is_batch, surroundings = yield from _checked(messages, arguments, variables, client_variables)
    if is_batch:
        raise TypeError("extend_chat() takes the new messages of one conversation, not a list of conversations")
    start = _id_array("prompt_ids", prompt[:_PROMPT_START_IDS] if surroundings.tools else [])
    history = start, _id_array("prompt_ids", prompt[-_PROMPT_END_IDS:]), _id_array("reply_ids", reply)
    parts: list[Any] = []
    request = ExtensionRequest(conversations[0], surroundings, options, pipeline.default_mode, *history)
    yield from submit(request, parts.append)
    ids = yield from as_list(pipeline, parts[0])
    return prompt + (reply + ids), len(ids)


def fit_messages(pipeline: Pipeline, messages: Any, token_budget: int, given: dict[str, Any]) -> Call[list[Any]]:
    """The call behind `fit_messages`. It takes the options that lay out ids too, which change no count."""
    arguments, variables = _parted("fit_messages", given, ())
    if token_budget is None:
        raise TypeError("token_budget must be a number of tokens, not None")
    plan = _plan(pipeline, dict(arguments.get("tokenizer_kwargs") or {}))
    options = _options(pipeline, {**arguments, "token_budget": token_budget})
    messages = listed(messages, "messages")
    conversations, is_batch, surroundings = yield from _checked(messages, arguments, variables)
    left_out: list[range] = []
    yield from submit(MessagesRequest(conversations, surroundings, options, plan.mode, "left_out"), left_out.append)
    return list(map(without, messages, left_out)) if is_batch else without(messages, left_out[0]), 0


def submit(request: Any, take: Callable[[Any], Sliced[None] | None]) -> Iterator[Submission]:
    """Have a request with `options` run, and then give the warnings among its parts to the caller.

    A template that a call brings may be slow even to compile.
    """
    warned: list[Warning] = []
    options: PromptOptions = request.options
    yield Submission(
        request,
        lambda part: warned.append(part) if isinstance(part, Warning) else take(part),
        may_be_slow=options.chat_template is not None and not options.settings.has(options.chat_template),
    )
    _warn(warned)


def as_list(pipeline: Pipeline, ids: "array[int]") -> Sliced[list[int]]:
    """The ids of a prompt as a list, made in slices. It is neither padded nor cut, whatever the defaults."""
    to_list = pipeline.runner.encoder.to_list
    whole = to_list(ids[:_FEW_IDS])
    for start in range(_FEW_IDS, len(ids), _FEW_IDS):
        yield
        whole += to_list(ids[start : start + _FEW_IDS])
    return whole


def _masks(pipeline: Pipeline, plan: Plan, prompts: list[Any], is_batch: bool) -> Sliced[Any]:
    """A mask is laid out as a row of ids, so that it is cut and padded exactly as they are."""
    padding = plan.padding and plan.padding._replace(id=0)
    assembler = Assembler(plan._replace(fields=("input_ids",), padding=padding), pipeline.runner.encoder.to_list)
    for ids, generated in prompts:
        mask = array("I", [0]) * len(ids)
        for start, stop in generated:
            mask[start:stop] = array("I", [1]) * (stop - start)
        yield from assembler.add(Encoded.of(mask))
    return (yield from assembler.finish(batched=is_batch))["input_ids"]


def _plan(pipeline: Pipeline, options: dict[str, Any]) -> Plan:
    if options.get("truncation") is None and pipeline.config.truncation_length is None:
        options = {**options, "truncation": False}  # Here `max_length` alone truncates nothing.
    return pipeline.plan("apply_chat_template", False, options)


def _parted(method: str, given: dict[str, Any], refused: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide a call's keywords into its options and the template's variables."""
    for name in given.keys() & {"messages", *refused}:
        raise TypeError(f"{method}() has no option {name!r}")
    options = {name: value for name, value in given.items() if name in OPTIONS}
    return options, {name: value for name, value in given.items() if name not in OPTIONS}


def _options(pipeline: Pipeline, arguments: dict[str, Any]) -> PromptOptions:
    if (sanitize := arguments.get("sanitize_control_tokens")) is not None:
        if sanitize and arguments.get("allow_control_tokens"):
            raise ValueError(
                "sanitize_control_tokens turns the guard on and allow_control_tokens turns it off; pass one"
            )
        arguments = {**arguments, "allow_control_tokens": not sanitize}
    return pipeline.chat_options(arguments)


def _checked(
    messages: Any, arguments: Mapping[str, Any], variables: dict[str, Any], client_variables: Any = None
) -> Sliced[tuple[list[list[Any]], bool, Surroundings]]:
    """Copies of the conversations and of what surrounds them, and whether the call gave a list of conversations."""
    tools, documents, opens, continues = map(arguments.get, CONVERSATION_OPTIONS)
    if continues and opens:
        raise ValueError("continue_final_message goes on with a message and add_generation_prompt opens one; pass one")
    messages = listed(messages, "messages")
    tools, documents = (
        None if items is None else listed(items, name) for name, items in (("tools", tools), ("documents", documents))
    )

    def copy() -> tuple[list[list[Any]], bool, Surroundings]:
        is_batch = bool(messages) and isinstance(messages[0], list | tuple)
        chats = [listed(each, "a conversation") for each in messages] if is_batch else [messages]
        clients = check_client_variables(copied(client_variables, "chat_template_kwargs")) if client_variables else {}
        clients.pop("documents", None)  # The prompt that is being extended has them already.
        surroundings = Surroundings(
            _records(tools, "tools", "a JSON schema; describe a Python function by one"),
            _records(documents, "documents", "a dict, such as {'title': ..., 'text': ...}"),
            bool(opens),
            (continues if isinstance(continues, str) else "content") if continues else None,
            copied(variables, "variables") if variables else {},
            clients,
        )
        return [_records(each, "messages", "a dict with a role and content") for each in chats], is_batch, surroundings

    return aside(copy, partial(is_intricate, [messages, tools, documents, variables, client_variables]))


def _records(items: list[Any] | None, name: str, expected: str) -> Any:
    if items is None:
        return None
    records = copied(items, name)
    for index, record in enumerate(records):
        if type(record) is not dict:
            raise TypeError(f"{name}[{index}] is a {type(items[index]).__name__}, but must be {expected}")
    return records


def _warn(warned: Iterable[object]) -> None:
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
