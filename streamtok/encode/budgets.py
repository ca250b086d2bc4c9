"""Counting, truncating and chunked encoding, whose cost follows a budget of tokens and not the length of the text.

Each encodes one span at a time, so its bound holds up to the longest run without a safe cut. None adds framing.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from streamtok.encode.encoder import DEFAULT, Encoder, Mode
from streamtok.encode.traced import Trace

# In characters: long enough to hide the cost of finding a cut, and short enough to stay in the CPU's cache.
_SHORTEST_SPAN = 2**10
_LONGEST_SPAN = 2**16
_FIRST_LOOK_BACK = 32


def spans(encoder: Encoder, text: str, size: int, mode: Mode = DEFAULT) -> Iterator[tuple[int, int]]:
    """The text as `(start, stop)` of about `size` characters. Encode each with `continues=start > 0`."""
    start = 0
    while (cut := encoder.find_cut(text, start + max(size, 1), len(text), mode)) is not None:
        yield start, cut
        start = cut
    yield start, len(text)


def count_tokens(encoder: Encoder, text: str, mode: Mode, limit: int | None = None) -> int:
    """The number of tokens, or `limit + 1` as soon as it is known to be over `limit`."""
    count = 0
    for _, _, ids in _encoded_spans(encoder, text, mode, limit, from_end=False):
        count += len(ids)
        if limit is not None and count > limit:
            return limit + 1
    return count


def encode_part(encoder: Encoder, text: str, count: int, mode: Mode, *, from_end: bool = False) -> "array[int]":
    """The first or last `count` ids of the whole text, or all of them if there are no more."""
    if len(text) <= _SHORTEST_SPAN:
        ids = encoder.encode(text, mode)
    else:
        parts = [ids for _, _, ids in _covering(encoder, text, count, mode, from_end)]
        ids = array("I", b"".join(reversed(parts) if from_end else parts))
    return ids[_end(len(ids), count, from_end)]


def trace_part(encoder: Encoder, text: str, count: int, mode: Mode, *, from_end: bool = False) -> Trace:
    """The trace of the first or last `count` tokens of the whole text."""
    covering = _covering(encoder, text, count, mode, from_end)
    start, stop = (covering[-1][0], len(text)) if from_end else (0, covering[-1][1])
    trace = encoder.trace(text[start:stop], mode, continues=start > 0)
    return trace.part(_end(len(trace.ids), count, from_end), start)


def index_by_token_count(encoder: Encoder, text: str, max_tokens: int, mode: Mode, from_end: bool) -> tuple[int, int]:
    """The furthest token boundary whose slice, encoded alone, fits `max_tokens`; and that slice's count."""
    covering = _covering(encoder, text, max_tokens + 1, mode, from_end)
    taken = sum(len(ids) for _, _, ids in covering)
    if taken <= max_tokens:
        return (0 if from_end else len(text)), taken
    for start, stop, ids in reversed(covering):
        taken -= len(ids)
        part = text[start:stop]
        offsets = encoder.trace(part, mode, continues=start > 0).offsets
        room = min(max_tokens - taken, len(ids))
        for boundary in _starts(offsets, room) if from_end else _ends(part, offsets, room):
            index = start + boundary
            count = count_tokens(encoder, text[index:] if from_end else text[:index], mode, max_tokens)
            if count <= max_tokens:
                return index, count
    return (len(text) if from_end else 0), 0


def encode_chunks(encoder: Encoder, chunks: Iterable[str], mode: Mode) -> Iterator["array[int]"]:
    """The ids of the chunks joined, a part at a time."""
    pending: list[str] = []
    size, enough, continues = 0, _SHORTEST_SPAN, False
    for chunk in chunks:
        for start in range(0, len(chunk), _LONGEST_SPAN):
            pending.append(chunk[start : start + _LONGEST_SPAN])
            size += len(pending[-1])
            if size < enough:
                continue
            text = "".join(pending)
            # A cut is certain only if all that decides it is in view, whatever came before and whatever follows.
            if cut := _late_cut(encoder, text, encoder.context + 1, size - encoder.context - 1, mode):
                yield encoder.encode(text[:cut], mode, continues=continues)
                text, continues = text[cut:], True
            # Waiting for twice as much keeps the search linear in a run that has no cut.
            pending, size, enough = [text], len(text), max(_SHORTEST_SPAN, 2 * len(text))
    yield encoder.encode("".join(pending), mode, continues=continues)


def _end(length: int, count: int, from_end: bool) -> slice:
    return slice(max(length - count, 0), None) if from_end else slice(count)


def _covering(
    encoder: Encoder, text: str, count: int, mode: Mode, from_end: bool
) -> list[tuple[int, int, "array[int]"]]:
    """Spans from one end, at least one, until they hold `count` tokens or the text runs out."""
    covering = []
    for span in _encoded_spans(encoder, text, mode, count, from_end):
        covering.append(span)
        count -= len(span[2])
        if count <= 0:
            break
    return covering


def _encoded_spans(
    encoder: Encoder, text: str, mode: Mode, wanted: int | None, from_end: bool
) -> Iterator[tuple[int, int, "array[int]"]]:
    size = _LONGEST_SPAN if wanted is None else min(max(wanted, _SHORTEST_SPAN), _LONGEST_SPAN)
    if len(text) <= size:
        yield 0, len(text), encoder.encode(text, mode)
        return
    for start, stop in (_spans_from_end if from_end else spans)(encoder, text, size, mode):
        yield start, stop, encoder.encode(text[start:stop], mode, continues=start > 0)


def _spans_from_end(encoder: Encoder, text: str, size: int, mode: Mode) -> Iterator[tuple[int, int]]:
    stop = len(text)
    while stop:
        start = _late_cut(encoder, text, 1, stop - size, mode) or 0
        yield start, stop
        stop = start


def _late_cut(encoder: Encoder, text: str, start: int, stop: int, mode: Mode) -> int | None:
    """A safe cut in `[start, stop)`, late in it."""
    step = _FIRST_LOOK_BACK
    while start < stop:
        begin = max(start, stop - step)
        if (cut := encoder.find_cut(text, begin, stop, mode)) is not None:
            return cut
        stop, step = begin, 2 * step
    return None


def _starts(offsets: Sequence[tuple[int, int]], count: int) -> Iterator[int]:
    """Yield where the last `count` tokens start, then the last `count - 1`, and so on; never inside a character."""
    for i in range(len(offsets) - count, len(offsets)):
        if i == 0 or offsets[i - 1][1] <= offsets[i][0]:
            yield offsets[i][0]


def _ends(text: str, offsets: Sequence[tuple[int, int]], count: int) -> Iterator[int]:
    """Yield where the first `count` tokens end, then the first `count - 1`, and so on; never inside a character."""
    for i in range(count, 0, -1):
        end = offsets[i - 1][1]
        following = offsets[i][0] if i < len(offsets) else len(text)
        if end <= following:
            # Offsets leave out a mark that was composed or stripped, but it belongs with its letter.
            while end < following and not text[end].isspace():
                end += 1
            yield end
