"""Renders a chat for `continue_final_message`, so that the prompt ends with the last message's own text."""

from collections.abc import Callable

from streamtok.chat.request import REASONING_FIELDS, Message
from streamtok.chat.template import Rendered
from streamtok.errors import ChatTemplateError

# The tag of `transformers`, as templates can see it. Its space shows whether the template trims the text.
_WORD = "CONTINUE_FINAL_MESSAGE_TAG"
_TAG = _WORD + " "


def render_open(messages: list[Message], field: str, render: Callable[[list[Message]], Rendered]) -> Rendered:
    """The text up to the end of the last message's `field`."""
    last, said = _tagged(messages[-1], field)
    rendered = render([*messages[:-1], last])
    text = rendered.text
    end = text.rfind(_WORD)
    # Other messages may hold the tag too, and the prompt must not end at theirs.
    others = render(messages).text.count(_WORD) if _WORD in str(messages) else 0
    if text.count(_WORD) <= others or said.strip() not in text:
        raise ChatTemplateError(
            f"the chat template drops or changes the last message's {field}, so that cannot be continued"
        )
    return rendered.cut(0, end if text.startswith(_TAG, end) else len(text[:end].rstrip()))


def _tagged(message: Message, field: str) -> tuple[Message, str]:
    """The message with the tag after the field's last text, and that text."""
    value = message.get(field)
    if isinstance(value, str):
        names = [name for name in REASONING_FIELDS if message.get(name) == value] if field in REASONING_FIELDS else []
        return {**message, **dict.fromkeys([field, *names], value + _TAG)}, value
    parts = list(value) if isinstance(value, list | tuple) else []
    for index, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            parts[index] = {**part, "text": part["text"] + _TAG}
            return {**message, field: parts}, part["text"]
    raise ValueError(f"continue_final_message: the last message has no text in {field!r} to continue")
