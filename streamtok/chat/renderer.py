"""Joins one chat template to one vocabulary: it renders messages with their marks of trust, and encodes the result."""

from array import array
from collections.abc import Mapping
from typing import Any

from streamtok.chat.continuing import render_open
from streamtok.chat.guard import Guard
from streamtok.chat.request import ChatRequest, Message
from streamtok.chat.template.sandbox import compile_template
from streamtok.chat.trust import MARKERS, mark_messages, mark_variables
from streamtok.encode.encoder import Encoder, Mode
from streamtok.tables import Tables


class Renderer:
    """Serves every request with this template and these tokens, from any number of threads."""

    def __init__(
        self,
        tables: Tables,
        encoder: Encoder,
        source: str,
        special_tokens: tuple[tuple[str, str], ...],
        additional_special_tokens: tuple[str, ...],
        chat_control_tokens: tuple[str, ...] | None,
    ) -> None:
        self._tables, self._encoder, self._special_tokens = tables, encoder, dict(special_tokens)
        self.template = compile_template(source)
        named = {*self._special_tokens.values(), *additional_special_tokens, *(chat_control_tokens or ())}
        self.guard = Guard(tables, encoder, self.template.text if chat_control_tokens is None else "", named)

    def render(self, request: ChatRequest, messages: list[Message]) -> str:
        """The text of these messages under the request's options, with its marks."""
        variables: Mapping[str, Any] = mark_variables(request)

        def render(messages: list[Message]) -> str:
            return self.template.render({**variables, "messages": messages})

        if request.guarded:
            messages = mark_messages(messages, self.guard.find, self._is_marker, request.trusted_tokens)
        return render(messages) if request.continued is None else render_open(messages, request.continued, render)

    def encode(self, request: ChatRequest, text: str, mode: Mode, *, continues: bool = False) -> "array[int]":
        """The ids of a rendered text."""
        if request.guarded:
            return self.guard.encode(text, mode, continues=continues)
        return self._encoder.encode(str(text), mode, continues=continues)

    def _is_marker(self, token: str) -> bool:
        return token in MARKERS
