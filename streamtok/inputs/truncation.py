"""Which tokens of a text or a pair each row keeps. Only lengths matter here.

The shares of a pair and the order of the overflowing windows are those of `tokenizers`.
"""

from collections.abc import Sequence

from streamtok.inputs.options import Plan, Strategy, Truncation

MAX_PAIRED_WINDOWS = 2**20

Windows = tuple[slice, ...]
"""The tokens that one row takes of each text."""


def windows(lengths: Sequence[int], plan: Plan) -> list[Windows]:
    """The rows of one sample: the truncated one, then any that overflow."""
    room = plan.room(len(lengths))
    if plan.truncation is None or room is None or sum(lengths) <= room:
        return [tuple([slice(0, length) for length in lengths])]
    shares = _shares(lengths, room, plan.truncation.strategy)
    first, *others = [_slide(length, share, plan.truncation) for length, share in zip(lengths, shares, strict=True)]
    if not others:
        return [(window,) for window in first]
    (second,) = others
    if len(first) * len(second) > max(MAX_PAIRED_WINDOWS, len(first), len(second)):
        raise ValueError(
            f"each of {len(first):,} windows of the first text would pair with each of {len(second):,} of the second, "
            f"which is over the limit of {MAX_PAIRED_WINDOWS:,} rows; raise max_length, or use truncation='only_second'"
        )
    return [
        (first[0], second[0]),
        *((a, b) for a in first[1:] for b in second),
        *((first[0], b) for b in second[1:]),
    ]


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


def _slide(length: int, width: int, truncation: Truncation) -> list[slice]:
    starts = range(1)
    if truncation.overflow and length > width:
        if truncation.stride >= width:
            raise ValueError(
                f"stride={truncation.stride} must be below the {width} tokens that max_length leaves for the text "
                "that is cut; lower stride or raise max_length"
            )
        starts = range(0, length - truncation.stride, width - truncation.stride)
    if truncation.side == "right":
        return [slice(start, min(start + width, length)) for start in starts]
    return [slice(max(length - start - width, 0), length - start) for start in starts]
