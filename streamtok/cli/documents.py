"""This module encodes the documents of a command's input, in order and in bounded memory.

A whole file is encoded a span at a time. Lines and records are encoded in batches, each in one call that shares them
among threads. A record that holds a conversation goes through the chat template.
"""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from streamtok import ChatTemplateError, Tokenizer
from streamtok.cli.reading import ChatRecord, Input


class Stretch(NamedTuple):
    """Some ids of the output, and the places among them at which documents end. A document may span several."""

    ids: "array[int]"
    ends: Sequence[int]


@dataclass
class Documents:
    """Says what a document is, and how it is encoded."""

    tokenizer: Tokenizer
    field: str | None
    lines: bool
    threads: int | None
    add_special_tokens: bool
    split_special_tokens: bool

    def of(self, source: Input) -> Iterator[Stretch]:
        """Encode one input."""
        options: dict[str, Any] = {
            "add_special_tokens": self.add_special_tokens,
            "split_special_tokens": self.split_special_tokens or None,
        }
        if not self.lines and self.field is None:
            yield from (
                Stretch(array("I", ids), ()) for ids in self.tokenizer.encode_chunks(source.chunks(), **options)
            )
            yield Stretch(array("I"), [0])
            return
        for batch in source.records(self.field):
            for kind, group in groupby(batch, type):
                records: list[Any] = list(group)
                if kind is ChatRecord:
                    yield from (self._chat(record, source) for record in records)
                else:
                    ids, bounds = self.tokenizer.encode_batch_to_array(records, threads=self.threads, **options)
                    yield Stretch(ids, bounds[1:])

    def _chat(self, chat: ChatRecord, source: Input) -> Stretch:
        try:
            ids = self.tokenizer.apply_chat_template(chat.messages, tools=chat.tools)
        except (ChatTemplateError, TypeError, ValueError) as error:
            raise source.error(chat.line, str(error)) from None
        return Stretch(array("I", ids), [len(ids)])


def ending_with(token_id: int, stretch: Stretch) -> Stretch:
    """Put a token at the end of each document."""
    ids, ends, start = array("I"), [], 0
    for end in stretch.ends:
        ids += stretch.ids[start:end]
        ids.append(token_id)
        ends.append(len(ids))
        start = end
    return Stretch(ids + stretch.ids[start:], ends)
