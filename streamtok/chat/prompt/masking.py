"""Finds the parts of a prompt that the assistant would have generated, for training on them alone.

A reply starts where the generation prompt after the message before it ends, and it ends with its end of turn. Both lie
in the template's own text between the data of two messages, so nothing that a message holds can move them.
"""

from typing import TYPE_CHECKING

from streamtok.chat.conversation import Conversation
from streamtok.chat.prompt.places import Span
from streamtok.chat.template import Rendered

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel


def generated_extents(
    model: "ChatModel", conversation: Conversation, rendered: Rendered, sources: dict[int, Span]
) -> list[Span]:
    """The characters of each reply. `sources` are those of each message's data."""
    return []
