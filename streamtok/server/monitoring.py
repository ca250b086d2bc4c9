"""The routes `/health` and `/metrics` report the pool as it is at that moment. Neither waits for a worker."""

from dataclasses import asdict

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from streamtok.server.intake import RETRY, as_http_errors
from streamtok.server.service import service_of


async def health(request: Request) -> Response:
    """`ok` with all workers alive, `degraded` with some, and `down`, as a 503, with none."""
    with as_http_errors():
        stats = (await service_of(request).pool()).stats()
    if not stats.live_workers:
        return JSONResponse({"status": "down", **asdict(stats)}, 503, RETRY)
    return JSONResponse({"status": "ok" if stats.live_workers == stats.workers else "degraded", **asdict(stats)})


async def metrics(request: Request) -> Response:
    """Counts of requests, tokens and the pool, for Prometheus."""
    service = service_of(request)
    service.check_key(request)
    with as_http_errors():
        stats = (await service.pool()).stats()
    return Response(service.metrics.render(stats), media_type=CONTENT_TYPE_LATEST)
