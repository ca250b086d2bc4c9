"""Asks a template what it does, by having it write made-up conversations.

Each part of such a conversation is a word that no template holds, so it can be found again in the text.
"""

from collections.abc import Mapping
from typing import Any

from streamtok.chat.conversation import Conversation
from streamtok.chat.prompt._fitting import Fitter
from streamtok.chat.prompt.forms import Forms
from streamtok.chat.prompt.ledger import Ledger
from streamtok.chat.prompt.linking import link
from streamtok.chat.prompt.trust import NO_TRUST, mark_variables
from streamtok.chat.template import Rendered, Template
from streamtok.errors import ChatTemplateError, TooDear
from streamtok.slicing import leave_the_loop

_MOST_STEPS = 2**22  # Far more than a real template needs for a few short messages.


class Prober:
    """Serves any number of threads. `forms` fit a conversation to the template, as they fit a caller's."""

    forms: Forms

    def __init__(self, template: Template, special_tokens: Mapping[str, str]) -> None:
        self.template = template
        self._special_tokens: dict[str, Any] = mark_variables({"bos_token": "", "eos_token": "", **special_tokens})

    def render(self, conversation: Conversation, forms: Forms | None = None) -> tuple[Rendered, Ledger]:
        """What the template writes, or the `ChatTemplateError` with which it refuses. Lost data is no error here."""
        leave_the_loop()
        link(conversation)
        fitter = Fitter(self.forms if forms is None else forms, NO_TRUST)
        variables = fitter.variables(conversation, self._special_tokens)
        try:
            return self.template.render(variables, max_steps=_MOST_STEPS), fitter.ledger
        except TooDear:
            raise ChatTemplateError("the chat template takes too long even for a few short messages") from None

    def write(self, conversation: Conversation, forms: Forms | None = None) -> str:
        """The text that the template writes, which is empty if it refuses."""
        try:
            return self.render(conversation, forms)[0].text
        except ChatTemplateError:
            return ""
