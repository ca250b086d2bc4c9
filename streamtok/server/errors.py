"""Whatever the service refuses becomes a `RefusalError`, which a client sees in the form of vLLM and llama.cpp."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from streamtok.errors import InputTooLongError, OverloadedError, StreamtokError, WorkerError

RETRY = {"Retry-After": "1"}
_LONGEST_MESSAGE = 2000  # A template's own error may quote a whole message.


class RefusalError(Exception):
    """An HTTP status, and a message that names the cause."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message[:_LONGEST_MESSAGE]
        super().__init__(self.status, self.message)

    @property
    def fields(self) -> dict[str, Any]:
        """The body of the reply."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": self.message, "type": kind, "code": self.status}}

    @property
    def headers(self) -> dict[str, str]:
        """The headers that tell a client what to do about this status."""
        return {401: {"WWW-Authenticate": "Bearer"}, 503: RETRY}.get(self.status, {})


class LimitError(RefusalError):
    """A request is past the limits of the process that tried it. A body worker's are wider than the event loop's."""


@contextmanager
def as_refusals() -> Iterator[None]:
    """Give each error of the library its status."""
    try:
        yield
    except ValidationError as error:
        raise RefusalError(400, _describe(error)) from None
    except (OverloadedError, WorkerError) as error:
        raise RefusalError(503, str(error)) from None
    except InputTooLongError as error:
        raise RefusalError(413, str(error)) from None
    except (StreamtokError, TypeError, ValueError) as error:
        raise RefusalError(400, str(error)) from None


def _describe(error: ValidationError) -> str:
    """One line on the first fault. It names the field and never repeats its value."""
    fault = error.errors()[0]
    path = ".".join(str(step)[:80] for step in fault["loc"] if not str(step).startswith("<"))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{path}: {message}" if path else message
