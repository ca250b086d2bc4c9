"""The routes `/health`, `/info` and `/metrics` report on the service as it is now. None waits for a worker."""

from dataclasses import asdict

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from streamtok.server import shapes
from streamtok.server.errors import RETRY, as_refusals
from streamtok.server.service import service_of


async def health(request: Request) -> Response:
    """`ok` with all workers alive, `degraded` with some, and `down`, as a 503, with none."""
    with as_refusals():
        stats = await service_of(request).stats()
    if not stats.live_workers:
        return JSONResponse({"status": "down", **asdict(stats)}, 503, RETRY)
    return JSONResponse({"status": "ok" if stats.live_workers == stats.workers else "degraded", **asdict(stats)})


async def info(request: Request) -> shapes.ModelInfo:
    """Which tokenizer this is."""
    service = service_of(request)
    service.check_key(request)
    tok = service.tok
    return shapes.ModelInfo(
        model=service.model_name,
        kind=tok.kind,
        vocab_size=len(tok),
        max_model_len=shapes.max_model_len(tok),
        has_chat_template=bool(tok.chat_template),
        eos_token=tok.eos_token,
        special_token_ids=list(tok.special_token_ids),
        added_token_ids=sorted(tok.get_added_vocab().values()),
    )


async def metrics(request: Request) -> Response:
    """Counts of requests, tokens, memory and the workers, for Prometheus."""
    service = service_of(request)
    service.check_key(request)
    with as_refusals():
        stats = await service.stats()
    return Response(service.metrics.render(stats, service.budget), media_type=CONTENT_TYPE_LATEST)
