"""The keywords of the calls that read replies, as types for callers. `decode.options` checks them."""

from collections.abc import Iterable
from typing import Any, Required

from streamtok.decode.options import DecodingOptions, TokenIds


class ReplyArguments(DecodingOptions, total=False):
    """The keywords of `Tokenizer.reply_stream`."""

    prompt_ids: Required[TokenIds | None]
    tools: Iterable[Any] | None
    chat_template: str | None
