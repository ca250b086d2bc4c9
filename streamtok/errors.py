"""The errors that streamtok raises. A wrong argument is a plain `TypeError` or `ValueError`."""

from typing import Any


class StreamtokError(Exception):
    """The base of every error that is particular to streamtok."""


class LoadError(StreamtokError):
    """A tokenizer's files are missing, damaged, or describe something that cannot be tokenized exactly."""


class DecodeError(StreamtokError):
    """With `errors="strict"`: the ids are not in the vocabulary, or their bytes are not UTF-8."""


class InputTooLongError(StreamtokError):
    """The input is over a limit or a token budget."""


class ChatTemplateError(StreamtokError):
    """The chat template is missing, it failed on these messages, or it has no place for the field at `param`."""

    def __init__(self, message: str = "", param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class TemplateLimitError(ChatTemplateError):
    """The chat template ran into a limit of the sandbox, such as that on time, rather than refusing the messages."""


class RequestError(StreamtokError, ValueError):
    """A client's request is wrong. Answer it with the HTTP `status` and the JSON `body`.

    `param` is the path of the field at fault, such as `messages.2.content`, or None if no one field is.
    """

    def __init__(self, message: str, param: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.param, self.status = param, status
        self.body: dict[str, Any] = {}


class OverloadedError(StreamtokError):
    """With `on_overload="raise"`: the pool's queue is full."""


class WorkerError(StreamtokError):
    """The pool's workers cannot start, or this request killed each worker that took it."""


class TooDear(Exception):
    """A rendering needs more than the `max_steps` of a trial. The pool then moves it, so no caller sees this."""
