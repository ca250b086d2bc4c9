"""Widens a format in which each part is a message with a header, as in OpenAI's Harmony.

Such a template writes one header for each kind of part, but its model orders and fills them freely. `parse.headers`
reads them from the parts that are found here.
"""

import re
from dataclasses import replace

from streamtok.chat.reply_format import Header, ReplyFormat
from streamtok.chat.symbols import ANYTHING, NAME, TAG, WORDS

_HEADER = re.compile(rf"({TAG.pattern})(\w+)({TAG.pattern})")
_MOST_TOKENS = 32


def with_free_headers(form: ReplyFormat) -> ReplyFormat:
    """The format with the other headers, if reasoning opens with a word between two tags and a call is addressed."""
    opener = _HEADER.fullmatch("".join(form.reasoning_openers[:1]))
    if opener is None or form.calls is None:
        return form
    first, word, last = opener.groups()
    addressed = (re.match(rf"(\w+=)(\S*){NAME}", own) for own in form.calls.openers if own.endswith(last))
    if (address := next(filter(None, addressed), None)) is None:
        return form
    recipients = dict.fromkeys((address[0], address[1] + NAME))  # A built-in tool has no prefix.
    openers = tuple(start + recipient + ANYTHING + last for recipient in recipients for start in ("", first + WORDS))
    answers = [joint.removeprefix(first) for joint in form.joints if joint.startswith(first)]
    # A token that the template never writes may yet stand in a header, and must not be skipped there.
    named = [token for token in form.symbols.vocabulary if not any(map(str.isdigit, token))]
    others = tuple(map(form.symbols.fold, named[:_MOST_TOKENS]))
    answer = next(filter(str.isalpha, answers), "final")
    of_calls = re.search(rf"{re.escape(first)}(\w+)", address.string)
    header = Header(first, last, word, answer, of_calls[1] if of_calls else answer, address[1], address[2], others)
    return replace(
        form,
        header=form.header or header,
        calls=replace(form.calls, openers=openers, followers=()),
        reasoning_openers=(first + word + ANYTHING + last,),
        joints=(*(joint for joint in form.joints if not joint.startswith(first)), first + WORDS + last),
        after_content=(*form.after_content, *form.reasoning_closers),
    )
