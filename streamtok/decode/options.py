"""Gives the options of a stream their types for callers, and checks them once when the stream is opened."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, SupportsIndex, TypedDict

from streamtok.arguments import check_count
from streamtok.decode._ids import Ids
from streamtok.decode._matcher import Matcher


class _Tensor(Protocol):
    def tolist(self) -> Any: ...


TokenIds = Iterable[SupportsIndex] | _Tensor
Errors = Literal["replace", "ignore", "strict"]
UnknownIds = Literal["skip"] | None
FinishReason = Literal["stop", "length", "end"]


class DecodingOptions(TypedDict, total=False):
    """The keywords of every stream, apart from its prompt."""

    skip_special_tokens: bool
    errors: Errors
    unknown_ids: UnknownIds
    stop: str | Iterable[str] | None
    stop_token_ids: TokenIds | None
    include_stop: bool
    min_tokens: int
    max_tokens: int | None


class StreamOptions(DecodingOptions, total=False):
    """The keywords of `Tokenizer.stream`."""

    prompt_ids: TokenIds | None


class DeltaOptions(StreamOptions, total=False):
    """The keywords of `Tokenizer.delta_stream` and the iterators."""

    channels: Mapping[str, tuple[str, str]] | None
    start_channel: str | None


class Options(NamedTuple):
    """`StreamOptions`, checked."""

    prompt_ids: Sequence[SupportsIndex]
    skip_special_tokens: bool
    errors: Errors
    stops: Matcher | None = None
    stop_token_ids: frozenset[int] = frozenset()
    include_stop: bool = False
    min_tokens: int = 0
    max_tokens: int | None = None
    unknown_ids: UnknownIds = None


def check_options(
    *,
    prompt_ids: TokenIds | None = (),
    skip_special_tokens: bool = False,
    errors: Errors = "replace",
    unknown_ids: UnknownIds = None,
    stop: str | Iterable[str] | None = (),
    stop_token_ids: TokenIds | None = (),
    include_stop: bool = False,
    min_tokens: int = 0,
    max_tokens: int | None = None,
    **unknown: object,
) -> Options:
    """Check a stream's options. `None` means no prompt or no stops, as it does in a request's JSON."""
    if unknown:
        known = ", ".join(StreamOptions.__annotations__)
        raise TypeError(
            f"a stream has no option {next(iter(unknown))!r}; it takes {known}, "
            "and a stream of deltas also channels and start_channel"
        )
    stops = () if stop is None else (stop,) if isinstance(stop, str | bytes | int) else tuple(stop)
    return Options(
        _indexable(prompt_ids),
        skip_special_tokens,
        errors,
        Matcher(stops, "stop string") if stops else None,
        frozenset(() if stop_token_ids is None else Ids(stop_token_ids).tolist()),
        include_stop,
        check_count("min_tokens", min_tokens),
        None if max_tokens is None else check_count("max_tokens", max_tokens),
        unknown_ids,
    )


def _indexable(ids: Any) -> Sequence[SupportsIndex]:
    """The prompt itself where its end can be read in place, so that its length costs nothing."""
    if ids is None:
        return ()
    dimensions = getattr(ids, "ndim", None)
    if dimensions not in (None, 1):
        raise TypeError(f"prompt_ids must have one dimension, not {dimensions}; give one row of a batch")
    in_place = dimensions == 1 or (isinstance(ids, Sequence) and not isinstance(ids, str | bytes | bytearray | deque))
    sequence: Sequence[SupportsIndex] = ids if in_place else Ids(ids).tolist()
    return sequence
