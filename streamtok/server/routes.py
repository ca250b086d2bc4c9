"""These are the POST routes: each takes a checked body, calls the tokenizer, and gives the fields of its reply.

They know nothing of HTTP, so the same functions run on the event loop for short requests and in a body worker for long
ones. Each checks the size of its reply before it makes it.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from pydantic import TypeAdapter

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
    tok = tools.tok
    match body:
        case shapes.Prompt():
            ids = await tools.pool.encode(body.prompt, add_special_tokens=body.add_special_tokens)
        case shapes.Content():
            ids = await _content_ids(body, tools)
        case shapes.Chat():
            ids = await tools.pool.encode_chat_request(body.given(), allow_control_tokens=body.allow_control_tokens)
            if body.add_special_tokens:
                ids = tok.build_inputs_with_special_tokens(ids)
    tools.sizes.check_ids([ids])
    fields = {"tokens": ids, "count": len(ids), "max_model_len": shapes.max_model_len(tok), "token_strs": None}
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
    text = await tools.pool.encode_chat_request(body.given() | {"tools": body.tools or None}, tokenize=False)
    tools.sizes.check(len(text))
    return Answer({"prompt": text})


class PostRoute(NamedTuple):
    """A route's function, and the shapes of its body and its reply."""

    answer: Callable[[Any, Tools], Awaitable[Answer]]
    takes: Any
    gives: Any


ROUTES = {
    "/tokenize": PostRoute(tokenize, shapes.Tokenize, shapes.Tokens),
    "/tokenize/batch": PostRoute(tokenize_batch, shapes.Prompts, shapes.TokenRows),
    "/detokenize": PostRoute(detokenize, shapes.Detokenize, shapes.Text),
    "/detokenize/batch": PostRoute(detokenize_batch, shapes.DetokenizeBatch, shapes.Texts),
    "/apply-template": PostRoute(apply_template, shapes.Conversation, shapes.Rendered),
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
