"""The routes `/health`, `/info` and `/metrics` report on the service as it is now. None waits for a worker."""

import hashlib
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from streamtok import ChatTemplateError, Tokenizer
from streamtok.pipeline import Pipeline
from streamtok.server import shapes
from streamtok.server.errors import RETRY, as_refusals
from streamtok.server.service import service_of
from streamtok.tables.packing import pack
from streamtok.tokenizer import pipeline_of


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
    return await anyio.to_thread.run_sync(_describe, service.tok, service.model_name)


def _describe(tok: Tokenizer, name: str | None) -> shapes.ModelInfo:
    pipeline, controls = pipeline_of(tok), set(tok.special_token_ids)
    for has_tools in (False, True):
        with suppress(ChatTemplateError):
            controls |= pipeline.runner.chat_model(pipeline.chat_options({}), has_tools).guard.control_ids
    return shapes.ModelInfo(
        model=name,
        kind=tok.kind,
        vocab_size=len(tok),
        max_model_len=shapes.max_model_len(tok),
        has_chat_template=bool(tok.chat_template),
        eos_token=tok.eos_token,
        special_token_ids=list(tok.special_token_ids),
        added_token_ids=sorted(tok.get_added_vocab().values()),
        control_token_ids=sorted(controls),
        fingerprint=_fingerprint(pipeline),
    )


@lru_cache(1)
def _fingerprint(pipeline: Pipeline) -> str:
    tables = pipeline.runner.tables
    digest = hashlib.sha256(pack(pipeline.config))
    for section in ("outline", "model"):
        digest.update(tables[section])
    return digest.hexdigest()[:16]


async def metrics(request: Request) -> Response:
    """Counts of requests, tokens, memory and the workers, for Prometheus."""
    service = service_of(request)
    service.check_key(request)
    with as_refusals():
        stats = await service.stats()
    return Response(service.metrics.render(stats, service.budget), media_type=CONTENT_TYPE_LATEST)
