"""Encoding in the workers: short samples in groups, and long texts in spans between safe cuts.

Where only the first or last tokens of a long text matter, only spans from that end are sent.
"""

import sys
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

from streamtok.encode.encoder import Encoder, Mode
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Sample, Text
from streamtok.pool import frames
from streamtok.pool._raw import to_raw
from streamtok.pool.batches import TRACE_COST, Batch
from streamtok.pool.frames import Frames
from streamtok.pool.jobs import JOB_SIZE, Job
from streamtok.pool.pacing import Sliced, collect, paced
from streamtok.pool.request import Request

_CUT_WINDOW = 96  # Characters searched for a cut between two pauses.
_SHORTEST_SPAN = 2**10
_CHARS_PER_TOKEN = 5  # A first guess, a little above English.


class Encoded:
    """The ids of some samples. With offsets, the same shape holds the `Places` of each text."""

    def __init__(self) -> None:
        self.ids: list[list[array[int]]] = []
        self.places: list[list[Places]] = []


class Places(NamedTuple):
    """The start and stop of each token, flat; and the tokens, if offsets are trimmed."""

    offsets: "array[int]"
    tokens: list[str]


Consumer = Callable[[Encoded], Sliced[None]]


class Encoding:
    """The encoding of one request."""

    def __init__(self, request: Request, encoder: Encoder, mode: Mode, *, traced: bool = False) -> None:
        self._request, self._encoder, self._mode, self._traced = request, encoder, mode, traced
        self._char_cost = TRACE_COST if traced else 1

    async def run(self, batch: Batch, consume: Consumer) -> None:
        """Encode a batch, and pass on each group in order while the workers are busy with the next."""
        plan = batch.plan
        for group, cost in zip(batch.groups, batch.costs, strict=True):
            if cost <= JOB_SIZE:
                job = self._samples(group, cost, plan)
                await self._request.add(job, partial(self._split, group, consume))
            else:
                await self._long_sample(group[0], plan, consume)
        await self._request.drain()

    async def count(self, text: str, limit: int | None) -> int:
        """The number of tokens, or some number over `limit`."""
        counts: list[int] = []

        def note(count: int, _bulk: Frames) -> Sliced[None]:
            counts.append(count)
            yield

        await self._spans(text, None if limit is None else limit + 1, False, note, partial(sum, counts))
        await self._request.drain()
        return sum(counts)

    async def _long_sample(self, sample: Sample, plan: Plan, consume: Consumer) -> None:
        room, truncation = plan.room(len(sample)), plan.truncation
        enough = None if room is None or truncation is None or truncation.overflow else room + 1
        from_end = enough is not None and truncation is not None and truncation.side == "left"
        texts = [await self._long_text(text, plan, enough, from_end) for text in sample]
        # As in `encode_sample`: which text of a pair is the longer decides which gets the odd token.
        if enough and truncation and truncation.strategy == "longest_first" and len(sample) == 2 and enough % 2 == 0:
            while min(text.count for text in texts) >= enough:
                enough *= 4
                texts = [await self._long_text(text, plan, enough, from_end) for text in sample]

        def finish() -> Sliced[None]:
            encoded = Encoded()
            encoded.ids.append([])
            encoded.places.append([])
            for text in texts:
                ids, places = yield from self._join(text.bulk())
                encoded.ids[0].append(ids)
                encoded.places[0].append(places)
            yield from consume(encoded)

        await self._request.then(finish)

    async def _long_text(self, text: Text, plan: Plan, enough: int | None, from_end: bool) -> "_Parts":
        parts = _Parts(from_end and isinstance(text, str))
        if isinstance(text, str):
            await self._spans(text, enough, from_end, parts.add, lambda: parts.count)
            return parts
        words = Batch(plan._replace(truncation=None, split_into_words=False), sys.maxsize)
        await paced(words.read(text, None))
        for group, cost in zip(words.groups, words.costs, strict=True):
            job = self._samples(group, cost, words.plan)
            await self._request.add(job, lambda lengths, bulk: parts.add(sum(lengths), bulk))
        await self._request.drain()
        return parts

    async def _spans(
        self,
        text: str,
        enough: int | None,
        from_end: bool,
        handle: Callable[[int, Frames], Sliced[None]],
        tokens: Callable[[], int],
    ) -> None:
        """Send spans from one end: all, or in rounds until the replies hold `enough` tokens."""
        done = 0
        while done < len(text) and (enough is None or tokens() < enough):
            goal = len(text)
            if enough is not None:
                # A run of spaces has far more characters a token, but what follows may not: at most double each round.
                guess = (enough - tokens()) * max(_CHARS_PER_TOKEN, done // max(tokens(), 1))
                goal = min(goal, done + max(_SHORTEST_SPAN, min(guess, max(done, enough * _CHARS_PER_TOKEN))))
            while done < goal:
                job, done = await paced(self._span(text, done, min(goal, done + JOB_SIZE // self._char_cost), from_end))
                await self._request.add(job, handle)
            if enough is not None:
                await self._request.drain()

    def _samples(self, group: list[Sample], cost: int, plan: Plan) -> Job:
        return Job([frames.pack(("samples", frames.pack_plan(plan), to_raw(group), self._traced))], cost)

    def _span(self, text: str, done: int, goal: int, from_end: bool) -> Sliced[tuple[Job, int]]:
        """The job from `done` to a safe cut past `goal`, and that cut. All three count from the end in question."""
        length, stride, cut = len(text), _CUT_WINDOW, None
        while cut is None and goal < length:
            at = max(length - goal - _CUT_WINDOW, 0) if from_end else goal
            cut = self._encoder.find_cut(text, at, at + _CUT_WINDOW, self._mode)
            goal, stride = goal + stride, min(2 * stride, JOB_SIZE)
            yield
        start, stop = (cut or 0, length - done) if from_end else (done, cut or length)
        bulk = yield from collect(frames.text_frames(text, start, stop))
        job = [frames.pack(("span", self._mode, start, self._traced)), *bulk]
        return Job(job, (stop - start) * self._char_cost), done + stop - start

    def _split(self, group: list[Sample], consume: Consumer, lengths: list[int], bulk: Frames) -> Sliced[None]:
        ids, places = yield from self._join(iter(bulk))
        stops = list(accumulate(lengths))
        windows = list(map(slice, [0, *stops], stops))
        encoded = Encoded()
        texts = map(ids.__getitem__, windows)
        encoded.ids = [list(islice(texts, len(sample))) for sample in group]
        if self._traced:
            each = (Places(places.offsets[2 * part.start : 2 * part.stop], places.tokens[part]) for part in windows)
            encoded.places = [list(islice(each, len(sample))) for sample in group]
        yield
        yield from consume(encoded)

    def _join(self, bulk: Iterator[bytes]) -> Sliced[tuple["array[int]", Places]]:
        ids, places = array("I"), Places(array("I"), [])
        for frame in bulk:
            if self._traced:
                frame, offsets, tokens = frames.unpack(frame)
                places.offsets.frombytes(offsets)
                places.tokens.extend(tokens)
            ids.frombytes(frame)
            yield
        return ids, places


class _Parts:
    """The replies for one long text."""

    def __init__(self, backwards: bool) -> None:
        self.count = 0
        self._replies: list[Frames] = []
        self._backwards = backwards

    def add(self, count: int, bulk: Frames) -> Sliced[None]:
        self.count += count
        self._replies.append(bulk)
        yield

    def bulk(self) -> Iterator[bytes]:
        """The frames in the order of the text, each let go once it is read."""
        if not self._backwards:
            self._replies.reverse()
        while self._replies:
            yield from self._replies.pop()
