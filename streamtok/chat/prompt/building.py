"""Takes a conversation to its prompt: fitted to the template, within its budget, and encoded under the guard."""

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from streamtok.chat.conversation import Conversation, Message
from streamtok.chat.options import PromptOptions
from streamtok.chat.prompt import budget
from streamtok.chat.prompt.drafting import Draft, draft, report
from streamtok.chat.prompt.keywords import mistyped_keywords
from streamtok.chat.prompt.linking import link
from streamtok.chat.prompt.masking import generated_extents
from streamtok.chat.prompt.places import Span, media_extents
from streamtok.encode.encoder import Mode

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel


class Prompt(Struct):
    """What became of one conversation. A span is a `(start, stop)` in `ids`."""

    text: str
    ids: "array[int]"
    left_out: range
    """The indexes of the messages that the token budget had no room for."""
    warnings: list[str]
    sources: dict[int, Span] | None = None
    """With `places`: the span of the data of each `source` that the prompt holds."""
    media: list[tuple[int, Span]] | None = None
    """With `places`: the `number` of each `Media` in the prompt's order, with the span of its placeholder."""
    generated: list[Span] | None = None
    """With `mask`: the spans that the assistant would have generated."""


def build_prompt(
    model: "ChatModel",
    conversation: Conversation,
    options: PromptOptions,
    mode: Mode,
    *,
    tokenize: bool = True,
    places: bool = False,
    mask: bool = False,
) -> Prompt:
    """The prompt of a conversation. Its ids may be empty unless it is to `tokenize`."""
    link(conversation)
    guard, salt = model.guard if options.guarded else model.no_guard, options.cache_salt or conversation.cache_salt
    ids, left_out = None, range(0)
    if options.token_budget is None:
        text = draft(model, conversation, options)
    else:

        def build(messages: list[Message]) -> tuple[Draft, "array[int]"]:
            text = draft(model, replace(conversation, messages=messages), options)
            return text, guard.encode(text.rendered, mode, salt=salt)

        (text, ids), left_out = budget.fit(conversation.messages, options.token_budget, build)
    warnings = report(conversation, text.losses, options) if text.losses else []
    if conversation.variables:
        warnings += mistyped_keywords(model.template, conversation.variables)
    if not (places or mask):
        if ids is None:
            ids = guard.encode(text.rendered, mode, salt=salt) if tokenize else array("I")
        return Prompt(text.rendered.text, ids, left_out, warnings)
    sources = text.ledger.extents(text.rendered)
    media = media_extents(text, sources)
    generated = generated_extents(model, conversation, text) if mask else []
    ids, found = guard.locate(text.rendered, mode, _flat([*sources.values(), *media.values(), *generated]), salt=salt)
    spans = iter(zip(found[::2], found[1::2], strict=True))
    prompt = Prompt(text.rendered.text, ids, left_out, warnings, {source: next(spans) for source in sources})
    prompt.media, prompt.generated = [(number, next(spans)) for number in media], list(spans)
    return prompt


def _flat(extents: Iterable[Span]) -> "array[int]":
    return array("I", [bound for extent in extents for bound in extent])
