"""Ends a prompt inside its last message, for `continue_final_message`.

The text to go on with gets a tag behind it, and the prompt is cut where the template writes that tag. The tag is found
by its origin, so a message that spells it changes nothing.
"""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamtok.chat.conversation import Conversation, Message, Unfinished
from streamtok.chat.json_values import wrong
from streamtok.chat.prompt._fitting import PREFILL_TAG
from streamtok.chat.prompt.ledger import Ledger
from streamtok.chat.reading import REASONING_FIELDS
from streamtok.chat.template import Rendered
from streamtok.errors import ChatTemplateError

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel


def left_open(conversation: Conversation, model: "ChatModel") -> Conversation:
    """The conversation with an `Unfinished` text at its end. A message that has only reasoning goes on with that."""
    last, field = conversation.messages[-1], conversation.continued or "content"
    if field == "content" and not last.content and last.reasoning:
        field = "reasoning"
    if field in REASONING_FIELDS and last.reasoning is not None:
        last = _open_reasoning(last, last.reasoning, model)
    elif field == "content" and isinstance(last.content, str):
        last = replace(last, content=Unfinished(last.content))
    elif field == "content" and (texts := [at for at, part in enumerate(last.content) if type(part) is str]):
        parts = list(last.content)
        parts[texts[-1]] = Unfinished(parts[texts[-1]])
        last = replace(last, content=parts)
    elif last.others and type(last.others.get(field)) is str:
        last = replace(last, others={**last.others, field: Unfinished(last.others[field])})
    else:
        raise wrong("continue_final_message", f"the last message has no text in {field!r} to continue")
    return replace(conversation, messages=[*conversation.messages[:-1], last], continued=field)


def cut(rendered: Rendered, ledger: Ledger, field: str) -> Rendered:
    """The text up to the tag. If the template trimmed the tag's own space, it would have trimmed the text's too."""
    start, stop = rendered.extents(ledger.tag + 1)[-2:] if ledger.tag else (0, 0)
    start = rendered.text.rfind(PREFILL_TAG.strip(), start, stop)
    if start < 0:
        raise ChatTemplateError(
            f"the chat template drops or changes the last message's {field}, so that cannot be continued",
            "continue_final_message",
        )
    return rendered.cut(
        0, start if rendered.text.startswith(PREFILL_TAG, start, stop) else len(rendered.text[:start].rstrip())
    )


def _open_reasoning(message: Message, reasoning: str, model: "ChatModel") -> Message:
    """Under a template that reads no field for it, reasoning is the start of the content, as the model writes it."""
    if model.prober.forms["reasoning", False] is None and (form := model.reply_format).reasoning_openers:
        opener = form.symbols.spell(form.reasoning_openers[0]) + form.reasoning_padding.before
        return replace(message, reasoning=None, content=Unfinished(opener + reasoning))
    return replace(message, reasoning=Unfinished(reasoning))
