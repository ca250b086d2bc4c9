"""The errors that streamtok raises. A wrong argument is a plain `TypeError` or `ValueError`."""


class StreamtokError(Exception):
    """The base of every error that is particular to streamtok."""


class LoadError(StreamtokError):
    """A tokenizer's files are missing, damaged, or describe something that cannot be tokenized exactly."""


class DecodeError(StreamtokError):
    """With `errors="strict"`: the ids are not in the vocabulary, or their bytes are not UTF-8."""


class InputTooLongError(StreamtokError):
    """The input is over a limit or a token budget."""


class ChatTemplateError(StreamtokError):
    """The chat template is missing, or it failed on these messages."""


class OverloadedError(StreamtokError):
    """With `on_overload="raise"`: the pool's queue is full."""


class WorkerError(StreamtokError):
    """The pool's workers cannot start, or this request killed each worker that took it."""
