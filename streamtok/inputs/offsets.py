"""Trims offsets as RoBERTa's post-processor does: they leave out the spaces that byte-level tokens carry."""

from collections.abc import Sequence

# The spelled space, and Unicode's White_Space, which added tokens take in when they strip.
_SPACES = "Ġ\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def trim(offsets: Sequence[tuple[int, int]], tokens: Sequence[str], add_prefix_space: bool) -> list[tuple[int, int]]:
    """Narrow the offsets of one window. With `add_prefix_space`, one space at its start is taken for the added one."""
    trimmed: list[tuple[int, int]] = []
    for (start, stop), token in zip(offsets, tokens, strict=True):
        leading = len(token) - len(token.lstrip(_SPACES))
        trailing = len(token) - len(token.rstrip(_SPACES))
        if leading and not (add_prefix_space and leading == 1 and (start == 0 or not trimmed)):
            start = min(start + leading, stop)
        if 0 < trailing <= stop:
            stop = max(stop - trailing, start)
        trimmed.append((start, stop))
    return trimmed
