"""Joins one chat template to one vocabulary: it renders messages with their marks of trust, and encodes the result."""

from array import array
from functools import cached_property

from streamtok.chat.continuing import render_open
from streamtok.chat.prompt.guard import Guard
from streamtok.chat.replier import Replier
from streamtok.chat.reply_format import ReplyFormat
from streamtok.chat.request import ChatRequest, ChatTokens, Message
from streamtok.chat.template import Rendered, compile_template
from streamtok.chat.trust import mark_messages, mark_variables
from streamtok.encode.encoder import Encoder, Mode
from streamtok.spec import Config
from streamtok.tables import Tables


class Renderer:
    """Serves every request with this template and these tokens, from any number of threads."""

    def __init__(self, tables: Tables, encoder: Encoder, replier: Replier, source: str, tokens: ChatTokens) -> None:
        self._encoder, self._replier = encoder, replier
        self.config = Config(dict(tokens.special_tokens), chat_templates={"default": source})
        self.template, listed = compile_template(source), tokens.chat_control_tokens
        named = {*self.config.special_tokens.values(), *tokens.additional_special_tokens, *(listed or ())}
        self.guard = Guard(tables, encoder, self.template.text if listed is None else "", named)

    @cached_property
    def reply_format(self) -> ReplyFormat:
        """How the model writes a reply. Learning that takes many renderings, so it waits until it is asked for."""
        return self._replier.format(self.config, None)

    def render(self, request: ChatRequest, messages: list[Message]) -> Rendered:
        """The text of these messages under the request's options, with its marks."""
        variables = mark_variables(request)

        def render(messages: list[Message]) -> Rendered:
            if request.guarded:
                messages = mark_messages(messages, self.guard.find, self._is_marker, request.trusted_tokens)
            return self.template.render({**variables, "messages": messages})

        return render(messages) if request.continued is None else render_open(messages, request.continued, render)

    def encode(self, request: ChatRequest, text: Rendered, mode: Mode, *, continues: bool = False) -> "array[int]":
        """The ids of a rendered text."""
        if request.guarded:
            return self.guard.encode(text, mode, continues=continues)
        return self._encoder.encode(text.text, mode, continues=continues)

    def _is_marker(self, token: str) -> bool:
        return token in self._markers

    @cached_property
    def _markers(self) -> frozenset[str]:
        return self.reply_format.own_tokens
