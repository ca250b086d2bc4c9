"""Runs a `ChatRequest`: renders each conversation and encodes it, under the guard and within the token budget."""

from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from streamtok.chat import budget, mistakes
from streamtok.chat.adapting import adapt
from streamtok.chat.renderer import Renderer
from streamtok.chat.replier import Replier
from streamtok.chat.request import ChatRequest, Message
from streamtok.chat.template.sandbox import CACHED_TEMPLATES
from streamtok.encode.encoder import Encoder, Mode
from streamtok.tables import Tables


class Prompt(NamedTuple):
    """What became of one conversation."""

    text: str
    ids: "array[int]"
    left_out: range
    """The indexes of the messages that the token budget had no room for."""
    warnings: list[str]


class Prompter:
    """Makes prompts with one set of tables, from any number of threads."""

    def __init__(self, tables: Tables, encoder: Encoder, replier: Replier) -> None:
        self._renderer = lru_cache(CACHED_TEMPLATES)(partial(Renderer, tables, encoder, replier))

    def renderer(self, request: ChatRequest) -> Renderer:
        """The renderer for a request's template and tokens."""
        return self._renderer(request.template, request.tokens)

    def prompts(self, request: ChatRequest, mode: Mode, tokenize: bool) -> Iterator[Prompt]:
        """The prompt of each conversation. Its ids are empty unless it is to `tokenize` or to keep a budget."""
        renderer = self.renderer(request)

        def build(messages: list[Message]) -> budget.Built:
            text = renderer.render(request, messages)
            needs_ids = tokenize or request.token_budget is not None
            return text, renderer.encode(request, text, mode) if needs_ids else array("I")

        origins: Sequence[list[int]] = ()
        warnings = [] if request.from_client else mistakes.mistyped_keywords(renderer.template, request.variables)
        for messages in request.conversations:
            if request.from_client:
                messages, origins = adapt(renderer.template, messages)
            limit = request.token_budget
            (text, ids), left_out = (build(messages), range(0)) if limit is None else budget.fit(messages, limit, build)
            if request.from_client:
                kept = budget.without(messages, left_out), budget.without(origins, left_out)
                missing = mistakes.missing_messages(text, kept[0], partial(renderer.render, request))
                warnings = mistakes.dropped_messages([origin for index in missing for origin in kept[1][index]])
            if request.is_own_template:  # A pool makes its first prompt in a thread, and later ones on the event loop.
                _ = renderer.reply_format
            yield Prompt(text.text, ids, left_out, warnings)
            warnings = []
