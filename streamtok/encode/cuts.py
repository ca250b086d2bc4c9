"""Safe cuts: positions where encoding the two sides apart gives the ids of the whole.

They serve early exit, encoding in chunks, and sharing a document among workers. Text that has none, such as a million
letters with no space or sign, stays in one span.
"""

from collections.abc import Iterator

from streamtok.encode.encoder import DEFAULT, Encoder, Mode


def spans(encoder: Encoder, text: str, size: int, mode: Mode = DEFAULT) -> Iterator[tuple[int, int]]:
    """The text as `(start, stop)` of about `size` characters. Encode each with `continues=start > 0`."""
    start = 0
    while (cut := encoder.find_cut(text, start + max(size, 1), len(text), mode)) is not None:
        yield start, cut
        start = cut
    yield start, len(text)
