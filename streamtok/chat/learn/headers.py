"""Widens a format in which each part is a message with a header, as in OpenAI's Harmony.

Such a template writes one header for each kind of part, but its model orders and fills them freely:

    to=functions.NAME<|channel|>commentary json<|message|>                  as the template writes a call
    <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>    as the model mostly does
    <|channel|>commentary<|message|>                                        content before a call
"""

import re
from dataclasses import replace

from streamtok.chat.reply_format import ReplyFormat
from streamtok.chat.symbols import ANYTHING, NAME, TAG, WORDS

_HEADER = re.compile(rf"({TAG.pattern})(\w+)({TAG.pattern})")


def with_free_headers(form: ReplyFormat) -> ReplyFormat:
    """The format with the other headers, if reasoning opens with a word between two tags and a call is addressed."""
    header = _HEADER.fullmatch("".join(form.reasoning_openers[:1]))
    if header is None or form.calls is None:
        return form
    first, word, last = header.groups()
    addressed = (re.match(rf"(\w+=)\S*{NAME}", opener) for opener in form.calls.openers if opener.endswith(last))
    if (address := next(filter(None, addressed), None)) is None:
        return form
    recipients = dict.fromkeys((address[0], address[1] + NAME))  # A built-in tool has no prefix.
    openers = tuple(start + recipient + ANYTHING + last for recipient in recipients for start in ("", first + WORDS))
    return replace(
        form,
        calls=replace(form.calls, openers=openers, followers=()),
        reasoning_openers=(first + word + ANYTHING + last,),
        joints=(*(joint for joint in form.joints if not joint.startswith(first)), first + WORDS + last),
        after_content=(*form.after_content, *form.reasoning_closers),
    )
