"""SGLang's parsers on our reply stream. They read ids, as SGLang does for the models that it lays out itself."""

import json
from collections.abc import Callable
from typing import Any

from sglang.srt.entrypoints.openai.chat_encoding_adapters import select_new_output_ids, token_output_sse_chunks
from sglang.srt.entrypoints.openai.protocol import FunctionResponse, ToolCall
from sglang.srt.environ import envs
from sglang.srt.function_call.base_format_detector import BaseFormatDetector
from sglang.srt.function_call.core_types import ToolCallItem
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.parser.reasoning_parser import BaseReasoningFormatDetector, ReasoningParser
from sglang.srt.runtime_context import get_serving
from sglang.srt.sampling.sampling_params import set_request_reasoning_in_grammar

from streamtok import LoadError, ToolCallDelta
from streamtok.integrations.guarded import GuardedTokenizer
from streamtok.integrations.replies import Asked, Pieces, Reader
from streamtok.integrations.sglang import NAME
from streamtok.integrations.sglang.prompts import served, template_of

_CONSTRAINTS: dict[str, Callable[[str], dict[str, Any]]] = {
    "json_schema": lambda text: {"type": "json_schema", "json_schema": json.loads(text)},
    "regex": lambda text: {"type": "regex", "pattern": text},
    "ebnf": lambda text: {"type": "grammar", "grammar": text},
}


class ToolDetector(BaseFormatDetector):  # type: ignore[misc]
    """Stands for `Output` in SGLang's registry of tool parsers, and keeps SGLang from adding a grammar of its own."""

    def _refuse(self, *args: Any, **options: Any) -> Any:
        raise ValueError("the parser streamtok reads the ids of a reply to a chat, and no text")

    detect_and_parse = has_tool_call = parse_streaming_increment = structure_info = _refuse

    def supports_structural_tag(self) -> bool:
        """SGLang need not make one."""
        return False

    def parses_required_natively(self) -> bool:
        """A forced call has the model's own format."""
        return True


class ReasoningDetector(BaseReasoningFormatDetector):  # type: ignore[misc]
    """Stands for `Output` in SGLang's registry of reasoning parsers. The scheduler counts tokens by its markers."""

    def __init__(self, tokenizer: Any = None, **_: Any) -> None:
        if not isinstance(tokenizer, GuardedTokenizer):
            raise LoadError(f"the parser streamtok needs a chat template, and {type(tokenizer).__name__} uses none")
        super().__init__(*tokenizer.reasoning_markers, thinks_internally=True)

    def get_self_opened_think_start_token_ids(self, tokenizer: Any) -> Any:
        """The ids with which a reply opens reasoning that its prompt has not opened."""
        return tokenizer.encode(self.think_start_token, add_special_tokens=False)


class Choice:
    """Reads one choice from the outputs that SGLang streams, which hold either its new ids or all so far."""

    def __init__(self, request: Any) -> None:
        self.reader, self._count = Reader(_asked(request)), 0

    def read(self, output: dict[str, Any], ending: str | None) -> Pieces:
        """What one more output completes."""
        ids = select_new_output_ids(
            output_ids=output["output_ids"],
            num_consumed_tokens=self._count,
            completion_tokens=output["meta_info"]["completion_tokens"],
            finish_reason_type=ending,
            incremental=get_serving().incremental_streaming_output,
        )
        self._count += len(ids)
        return self.reader.read(ids, ending is not None)

    def step(self, chunk: dict[str, Any], finish_reason: Any) -> tuple[str, str, list[Any]]:
        """The same for the Responses API."""
        reasoning, content, calls = self.read(chunk, finish_reason and finish_reason["type"])
        return reasoning, content, list(map(_as_item, calls))


class Output:
    """Parses replies from their ids, in the interface that SGLang calls a `ChatEncodingOutputAdapter`."""

    def parse_chat_response(self, *, request: Any, output_ids: list[int], finish_reason: Any) -> tuple[Any, ...]:
        """The reasoning, the content, the calls and the finish reason of a whole reply."""
        reader = Reader(_asked(request))
        reasoning, content, calls = reader.read(output_ids, True)
        if reader.has_whole_calls and finish_reason["type"] == "stop":
            finish_reason = {"type": "tool_calls", "matched": None}
        return reasoning, content, list(map(_as_call, calls)) or None, finish_reason

    def stream_chat_chunks(
        self, *, content: Any, index: int, request: Any, parser_dict: Any, has_tool_calls: Any, **chunk: Any
    ) -> Any:
        """The server-sent events for one more output of a choice."""
        choice = parser_dict.get(index) or parser_dict.setdefault(index, Choice(request))
        reasoning, text, calls = choice.read(content, chunk["finish_reason_type"])
        has_tool_calls[index] = choice.reader.has_whole_calls
        return token_output_sse_chunks(
            chunk_id=content["meta_info"]["id"],
            created=chunk["created"],
            model=request.model,
            index=index,
            usage=chunk["usage"],
            logprobs=chunk["choice_logprobs"],
            reasoning=reasoning,
            content=text,
            tool_calls=list(map(_as_call, calls)),
        )

    def parse_responses_output(self, *, request: Any, output_ids: list[int], **_: Any) -> tuple[str, str, list[Any]]:
        """The reasoning, the content and the calls of a whole reply, for the Responses API."""
        reasoning, content, calls = Reader(_asked(request)).read(output_ids, True)
        return reasoning, content, list(map(_as_item, calls))

    def new_responses_stream(self, *, request: Any, **_: Any) -> Choice:
        """A reader of a reply that is streamed, for the Responses API."""
        return Choice(request)


def register() -> None:
    """Add our name to SGLang's two registries."""
    FunctionCallParser.ToolCallParserEnum[NAME] = ToolDetector
    ReasoningParser.DetectorMap[NAME] = ReasoningDetector


def _encoding_output(stock: Callable[..., Any], handler: Any) -> Any:
    return Output() if handler.tool_call_parser == NAME else stock(handler)


def _process_messages(stock: Callable[..., Any], handler: Any, request: Any, *args: Any, **options: Any) -> Any:
    """Note in the client's request what it says about its reply."""
    if handler.tool_call_parser != NAME:
        return stock(handler, request, *args, **options)
    skips_special_tokens = request.skip_special_tokens  # SGLang turns this off for the parsers that read text.
    result = stock(handler, request, *args, **options)
    tools = [tool.model_dump() for tool in handler._effective_tools(request)] or None
    choice = request.model_dump(include={"tool_choice"})["tool_choice"]
    template = template_of(handler, request, None if choice == "none" else tools)
    asked = (served.get() or request).__pydantic_private__[NAME] = Asked(
        handler.tokenizer_manager.tokenizer.chat_model(template),
        result.prompt_ids,
        tools=tools,
        tool_choice=choice,
        is_parallel=request.parallel_tool_calls is not False,
        ignores_eos=request.ignore_eos,
        stop=result.stop or None,
        stop_token_ids=request.stop_token_ids,
        include_stop=request.no_stop_trim,
        min_tokens=request.min_tokens,
        skip_special_tokens=skips_special_tokens,
    )
    result.tool_call_constraint, result.require_reasoning = None, asked.starts_in_reasoning()
    return result


def _to_sampling_params(stock: Callable[..., Any], request: Any, *args: Any, **options: Any) -> Any:
    """Have the engine stop where the reply ends, and keep to the structural tag."""
    params = stock(request, *args, **options)
    if not (asked := request.__pydantic_private__.get(NAME)):
        return params
    params["stop_token_ids"] = asked.engine_stop_ids()
    if ends := asked.engine_stop_strings():
        params["stop"] = [*asked.stop, *ends]
    name = next((name for name in _CONSTRAINTS if params.get(name)), None)
    wanted = _CONSTRAINTS[name](params[name]) if name else None
    if not params.get("structural_tag") and (tag := asked.structural_tag(wanted, envs.SGLANG_TOOL_STRICT_LEVEL.get())):
        params.pop(name, None)
        params["structural_tag"] = json.dumps(tag)
        set_request_reasoning_in_grammar(params, True)
    return params


def _start_responses(stock: Callable[..., None], handler: Any, *args: Any, **options: Any) -> None:
    """SGLang's own layout for gpt-oss works only with its own parser."""
    stock(handler, *args, **options)
    handler.use_harmony &= handler.tool_call_parser != NAME


def _asked(request: Any) -> Asked:
    asked: Asked = request.__pydantic_private__[NAME]
    return asked


def _as_call(call: ToolCallDelta) -> Any:
    return ToolCall(id=call.id, index=call.index, function=FunctionResponse(name=call.name, arguments=call.arguments))


def _as_item(call: ToolCallDelta) -> Any:
    return ToolCallItem(tool_index=call.index, name=call.name, parameters=call.arguments)


HOOKS: dict[str, Callable[..., Any]] = {
    "entrypoints.openai.serving_chat.OpenAIServingChat._encoding_output": _encoding_output,
    "entrypoints.openai.serving_chat.OpenAIServingChat._process_messages": _process_messages,
    "entrypoints.openai.serving_responses.OpenAIServingResponses.__init__": _start_responses,
    "entrypoints.openai.protocol.ChatCompletionRequest.to_sampling_params": _to_sampling_params,
    "entrypoints.openai.protocol.ResponsesRequest.to_sampling_params": _to_sampling_params,
}
