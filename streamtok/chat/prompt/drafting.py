"""Renders a conversation so that all of it is in the text, or says which field has no place there."""

from typing import TYPE_CHECKING

from msgspec import Struct

from streamtok.chat.conversation import Conversation, Media
from streamtok.chat.options import PromptOptions
from streamtok.chat.prompt import prefill, quoting
from streamtok.chat.prompt._fitting import Fitter
from streamtok.chat.prompt.ledger import LISTS, Datum, Ledger, paths, visible
from streamtok.chat.prompt.trust import NO_TRUST
from streamtok.chat.template import Rendered, TemplateLimitError
from streamtok.errors import ChatTemplateError

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel

_MOST_WARNINGS = 16  # So that no client can flood a log.
_ADVICE = 'remove it, use another chat template, or pass on_dropped="warn" to go on without it'


class Draft(Struct):
    """The text of a prompt, and what is known of the data in it."""

    rendered: Rendered
    ledger: Ledger
    media: list[tuple[Media, str, int]]
    losses: list[Datum]


def draft(model: "ChatModel", conversation: Conversation, options: PromptOptions) -> Draft:
    """Render a linked conversation. If that fails or loses data, it is fitted more thoroughly and rendered again."""
    if conversation.continued is not None:
        conversation = prefill.left_open(conversation, model)
    first: Draft | ChatTemplateError
    try:
        first = _attempt(model, conversation, options, False)
        if not first.losses:
            return first
    except TemplateLimitError:
        raise
    except ChatTemplateError as error:
        first = error
    try:
        second = _attempt(model, conversation, options, True)
        if isinstance(first, ChatTemplateError) or set(paths(conversation, second.losses)) < set(
            paths(conversation, first.losses)
        ):
            return second
    except ChatTemplateError:
        if isinstance(first, ChatTemplateError):
            raise first from first.__cause__
    return first


def report(conversation: Conversation, losses: list[Datum], options: PromptOptions) -> list[str]:
    """Raise for data that the prompt lacks, or give the warnings if the caller chose those.

    They hold nothing of the client's, as Python keeps each text that it warned with.
    """
    fields = paths(conversation, sorted(losses, key=lambda datum: (datum[1] not in LISTS, datum[0])))
    if not options.warns:
        raise ChatTemplateError(f"{fields[0]}: the chat template has no place for this; {_ADVICE}", fields[0])
    warnings = [
        f"{field}: the chat template has no place for this, so the model will not see it"
        for field in fields[:_MOST_WARNINGS]
    ]
    if len(fields) > len(warnings):
        warnings[-1] += ", and the same goes for some later fields"
    return warnings


def may_shorten(model: "ChatModel", datum: Datum, size: int) -> bool:
    """Whether a text of which only `size` visible characters were written lost nothing that counts.

    A template may drop white space, a word of its own that it acts on, such as `/no_think`, and the assistant's
    earlier reasoning.
    """
    text: str = datum[2]
    if datum[1] == "content.answer" and size < visible(text):
        text = text[quoting.answer_start(model, text) :]
    if size >= visible(text):
        return True
    for word in sorted(model.template.literals, key=len, reverse=True):
        if len(word.strip()) > 1 and not word[0].isalnum():
            text = text.replace(word, "")
    return size >= visible(text)


def _attempt(model: "ChatModel", conversation: Conversation, options: PromptOptions, thorough: bool) -> Draft:
    trust = model.trust if options.guarded else NO_TRUST
    if options.trusted_tokens:
        trust = trust._replace(tokens=options.trusted_tokens)
    fitter = Fitter(model.forms[conversation.from_body, thorough], trust)
    hidden = quoting.hide(model, conversation) if thorough else None
    variables = fitter.variables(hidden.conversation if hidden else conversation, model.special_tokens)
    if fitter.ledger.unplaced and not variables["messages"]:  # The template would fail without naming the cause.
        report(conversation, fitter.ledger.unplaced, options)
    rendered = model.template.render(variables, max_chars=options.max_chars, max_steps=options.max_steps)
    ledger = fitter.ledger
    whole = rendered = hidden.restore(rendered, ledger) if hidden else rendered
    if conversation.continued is not None:
        rendered = prefill.cut(whole, ledger, conversation.continued)
    # A caller who names the field to go on with knows that the later fields of that message are left out.
    checked = rendered if conversation.continued == "content" else whole
    return Draft(rendered, ledger, fitter.media, ledger.losses(checked, model.may_shorten))
