"""Decides which tokens of a text or a pair each row keeps, from their lengths alone.

The shares of a pair and the order of the overflowing windows are those of `tokenizers`.
"""

from collections.abc import Iterator, Sequence

from streamtok.inputs.options import Plan, Strategy, Truncation

MAX_PAIRED_WINDOWS = 2**20

Windows = tuple[slice, ...]
"""The tokens that one row takes of each text."""


def windows(lengths: Sequence[int], plan: Plan) -> Iterator[Windows]:
    """Yield the rows of one sample: the truncated one, then any that overflow."""
    room, truncation = plan.room(len(lengths)), plan.truncation
    if truncation is None or room is None or sum(lengths) <= room:
        yield tuple([slice(0, length) for length in lengths])
        return
    shares = _shares(lengths, room, truncation.strategy)
    starts = [_starts(length, share, truncation) for length, share in zip(lengths, shares, strict=True)]

    def window(text: int, start: int) -> slice:
        length, stop = lengths[text], min(start + shares[text], lengths[text])
        return slice(start, stop) if truncation.side == "right" else slice(length - stop, length - start)

    if len(starts) == 1:
        yield from ((window(0, start),) for start in starts[0])
        return
    first, second = starts
    if len(first) * len(second) > max(MAX_PAIRED_WINDOWS, len(first), len(second)):
        raise ValueError(
            f"each of {len(first):,} windows of the first text would pair with each of {len(second):,} of the second, "
            f"which is over the limit of {MAX_PAIRED_WINDOWS:,} rows; raise max_length, or use truncation='only_second'"
        )
    yield window(0, 0), window(1, 0)
    yield from ((window(0, a), window(1, b)) for a in first[1:] for b in second)
    yield from ((window(0, 0), window(1, b)) for b in second[1:])


def _shares(lengths: Sequence[int], room: int, strategy: Strategy) -> list[int]:
    if room == 0:
        return [0] * len(lengths)
    if len(lengths) == 1:
        if strategy == "only_second":
            raise ValueError("the text is over max_length, and truncation='only_second' needs a pair; use True")
        return [room]
    first, second = lengths
    if strategy == "longest_first":
        shorter = min(first, second, room // 2)
        return [room - shorter, shorter] if first > second else [shorter, room - shorter]
    if (second if strategy == "only_first" else first) >= room:
        raise ValueError(
            f"truncation={strategy!r} cannot reach max_length, because the other text fills it alone; "
            "raise max_length or use 'longest_first'"
        )
    return [room - second, second] if strategy == "only_first" else [first, room - first]


def _starts(length: int, width: int, truncation: Truncation) -> range:
    """Where each window of a text starts, counted from the end that is kept."""
    if not truncation.overflow or length <= width:
        return range(1)
    if truncation.stride >= width:
        raise ValueError(
            f"stride={truncation.stride} must be below the {width} tokens that max_length leaves for the text "
            "that is cut; lower stride or raise max_length"
        )
    return range(0, length - truncation.stride, width - truncation.stride)
