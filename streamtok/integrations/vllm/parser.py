"""vLLM's parser on our reply stream. It reads ids, under the template that the request was rendered with."""

import copy
import json
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from pydantic import BaseModel
from vllm.entrypoints.generate.base.protocol import DeltaFunctionCall, DeltaMessage, DeltaToolCall, FunctionCall
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.entrypoints.openai.responses.utils import construct_tool_dicts
from vllm.parser.abstract_parser import Parser, structured_outputs_to_format
from vllm.reasoning import ReasoningParser
from vllm.renderers.hf import resolve_chat_template
from vllm.sampling_params import StructuredOutputsParams
from vllm.tokenizers.hf import HfTokenizer
from vllm.tokenizers.registry import cached_tokenizer_from_config, tokenizer_args_from_config
from vllm.tool_parsers import ToolParser
from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

from streamtok import LoadError, ToolCallDelta
from streamtok.integrations.replies import Asked, Reader
from streamtok.integrations.vllm.broken_calls import note_calls, report_broken_calls
from streamtok.integrations.vllm.renderer import VllmTokenizer

_ASKED = "streamtok_asked"


class StreamtokToolParser(ToolParser):  # type: ignore[misc]
    """Stands for `StreamtokParser` in vLLM's registry of tool parsers."""


class StreamtokReasoningParser(ReasoningParser):  # type: ignore[misc]
    """Stands for `StreamtokParser` in vLLM's registry, and tells the engine what it needs to know of reasoning."""

    @property
    def reasoning_start_str(self) -> str | None:
        """With `reasoning_end_str`, this lets a request set a budget for its reasoning."""
        return _ours(self.model_tokenizer).reasoning_markers[0] or None

    @property
    def reasoning_end_str(self) -> str | None:
        """The text that closes reasoning under the tokenizer's own template."""
        return _ours(self.model_tokenizer).reasoning_markers[1] or None

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """Our grammars describe the reasoning too, so the engine never has to wait for its end."""
        return True


class StreamtokParser(Parser):  # type: ignore[misc]
    """Serves one choice of one request."""

    reasoning_parser_cls = StreamtokReasoningParser
    tool_parser_cls = StreamtokToolParser
    always_adjust_request = True

    def __init__(self, tokenizer: Any, tools: Any = None, *args: Any, model_config: Any = None, **options: Any) -> None:
        super().__init__(tokenizer, tools, *args, model_config=model_config, **options)
        self._tokenizer, self._model_config = _ours(tokenizer), model_config
        self._variables = options.get("chat_template_kwargs") or {}
        self._prompt_ids: Sequence[int] | None = None
        self._reader: Reader | None = None

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        """The prompt's end says how the reply begins."""
        self._prompt_ids = prompt_token_ids

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """See `StreamtokReasoningParser`."""
        return True

    def adjust_request(self, request: Any) -> Any:
        """Have the engine stop where the reply ends, and keep to the structural tag."""
        asked = self._asked(request)
        request.stop_token_ids = asked.engine_stop_ids()
        if ends := asked.engine_stop_strings():
            request.stop, request.skip_special_tokens = [*asked.stop, *ends], False
        wanted = request.extract_structured_outputs()
        if wanted and wanted.structural_tag:
            return request  # The constraint already describes the whole reply.
        answer = structured_outputs_to_format(wanted).model_dump(exclude_none=True) if wanted else None
        if tag := asked.structural_tag(answer, self.tool_strict_level or 0):
            constraint = StructuredOutputsParams(structural_tag=json.dumps(tag))
            if isinstance(request, ResponsesRequest):
                request._parser_structured_outputs = constraint
            else:
                request.structured_outputs, request.response_format = constraint, None
            request._grammar_from_parser = True
        return request

    def parse(
        self,
        model_output: str,
        request: Any,
        enable_auto_tools: bool = False,
        model_output_token_ids: Sequence[int] = (),
    ) -> tuple[str | None, str | None, list[Any] | None]:
        """The reasoning, the content and the calls of a whole reply."""
        self._reader = Reader(self._asked(request))
        reasoning, content, calls = self._reader.read(model_output_token_ids, True)
        note_calls(request, self._reader.has_whole_calls)
        functions = [FunctionCall(id=call.id, name=call.name, arguments=call.arguments) for call in calls]
        return reasoning or None, content or (None if calls or reasoning else ""), functions

    def parse_delta(
        self,
        delta_text: str,
        delta_token_ids: list[int],
        request: Any,
        prompt_token_ids: list[int] | None = None,
        *,
        finished: bool,
    ) -> Any:
        """What the ids of one step complete, or None."""
        if (reader := self._reader) is None:
            self._prompt_ids = prompt_token_ids or self._prompt_ids
            reader = self._reader = Reader(self._asked(request))
        reasoning, content, calls = reader.read(delta_token_ids, finished)
        if finished:
            note_calls(request, reader.has_whole_calls)
        fields: dict[str, Any] = {"content": content} if content else {}
        if reasoning and request.include_reasoning:
            fields["reasoning"] = reasoning
        if calls:
            fields["tool_calls"] = list(map(_call_delta, calls))
        return _message(fields) if fields else None

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        """vLLM asks only about the ids that this parser has read."""
        return self._reader.reasoning_tokens if self._reader else 0

    def _asked(self, request: Any) -> Asked:
        """All parsers of a request share one reading of it, from before `adjust_request` changed it."""
        notes = request.__pydantic_private__
        asked: Asked
        choice, tools, asked = notes.get(_ASKED, (None, None, None))
        # The Responses API changes both between the turns that it runs by itself.
        if asked is None or choice is not request.tool_choice or tools is not request.tools:
            asked = self._read(request)
            notes[_ASKED] = request.tool_choice, request.tools, asked
        asked.prompt_ids = self._prompt_ids
        return asked

    def _read(self, request: Any) -> Asked:
        choice = request.tool_choice.model_dump() if hasattr(request.tool_choice, "model_dump") else request.tool_choice
        if isinstance(request, ResponsesRequest):
            tools, choice = construct_tool_dicts(request.tools, choice), _as_chat_choice(choice)
        else:
            tools = [tool.model_dump() for tool in request.tools or ()]
        return Asked(
            self._tokenizer.chat_model(self._template(request, tools or None)),
            self._prompt_ids,
            tools=tools,
            tool_choice=choice,
            is_parallel=request.parallel_tool_calls is not False,
            ignores_eos=request.ignore_eos,
            stop=request.stop or None,
            stop_token_ids=request.stop_token_ids,
            include_stop=request.include_stop_str_in_output,
            min_tokens=getattr(request, "min_tokens", 0),  # The Responses API of 0.35 lacks it.
            skip_special_tokens=request.skip_special_tokens is not False,
        )

    def _template(self, request: Any, tools: Any) -> str:
        tokenizer = self._tokenizer
        named = (
            getattr(request, "chat_template", None) or tokenizer.server_template or self._variables.get("chat_template")
        )
        if self._model_config is None or named:
            template = tokenizer.get_chat_template(named, tools)
        else:
            template = resolve_chat_template(tokenizer, None, tools, model_config=self._model_config)
        if template is None:
            raise ValueError(
                "the parser streamtok learns from a chat template, and this model has none; give --chat-template"
            )
        return str(template)


def compose(is_harmony: bool, strict_level: str | None) -> type[StreamtokParser]:
    """The class of which vLLM makes a parser for each choice."""
    report_broken_calls(StreamtokParser)
    if is_harmony:
        _prefer_the_template()
    level = ToolStrictLevel.from_name(strict_level or "auto")
    return type(StreamtokParser.__name__, (StreamtokParser,), {"tool_strict_level": level})


def suits(arguments: Any) -> bool:
    """Whether to supply our parser unasked: vLLM lays out this model's chats with a template, and runs xgrammar."""
    model = arguments.create_model_config()
    if model.runner_type != "generate" or model.skip_tokenizer_init:
        return False
    if tokenizer_args_from_config(model)[0] != "hf" or arguments.structured_outputs_config.backend not in (
        "auto",
        "xgrammar",
    ):
        return False
    try:
        return _ours(cached_tokenizer_from_config(model)).native.chat_template is not None
    except LoadError:
        return False


def _ours(tokenizer: Any) -> VllmTokenizer:
    return tokenizer if isinstance(tokenizer, VllmTokenizer) else _taken_over(tokenizer)


@lru_cache(4)
def _taken_over(tokenizer: Any) -> VllmTokenizer:
    if not isinstance(tokenizer, HfTokenizer):
        raise LoadError(f"the parser streamtok needs a chat template, and {type(tokenizer).__name__} uses none")
    return VllmTokenizer.take_over(copy.copy(tokenizer))


@cache
def _prefer_the_template() -> None:
    """vLLM's own layout for gpt-oss works only with its own parser. Whatever has our parser uses the template."""
    from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses
    from vllm.renderers.online_derenderer import OnlineDerenderer
    from vllm.renderers.online_renderer import OnlineRenderer

    def uses_harmony(host: Any) -> bool:
        return vars(host)["use_harmony"] and not issubclass(getattr(host, "parser", None) or object, StreamtokParser)

    for host in (OpenAIServingResponses, OnlineDerenderer, OnlineRenderer):
        host.use_harmony = property(uses_harmony, lambda host, value: vars(host).update(use_harmony=value))


def _as_chat_choice(choice: Any) -> Any:
    if not isinstance(choice, dict):
        return choice
    if choice["type"] == "allowed_tools":
        tools = list(map(_as_chat_choice, choice["tools"]))
        return {"type": "allowed_tools", "allowed_tools": {"mode": choice["mode"], "tools": tools}}
    return {"type": "function", "function": {"name": choice.get("name")}}


def _maker(example: Any) -> Callable[[dict[str, Any]], Any]:
    """Makes models of this one's class from fields that are known to be valid, several times faster than Pydantic."""
    cls, defaults, new = type(example), vars(example), object.__new__
    lists = [name for name, value in defaults.items() if value == []]
    has_extra = example.__pydantic_extra__ is not None
    slots = "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
    set_fields, set_given, set_extra, set_private = (vars(BaseModel)[name].__set__ for name in slots)

    def make(fields: dict[str, Any]) -> Any:
        model, values = new(cls), defaults.copy()
        for name in lists:
            values[name] = []
        values |= fields
        set_fields(model, values)
        set_given(model, set(fields))
        set_extra(model, {} if has_extra else None)
        set_private(model, None)
        return model

    return make


_message, _call, _function = map(_maker, (DeltaMessage(), DeltaToolCall(index=0), DeltaFunctionCall()))


def _call_delta(call: ToolCallDelta) -> Any:
    if call.name is None:
        return _call({"index": call.index, "function": _function({"arguments": call.arguments})})
    function = _function({"name": call.name, "arguments": call.arguments})
    return _call({"index": call.index, "id": call.id, "type": "function", "function": function})
