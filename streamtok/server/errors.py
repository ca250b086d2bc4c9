"""Whatever the service refuses becomes a `RefusalError`, which a client sees in the form of its route's API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from streamtok.encode import repair
from streamtok.errors import InputTooLongError, OverloadedError, RequestError, StreamtokError, WorkerError

RETRY = {"Retry-After": "1"}
_LONGEST_MESSAGE = 2000  # A template's own error may quote a whole message.
_ANTHROPIC_KINDS = {401: "authentication_error", 413: "request_too_large", 503: "overloaded_error"}


class RefusalError(Exception):
    """An HTTP status, a message that names the cause, and the path of the field at fault if one is."""

    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        self.status, self.message = status, repair(message[:_LONGEST_MESSAGE])
        self.param = param and repair(param[:_LONGEST_MESSAGE])
        super().__init__(self.status, self.message, self.param)

    def fields(self, api: str | None = None) -> dict[str, Any]:
        """The body of the reply, as the API `"messages"` or `"responses"` writes it, or else as vLLM does."""
        if api == "messages":
            kind = _ANTHROPIC_KINDS.get(self.status, "invalid_request_error")
            return {"type": "error", "error": {"type": kind, "message": self.message}}
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        code = None if api else self.status
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": code}}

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
        raise _refusal_of(error) from None
    except (OverloadedError, WorkerError) as error:
        raise RefusalError(503, str(error)) from None
    except InputTooLongError as error:
        raise RefusalError(413, str(error)) from None
    except (StreamtokError, TypeError, ValueError) as error:
        status = error.status if isinstance(error, RequestError) else 400
        raise RefusalError(status, str(error), getattr(error, "param", None)) from None


def _refusal_of(error: ValidationError) -> RefusalError:
    """One line on the first fault. It names the field and never repeats its value."""
    fault = error.errors()[0]
    path = ".".join(str(step)[:80] for step in fault["loc"] if not str(step).startswith("<"))
    message = fault["msg"].removeprefix("Value error, ")
    return RefusalError(400, f"{path}: {message}" if path else message, path or None)
