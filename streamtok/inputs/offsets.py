"""Narrows offsets to leave out the spaces that byte-level tokens carry, as RoBERTa's post-processor does."""

from array import array
from collections.abc import Sequence

# The spelled space, and Unicode's White_Space, which added tokens take in when they strip.
_SPACES = "Ġ\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def trim(spans: "array[int]", tokens: Sequence[str], add_prefix_space: bool, *, opening: bool = False) -> "array[int]":
    """Narrow each token's start and stop.

    With `add_prefix_space`, one space is taken for the added one, and stays, at the start of the text and in the token
    that opens a window. `opening` treats every token as such a one.
    """
    trimmed = array("I")
    for start, stop, token in zip(spans[::2], spans[1::2], tokens, strict=True):
        leading = len(token) - len(token.lstrip(_SPACES))
        trailing = len(token) - len(token.rstrip(_SPACES))
        if leading and not (add_prefix_space and leading == 1 and (start == 0 or opening)):
            start = min(start + leading, stop)
        if 0 < trailing <= stop:
            stop = max(stop - trailing, start)
        trimmed.append(start)
        trimmed.append(stop)
    return trimmed
