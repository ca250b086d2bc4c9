"""A client's error that FastAPI and Starlette know how to answer. It is imported only where Starlette is in use."""

from starlette.exceptions import HTTPException

from streamtok.errors import RequestError


class HttpRequestError(HTTPException, RequestError):
    """A `RequestError` that is answered with its status and its message even if nothing catches it."""

    def __init__(self, error: RequestError) -> None:
        HTTPException.__init__(self, error.status, str(error))
        self.param, self.status, self.body = error.param, error.status, error.body

    def __str__(self) -> str:
        return self.detail
