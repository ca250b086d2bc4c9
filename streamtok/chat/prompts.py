"""Renders each conversation of a `ChatRequest` and encodes it, under the guard and within the token budget."""

from array import array
from functools import lru_cache, partial

from streamtok.chat import budget
from streamtok.chat.continuing import render_open
from streamtok.chat.guard import Guard
from streamtok.chat.request import ChatRequest, Message
from streamtok.chat.template.sandbox import Template
from streamtok.chat.trust import mark_messages, mark_variables
from streamtok.encode.encoder import DEFAULT, Encoder, Mode
from streamtok.tables import Tables

_CACHED_TEMPLATES = 32

_compile = lru_cache(_CACHED_TEMPLATES)(Template)


class Prompter:
    """Makes prompts with one set of tables, from any number of threads."""

    def __init__(self, tables: Tables, encoder: Encoder) -> None:
        self._encoder = encoder
        self._guard = lru_cache(_CACHED_TEMPLATES)(partial(Guard, tables, encoder))

    def texts(self, request: ChatRequest, mode: Mode = DEFAULT) -> list[str]:
        """The text of each conversation."""
        if request.token_budget is None:
            return [str(_render(request, messages)) for messages in request.conversations]
        return [str(self._fitted(request, mode, messages)[0]) for messages in request.conversations]

    def ids(self, request: ChatRequest, mode: Mode = DEFAULT) -> list["array[int]"]:
        """The ids of each conversation, neither truncated nor padded."""
        return [self._fitted(request, mode, messages)[1] for messages in request.conversations]

    def _fitted(self, request: ChatRequest, mode: Mode, messages: list[Message]) -> budget.Prompt:
        build = partial(self._build, request, mode)
        return build(messages) if request.token_budget is None else budget.fit(messages, request.token_budget, build)

    def _build(self, request: ChatRequest, mode: Mode, messages: list[Message]) -> budget.Prompt:
        text = _render(request, messages)
        if not request.guarded:
            return text, self._encoder.encode(str(text), mode)
        guard = self._guard(_compile(request.template).text, frozenset(request.special_tokens))
        return text, guard.encode(text, mode)


def _render(request: ChatRequest, messages: list[Message]) -> str:
    template, variables = _compile(request.template), mark_variables(request)

    def render(messages: list[Message]) -> str:
        return template.render({**variables, "messages": messages})

    messages = mark_messages(messages)
    return render(messages) if request.continued is None else render_open(messages, request.continued, render)
