"""The OpenAPI schema is made here. FastAPI does not run the POST routes, so it is shown stand-ins with their shapes."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI
from fastapi.openapi.utils import get_openapi

from streamtok.server import shapes
from streamtok.server.routes import ROUTES

OPEN_PATHS = ("/health", "/v1/health")


def _refusals(api: str | None) -> dict[int | str, dict[str, Any]]:
    model = shapes.AnthropicError if api == "messages" else shapes.Error
    return {
        "4XX": {"model": model, "description": "The request is refused; the message says why."},
        503: {"model": model, "description": "The service is overloaded or down. See `Retry-After`."},
    }


def openapi(app: FastAPI, *, needs_key: bool) -> dict[str, Any]:
    """The schema of all the app's HTTP routes."""
    stand_ins = APIRouter()
    for path, (answer, takes, gives, api) in ROUTES.items():

        def endpoint(body: Any) -> None: ...

        endpoint.__annotations__["body"] = Annotated[takes, Body()]
        stand_ins.post(
            path, name=answer.__name__, description=answer.__doc__, response_model=gives, responses=_refusals(api)
        )(endpoint)
    routes = [*stand_ins.routes, *app.routes]
    schema = get_openapi(title=app.title, version=app.version, description=app.description, routes=routes)
    if needs_key:
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
        for path in OPEN_PATHS:
            schema["paths"][path]["get"]["security"] = []
    return schema
