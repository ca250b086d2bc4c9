"""These are the POST routes. Each makes one call of the pool, and writes the result as its reply."""

from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response

from streamtok import Tokenizer
from streamtok.server import shapes
from streamtok.server.intake import Intake
from streamtok.server.messages import template_arguments
from streamtok.server.service import service_of
from streamtok.server.writing import map_in_turns, reply

_NO_LIMIT = 2**31 - 1  # vLLM's clients expect an integer, and one that fits their types

router = APIRouter(
    route_class=Intake,
    responses={
        "4XX": {"model": shapes.Error, "description": "The request is refused; the message says why."},
        503: {"model": shapes.Error, "description": "The pool is overloaded or down. See `Retry-After`."},
    },
)


@router.post("/tokenize", response_model=shapes.Tokens)
async def tokenize(body: Annotated[shapes.Tokenize, Body()], request: Request) -> Response:
    """The ids of vLLM's `prompt` or `messages`, or of llama.cpp's `content`, each with that server's defaults."""
    service = service_of(request)
    pool = await service.pool()
    tok = pool.tokenizer
    match body:
        case shapes.Prompt():
            ids = await pool.encode(body.prompt, add_special_tokens=body.add_special_tokens)
        case shapes.Content():
            ids = await pool.encode(
                body.content, add_special_tokens=body.add_special, split_special_tokens=not body.parse_special
            )
        case shapes.Chat():
            arguments = await template_arguments(body)
            ids = await pool.apply_chat_template(**arguments, allow_control_tokens=body.allow_control_tokens)
            if body.add_special_tokens:
                ids = tok.build_inputs_with_special_tokens(ids)
    service.metrics.encoded.inc(len(ids))
    fields = {"tokens": ids, "count": len(ids), "max_model_len": min(tok.model_max_length, _NO_LIMIT)}
    fields["token_strs"] = None
    if isinstance(body, shapes.Content):
        if body.with_pieces:
            fields["tokens"] = await map_in_turns(partial(map, cache(partial(_piece, tok))), ids)
    elif body.return_token_strs:
        fields["token_strs"] = await map_in_turns(tok.convert_ids_to_tokens, ids)
    return await reply(request, fields)


@router.post("/tokenize/batch", response_model=shapes.TokenRows)
async def tokenize_batch(body: shapes.Prompts, request: Request) -> Response:
    """The ids of each text, in order."""
    service = service_of(request)
    pool = await service.pool()
    rows = await pool.encode_batch(body.prompts, add_special_tokens=body.add_special_tokens)
    counts = list(map(len, rows))
    service.metrics.encoded.inc(sum(counts))
    return await reply(request, {"tokens": rows, "counts": counts})


@router.post("/detokenize", response_model=shapes.Text)
async def detokenize(body: shapes.Detokenize, request: Request) -> Response:
    """The text of some ids."""
    service = service_of(request)
    pool = await service.pool()
    text = await pool.decode(body.tokens, skip_special_tokens=body.skip_special_tokens, errors=body.errors)
    service.metrics.decoded.inc(len(body.tokens))
    return await reply(request, {"prompt": text, "content": text})


@router.post("/detokenize/batch", response_model=shapes.Texts)
async def detokenize_batch(body: shapes.DetokenizeBatch, request: Request) -> Response:
    """The text of each row of ids, in order."""
    service = service_of(request)
    pool = await service.pool()
    texts = await pool.batch_decode(body.tokens, skip_special_tokens=body.skip_special_tokens, errors=body.errors)
    service.metrics.decoded.inc(sum(map(len, body.tokens)))
    return await reply(request, {"prompts": texts})


@router.post("/apply-template", response_model=shapes.Rendered)
async def apply_template(body: shapes.Conversation, request: Request) -> Response:
    """A conversation as the text that the model's chat template makes of it."""
    pool = await service_of(request).pool()
    text = await pool.apply_chat_template(**await template_arguments(body), tokenize=False)
    return await reply(request, {"prompt": text})


def _piece(tok: Tokenizer, token_id: int) -> dict[str, Any]:
    data = tok.token_bytes(token_id)
    try:
        return {"id": token_id, "piece": data.decode()}
    except UnicodeDecodeError:
        return {"id": token_id, "piece": list(data)}
