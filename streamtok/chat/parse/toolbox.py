"""The tools of one request, and which calls of them it allows."""

import hashlib
import operator
import secrets
import string
from collections.abc import Sequence

from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.parse.schemas import UNKNOWN, Schema, read_schema

_ID_CHARACTERS = ((string.ascii_letters + string.digits) * 5)[:256].encode()  # one for each value of a byte
_ID_LENGTH = 9  # Mistral's templates take no other.


class Toolbox:
    """A stream and its forks share one. Without a `choice` it allows every call, even of no tool."""

    def __init__(self, tools: Sequence[Tool] | None, choice: ToolChoice | None, seed: int | None = None) -> None:
        self._parameters = {tool.name: tool.parameters for tool in tools or ()}
        self._schemas: dict[str, Schema] = {}
        self._choice, self._seed = choice, None if seed is None else operator.index(seed)

    def may_have(self, name: str | None) -> bool:
        """Whether there is a tool of this name; or any tool, while the name is not known."""
        return self._choice is None or (bool(self._parameters) if name is None else name in self._parameters)

    def allows(self, name: str, earlier_calls: int) -> bool:
        """Whether the reply may make this call. An unknown name is left for the caller to answer with an error."""
        if (choice := self._choice) is None:
            return True
        if not self._parameters or choice.mode == "none" or (earlier_calls and not choice.parallel):
            return False
        return choice.names is None or name in choice.names

    def meant(self, name: str) -> str:
        """The tool's own name, where a model has put a namespace before it, as in `functions.f` or `f.f`."""
        scope, _, own = name.partition(".")
        scopes = own.partition(".")[0], "functions"
        is_scoped = name not in self._parameters and own in self._parameters and scope in scopes
        return own if is_scoped else name

    def schema(self, name: str) -> Schema:
        """The schema of a function's arguments."""
        if (parameters := self._parameters.get(name)) is None:
            return UNKNOWN
        if name not in self._schemas:
            self._schemas[name] = read_schema(parameters)
        return self._schemas[name]

    def new_id(self, number: int) -> str:
        """An id for the reply's call of this number. It is random, unless there is a seed."""
        if self._seed is None:
            drawn = secrets.token_bytes(_ID_LENGTH)
        else:
            drawn = hashlib.blake2b(f"{self._seed:x} {number}".encode(), digest_size=_ID_LENGTH).digest()
        return drawn.translate(_ID_CHARACTERS).decode()
