"""The slow, obvious stream: decode everything again after each token, and search the result."""

import codecs
from typing import NamedTuple

import tokenizers

from streamtok import Tokenizer


class Outcome(NamedTuple):
    released: list[str]  # all the text so far, after each id that was consumed
    text: str
    finish_reason: str
    matched_stop: str | int | None


def converted(reference: tokenizers.Tokenizer, folder) -> Tokenizer:
    reference.save(str(folder / "tokenizer.json"))
    return Tokenizer.from_file(folder / "tokenizer.json")


def certain_text(tok, ids, **options) -> str:
    """The characters that these ids complete, whatever follows."""
    data = tok.decode_bytes(ids, **options)
    for size in (3, 2, 1):
        if len(data) >= size and _can_be_completed(data[-size:]):
            data = data[:-size]
            break
    return data.decode(errors=options.get("errors", "replace"))


def _can_be_completed(start: bytes) -> bool:
    for filler in (b"\x80", b"\xa0"):
        for count in (1, 2, 3):
            whole = start + filler * count
            if len(codecs.decode(whole, errors="ignore").encode()) == len(whole) == len(whole.decode()[0].encode()):
                return True
    return False


def run(tok, ids, *, prompt_ids, stop, stop_token_ids, include_stop, min_tokens, max_tokens, errors) -> Outcome:
    """For streams that skip no special tokens."""
    start = len(certain_text(tok, prompt_ids, errors=errors))
    released, searched = [], 0

    def first_stop(text, count):
        for end in range(searched + 1, len(text) + 1) if count > min_tokens else ():
            if found := max((string for string in stop if text[:end].endswith(string)), key=len, default=None):
                return text[: end if include_stop else end - len(found)], found

    def ended(count, consumed, reason, matched=None):
        text = tok.decode(prompt_ids + ids[:count], errors=errors)[start:]
        if not (include_stop and matched is not None) and (cut := first_stop(text, consumed)):
            (text, matched), reason = cut, "stop"
        return Outcome(released + [text] * (consumed - len(released)), text, reason, matched)

    for count, token_id in enumerate(ids, 1):
        if token_id in stop_token_ids and count > min_tokens:
            return ended(count if include_stop else count - 1, count, "stop", token_id)
        text = certain_text(tok, prompt_ids + ids[:count], errors=errors)[start:]
        if cut := first_stop(text, count):
            return Outcome([*released, cut[0]], cut[0], "stop", cut[1])
        searched = len(text)
        if count == max_tokens:
            return ended(count, count, "length")
        partial = [size for string in stop for size in range(len(string)) if text.endswith(string[:size])]
        released.append(text if include_stop else text[: len(text) - max(partial, default=0)])
    return ended(len(ids), len(ids), "end")
