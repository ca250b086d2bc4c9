"""These are the POST routes: each takes a checked body, calls the tokenizer, and gives the fields of its reply.

They know nothing of HTTP, so the same functions run on the event loop for short requests and in a body worker for long
ones. Each checks the size of its reply before it makes it.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from streamtok.chat.options import ChatOptions
from streamtok.encode import repair
from streamtok.server import shapes, wire
from streamtok.server.jobs import Tools
from streamtok.server.limits import CHUNK_BYTES, Limits
from streamtok.tokenizer import Tokenizer


class Answer(NamedTuple):
    """The fields of a reply, and the tokens that were encoded and decoded for it."""

    fields: dict[str, Any]
    encoded: int = 0
    decoded: int = 0


async def tokenize(body: shapes.Prompt | shapes.Chat | shapes.Content, tools: Tools) -> Answer:
    """The ids of vLLM's `prompt` or `messages`, or of llama.cpp's `content`, each with that server's defaults."""
    tok, spans = tools.tok, None
    match body:
        case shapes.Prompt():
            ids = await tools.pool.encode(body.prompt, add_special_tokens=body.add_special_tokens)
        case shapes.Content():
            ids = await _content_ids(body, tools)
        case shapes.Chat():
            ids, spans = await _chat_ids(body, tools)
    tools.sizes.check_ids([ids])
    fields = {"tokens": ids, "count": len(ids), "max_model_len": shapes.max_model_len(tok), "token_strs": None}
    if spans is not None:
        fields["message_spans"] = spans
    if isinstance(body, shapes.Content):
        if body.with_pieces:
            fields["tokens"] = _spelled(ids, partial(_piece, tok), tools)
    elif body.return_token_strs:
        fields["token_strs"] = _spelled(ids, tok.convert_ids_to_tokens, tools)
    return Answer(fields, encoded=len(ids))


async def tokenize_batch(body: shapes.Prompts, tools: Tools) -> Answer:
    """The ids of each text, in order."""
    rows = await tools.pool.encode_batch(body.prompts, add_special_tokens=body.add_special_tokens)
    tools.sizes.check_ids(rows)
    counts = list(map(len, rows))
    return Answer({"tokens": rows, "counts": counts}, encoded=sum(counts))


async def detokenize(body: shapes.Detokenize, tools: Tools) -> Answer:
    """The text of some ids."""
    tools.sizes.check_text([body.tokens], copies=2)
    text = await tools.pool.decode(body.tokens, **body.decoding())
    return Answer({"prompt": text, "content": text}, decoded=len(body.tokens))


async def detokenize_batch(body: shapes.DetokenizeBatch, tools: Tools) -> Answer:
    """The text of each row of ids, in order."""
    tools.sizes.check_text(body.tokens, copies=1)
    texts = await tools.pool.batch_decode(body.tokens, **body.decoding())
    return Answer({"prompts": texts}, decoded=sum(map(len, body.tokens)))


async def apply_template(body: shapes.Conversation, tools: Tools) -> Answer:
    """A conversation as the text that the model's chat template makes of it."""
    # This route is llama.cpp's, to which an empty list means no tools. Some templates would announce them all the same.
    fields = body.given() | {"tools": body.tools or None}
    text = await tools.pool.encode_chat_request(fields, tokenize=False, on_dropped=body.on_dropped)
    tools.sizes.check(len(text))
    return Answer({"prompt": repair(text)})  # A call's arguments can spell half of a surrogate pair.


async def count_message_tokens(body: shapes.AnthropicMessages, tools: Tools) -> Answer:
    """The number of tokens in the prompt of a request to Anthropic's Messages API."""
    count = await _prompt_length(body, "messages", tools)
    return Answer({"input_tokens": count}, encoded=count)


async def count_input_tokens(body: shapes.ResponseInput, tools: Tools) -> Answer:
    """The number of tokens in the prompt of a request to OpenAI's Responses API."""
    count = await _prompt_length(body, "responses", tools)
    return Answer({"object": "response.input_tokens", "input_tokens": count}, encoded=count)


class PostRoute(NamedTuple):
    """A route's function, the shapes of its body and its reply, and any API whose errors it gives."""

    answer: Callable[[Any, Tools], Awaitable[Answer]]
    takes: Any
    gives: Any
    api: str | None = None


ROUTES = {
    "/tokenize": PostRoute(tokenize, shapes.Tokenize, shapes.Tokens),
    "/tokenize/batch": PostRoute(tokenize_batch, shapes.Prompts, shapes.TokenRows),
    "/detokenize": PostRoute(detokenize, shapes.Detokenize, shapes.Text),
    "/detokenize/batch": PostRoute(detokenize_batch, shapes.DetokenizeBatch, shapes.Texts),
    "/apply-template": PostRoute(apply_template, shapes.Conversation, shapes.Rendered),
    "/v1/messages/count_tokens": PostRoute(
        count_message_tokens, shapes.AnthropicMessages, shapes.InputTokens, "messages"
    ),
    "/v1/responses/input_tokens": PostRoute(
        count_input_tokens, shapes.ResponseInput, shapes.ResponseInputTokens, "responses"
    ),
}
_ADAPTERS: dict[str, TypeAdapter[Any]] = {path: TypeAdapter(route.takes) for path, route in ROUTES.items()}


class Reply(NamedTuple):
    """A written reply, in chunks that the event loop never has to join, and the tokens that it took."""

    chunks: list[bytes | memoryview]
    encoded: int
    decoded: int


class PostJob(NamedTuple):
    """The job of answering one POST."""

    path: str
    packed_body: bool
    packed_reply: bool

    def read(self, data: wire.Data, limits: Limits) -> Any:
        """The checked body."""
        fields = wire.load(data, packed=self.packed_body, max_values=limits.values)
        if not isinstance(fields, dict):
            raise ValueError("the body must be an object")
        return _ADAPTERS[self.path].validate_python(fields)

    async def run(self, parsed: Any, tools: Tools) -> Reply:
        """The written reply."""
        fields, encoded, decoded = await ROUTES[self.path].answer(parsed, tools)
        data = memoryview(wire.dump(fields, packed=self.packed_reply))
        tools.sizes.check(len(data))
        return Reply([data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)], encoded, decoded)


async def _prompt_length(body: shapes.ChatBody, api: Literal["messages", "responses"], tools: Tools) -> int:
    return len((await tools.pool.prepare_request(body.given(), api=api, on_dropped=body.on_dropped)).prompt_ids)


async def _chat_ids(body: shapes.Chat, tools: Tools) -> tuple[list[int], list[tuple[int, int]] | None]:
    """The ids of a conversation, and the spans of its messages if the client asks for them."""
    options: ChatOptions = {"allow_control_tokens": body.allow_control_tokens, "on_dropped": body.on_dropped}
    ids = await tools.pool.encode_chat_request(body.given(), **options)
    if not body.return_message_spans:
        return tools.tok.build_inputs_with_special_tokens(ids) if body.add_special_tokens else ids, None
    if body.add_special_tokens:
        raise ValueError("return_message_spans counts in the prompt alone, so add_special_tokens must be false")
    # The prompt is the same without a choice of tools, and no format of calls has to be learned for it.
    fields = body.given() | {"tool_choice": "none", "function_call": None}
    return ids, (await tools.pool.prepare_request(fields, **options)).message_spans


async def _content_ids(body: shapes.Content, tools: Tools) -> list[int]:
    """As in llama.cpp, each string of a list is encoded alone, and only one that comes first gets special tokens."""
    encode = partial(tools.pool.encode, split_special_tokens=not body.parse_special)
    if isinstance(body.content, str):
        return await encode(body.content, add_special_tokens=body.add_special)
    ids: list[int] = []
    for index, part in enumerate(body.content):
        if isinstance(part, str):
            ids += await encode(part, add_special_tokens=body.add_special and index == 0)
        else:
            ids.append(part)
    return ids


def _spelled(ids: list[int], spell: Callable[[int], Any], tools: Tools) -> list[Any]:
    return list(map(tools.sizes.spelled(ids, spell).__getitem__, ids))


def _piece(tok: Tokenizer, token_id: int) -> dict[str, Any]:
    data = tok.token_bytes(token_id)
    try:
        return {"id": token_id, "piece": data.decode()}
    except UnicodeDecodeError:
        return {"id": token_id, "piece": list(data)}
