"""Measures a request, and divides it into jobs that each keep a worker busy for a few milliseconds.

Short samples and conversations travel in groups. A long text travels in spans between safe cuts, and if only its first
or last tokens matter, only spans from that end are sent. A request of any other kind goes to one worker whole.
Every cost is in characters.

A request with `options` renders a template, whose work its size does not tell. It gets a first allowance of steps, and
if that is not enough, runs again as a slow job.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import astuple, replace

from streamtok.chat.requests import MessagesRequest
from streamtok.encode.encoder import Encoder
from streamtok.errors import InputTooLongError
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Encoded, Sample, Text, texts_of
from streamtok.pipeline import CountRequest, EncodeRequest, Request, SpanRequest
from streamtok.pool.pacing import paced
from streamtok.pool.protocol import Excerpt
from streamtok.pool.queues import JOB_SIZE
from streamtok.slicing import Sliced, aside, is_intricate

TEXT_COST = 128  # What a text or a word costs beside its characters.
_VALUE_COST = 32  # The same for each value in a chat.
_TRACE_COST = 8  # How many times as much a character costs with offsets.
_FIRST_STEPS, _STEPS_PER_CHAR = 2**21, 4  # A step takes about 10 ns.
_SLICE = 256
_CUT_WINDOW = 96  # Characters searched for a cut between two pauses.
_SHORTEST_SPAN = 2**10
_CHARS_PER_TOKEN = 5  # A first guess, a little above English.

Take = Callable[[Any], Sliced[None] | None]


class Jobs(Protocol):
    """Where the jobs of one request go."""

    async def add(
        self, request: Request, cost: int, take: Take, *, intricate: bool = False, slow: Request | None = None
    ) -> None:
        """Submit a job, and take earlier replies until there is room for another. `slow` follows on `TooDear`."""

    def then(self, work: Callable[[], Sliced[None]]) -> None:
        """Have some work done once the replies to all the jobs so far have been taken."""

    async def drain(self) -> None:
        """Take all the replies."""


class Division(NamedTuple):
    """A request's size, and the function that sends its jobs."""

    chars: int
    cost: int
    send: Callable[[Jobs, Encoder, Take], Awaitable[None]]


def divide(request: Any, limit: int) -> Sliced[Division]:
    """Measure a request. An input in it that has more than `limit` characters is refused."""
    if type(request) is EncodeRequest:
        chars, groups = yield from _group_samples(request.samples, request.plan, limit)
        return Division(chars, sum([cost for _, cost in groups]), partial(_send_samples, request, groups))
    if type(request) is CountRequest:
        chars = check_length(len(request.text), limit)
        return Division(chars, chars + TEXT_COST, partial(_send_count, request))
    intricate = is_intricate(_data_of(request))
    chars, parts = yield from aside(partial(_divide_data, request, limit), lambda: intricate)

    async def send(jobs: Jobs, _: Encoder, take: Take) -> None:
        for part, cost in parts:
            trial = limited(part, limit, first_allowance(cost))
            await jobs.add(trial, cost, take, intricate=intricate, slow=limited(part, limit, None))

    return Division(chars, sum([cost for _, cost in parts]), send)


def limited(request: Any, max_chars: int, max_steps: int | None) -> Any:
    """Return the request with these limits on each of its renderings, if it has any."""
    if not hasattr(request, "options"):
        return request
    return request._replace(options=replace(request.options, max_chars=max_chars, max_steps=max_steps))


def first_allowance(cost: int) -> int:
    """Return the steps that a template gets in a worker before its job counts as slow."""
    return _FIRST_STEPS + _STEPS_PER_CHAR * cost


def raw_size(request: Any) -> int | None:
    """Return the size of a request whose body is still bytes, and which so needs no measuring."""
    return len(request.body) if type(getattr(request, "body", None)) is bytes else None


def check_length(chars: int, limit: int) -> int:
    """Refuse one input that is over `max_input_chars`."""
    if chars > limit:
        raise InputTooLongError(
            f"the input has {chars:,} characters, and max_input_chars is {limit:,}; shorten it or raise that limit"
        )
    return chars


def measure(value: object) -> tuple[int, int]:
    """Return the characters in plain data, and its cost."""
    chars = count = 0
    pending = [value]
    while pending:
        item = pending.pop()
        count += 1
        if isinstance(item, str):
            chars += len(item)
        elif isinstance(item, dict):
            pending += item.values()
            chars += sum([len(key) for key in item if isinstance(key, str) and len(key) > _VALUE_COST])
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, Struct):
            pending += astuple(item)
        elif isinstance(item, int):
            count += item.bit_length() // _VALUE_COST  # Writing a number takes the square of its length.
        elif isinstance(item, bytes | array):
            count += len(item) // _VALUE_COST
    return chars, chars + _VALUE_COST * count


def _data_of(request: Any) -> Any:
    return request._replace(options=None) if hasattr(request, "options") else request


def _divide_data(request: Any, limit: int) -> tuple[int, list[tuple[Request, int]]]:
    if (size := raw_size(request)) is not None:  # Only the rendering can tell whether its characters are too many.
        return size, [(request, size)]
    if type(request) is not MessagesRequest:
        chars, cost = measure(_data_of(request))
        return check_length(chars, limit), [(request, cost)]
    groups: list[tuple[slice, int]] = []
    shared_chars, shared_cost = measure(request.surroundings)
    total = shared_chars
    for chars, cost in map(measure, request.conversations):
        total += check_length(shared_chars + chars, limit) - shared_chars
        _add_to_groups(groups, [shared_cost + cost])
    return total, [(request._replace(conversations=request.conversations[at]), n) for at, n in groups]


def _add_to_groups(groups: list[tuple[slice, int]], costs: list[int]) -> None:
    """Add the next items to the last group while that stays within one job, and make new groups of the rest."""
    first, ends, at = groups[-1][0].stop if groups else 0, [0, *accumulate(costs)], 0
    while at < len(costs):
        is_room = groups and groups[-1][1] + costs[at] <= JOB_SIZE
        group, cost = groups.pop() if is_room else (slice(first + at, None), 0)
        stop = max(bisect_right(ends, ends[at] + JOB_SIZE - cost) - 1, at + 1)
        groups.append((slice(group.start, first + stop), cost + ends[stop] - ends[at]))
        at = stop


def _group_samples(samples: Sequence[Sample], plan: Plan, limit: int) -> Sliced[tuple[int, list[tuple[slice, int]]]]:
    groups: list[tuple[slice, int]] = []
    total, char_cost = 0, _TRACE_COST if plan.is_traced else 1
    for first in range(0, len(samples), _SLICE):
        part: Sequence[Any] = samples[first : first + _SLICE]
        if {*map(type, part)} == {str}:
            chars, counts = list(map(len, part)), [1] * len(part)
        else:
            part = [[*chain(*sample)] if plan.split_into_words else texts_of(sample) for sample in part]
            chars, counts = [sum(map(len, texts)) for texts in part], [max(len(texts), 1) for texts in part]
        check_length(max(chars), limit)
        total += sum(chars)
        _add_to_groups(
            groups, [size * char_cost + TEXT_COST * count for size, count in zip(chars, counts, strict=True)]
        )
        yield
    return total, groups


async def _send_samples(
    request: EncodeRequest, groups: Iterable[tuple[slice, int]], jobs: Jobs, encoder: Encoder, take: Take
) -> None:
    plan = request.plan
    for group, cost in groups:
        if cost <= JOB_SIZE:
            await jobs.add(request._replace(samples=request.samples[group]), cost, take)
            continue
        texts = texts_of(request.samples[group.start])
        enough = plan.enough(len(texts))
        spans = [await _send_text(text, plan, enough, jobs, encoder) for text in texts]
        while enough and plan.is_tied([sum([len(span.ids) for span in text]) for text in spans], enough):
            enough *= 4
            spans = [await _send_text(text, plan, enough, jobs, encoder) for text in texts]
        jobs.then(partial(_take_joined, spans, take))


async def _send_text(text: Text, plan: Plan, enough: int | None, jobs: Jobs, encoder: Encoder) -> list[Encoded]:
    """Send a long text. The list that is returned fills with its parts, in the order of the text."""
    parts: list[Encoded] = []
    if isinstance(text, str):
        take = partial(parts.insert, 0) if enough and plan.keeps_end else parts.append
        await _send_spans(text, plan, enough, jobs, encoder, take)
        return parts
    plan = plan._replace(truncation=None, split_into_words=False)
    for group, cost in (await paced(_group_samples(text, plan, sys.maxsize)))[1]:
        await jobs.add(EncodeRequest(list(text[group]), plan), cost, parts.append)
    await jobs.drain()
    return parts


async def _send_count(request: CountRequest, jobs: Jobs, encoder: Encoder, take: Take) -> None:
    enough = None if request.limit is None else request.limit + 1
    await _send_spans(request.text, Plan(request.mode), enough, jobs, encoder, lambda span: take(len(span.ids)))


async def _send_spans(text: str, plan: Plan, enough: int | None, jobs: Jobs, encoder: Encoder, take: Take) -> None:
    """Send spans from the end that is kept: all of them, or in rounds until the replies hold `enough` tokens."""
    char_cost, from_end = _TRACE_COST if plan.is_traced else 1, enough is not None and plan.keeps_end
    done = tokens = 0

    def count(span: Encoded) -> Sliced[None] | None:
        nonlocal tokens
        tokens += len(span.ids)
        return take(span)

    while done < len(text) and (enough is None or tokens < enough):
        goal = len(text)
        if enough is not None:
            # Guess from the text so far, but at most double it: after a run of spaces, the guess is far too high.
            guess = (enough - tokens) * max(_CHARS_PER_TOKEN, done // max(tokens, 1))
            goal = min(goal, done + max(_SHORTEST_SPAN, min(guess, max(done, enough * _CHARS_PER_TOKEN))))
        while done < goal:
            cut = await paced(_find_cut(text, min(goal, done + JOB_SIZE // char_cost), from_end, plan, encoder))
            start, stop = (cut or 0, len(text) - done) if from_end else (done, cut or len(text))
            span: Any = Excerpt(text, start, stop)
            await jobs.add(SpanRequest(span, start, plan), (stop - start) * char_cost, count)
            done += stop - start
        if enough is not None:
            await jobs.drain()


def _find_cut(text: str, goal: int, from_end: bool, plan: Plan, encoder: Encoder) -> Sliced[int | None]:
    """Find a safe cut that is at least `goal` characters from one end."""
    stride, cut = _CUT_WINDOW, None
    while cut is None and goal < len(text):
        at = max(len(text) - goal - _CUT_WINDOW, 0) if from_end else goal
        cut = encoder.find_cut(text, at, at + _CUT_WINDOW, plan.mode)
        goal, stride = goal + stride, min(2 * stride, JOB_SIZE)
        yield
    return cut


def _take_joined(texts: list[list[Encoded]], take: Take) -> Sliced[None]:
    """Make one sample of the parts of its texts, and let go of each part once it is copied."""
    sample = Encoded(bytes([len(texts)]))
    for parts in texts:
        parts.reverse()
        while parts:
            yield from sample.extend(parts.pop())
        sample.end_text()
    yield from take(sample) or ()
