"""This module encodes the documents of a command's input, in order and in bounded memory.

A whole file is encoded a span at a time. Lines and records are encoded in batches, each in one call that shares them
among threads. A record that holds a conversation is read as the body of a request.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from streamtok import StreamtokError, Tokenizer
from streamtok.cli.errors import CommandError, note
from streamtok.cli.reading import ChatRecord, Input

_MESSAGES = re.compile(r"^messages(?=[.:])")
_ADVICE_TO_PROGRAMS = re.compile(r"; [^;]*on_dropped=[^;]*$")  # A command has no such option.


class Stretch(NamedTuple):
    """Some ids of the output, and the places among them at which documents end. A document may span several.

    If a mask was asked for, it has a byte for each id, and the stretch is one whole document.
    """

    ids: "array[int]"
    ends: Sequence[int]
    mask: bytes | None = None


@dataclass
class Documents:
    """Says what a document is, and how it is encoded."""

    tokenizer: Tokenizer
    field: str | None
    lines: bool
    threads: int | None
    add_special_tokens: bool
    split_special_tokens: bool
    add_generation_prompt: bool
    skips_bad_lines: bool
    with_mask: bool = False

    def of(self, source: Input) -> Iterator[Stretch]:
        """Encode one input, and report how many of its lines were skipped."""
        skipped = source.skipped = [] if self.skips_bad_lines else None
        good = 0
        for stretch in self._stretches(source):
            good += len(stretch.ends)
            yield stretch
        if skipped and not good:
            raise CommandError(f"every line of {source.name} is bad")
        if skipped:
            note(f"skipped {len(skipped):,} of {len(skipped) + good:,} lines of {source.name}")

    def _stretches(self, source: Input) -> Iterator[Stretch]:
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
        for batch in source.records(self.field, only_chats=self.with_mask):
            for kind, group in groupby(batch, type):
                records: Iterable[Any] = group
                if kind is ChatRecord:
                    yield from self._chats(records, source)
                else:
                    texts = list(records)
                    ids, bounds = self.tokenizer.encode_batch_to_array(texts, threads=self.threads, **options)
                    yield Stretch(ids, bounds[1:])

    def _chats(self, chats: Iterable[ChatRecord], source: Input) -> Iterator[Stretch]:
        for body, line in chats:
            try:
                yield self._chat(body)
            except (StreamtokError, ValueError) as error:
                problem = _MESSAGES.sub(lambda _: str(self.field), str(error))
                source.reject(line, _ADVICE_TO_PROGRAMS.sub("", problem))

    def _chat(self, body: dict[str, Any]) -> Stretch:
        if body.get("add_generation_prompt") is None:
            is_answered = any(
                isinstance(last, dict) and last.get("role") == "assistant" for last in body["messages"][-1:]
            )
            is_open = not (is_answered or body.get("continue_final_message"))
            body["add_generation_prompt"] = self.add_generation_prompt and is_open
        if not self.with_mask:
            ids = self.tokenizer.encode_chat_request(body)
            return Stretch(array("I", ids), [len(ids)])
        fields = self.tokenizer.encode_chat_request(body, return_assistant_tokens_mask=True)
        return Stretch(array("I", fields["input_ids"]), [len(fields["input_ids"])], bytes(fields["assistant_masks"]))


def ending_with(token_id: int, stretch: Stretch) -> Stretch:
    """Put a token at the end of each document. The model did not write it, so a mask has 0 there."""
    ids, ends, start = array("I"), [], 0
    for end in stretch.ends:
        ids += stretch.ids[start:end]
        ids.append(token_id)
        ends.append(len(ids))
        start = end
    return Stretch(ids + stretch.ids[start:], ends, None if stretch.mask is None else stretch.mask + b"\0")
