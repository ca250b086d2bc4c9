"""The graph that a stream with markers walks: its states, and the markers that lead from one to another.

A marker is any mix of text and added tokens. Its added tokens match by id, so that a model can quote one by spelling
it in ordinary tokens. The marker that ends first wins, and among those the longest.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamtok.decode._graph import CompiledState
from streamtok.decode.decoder import Decoder


class Exit(NamedTuple):
    """A marker, and the state that it leads to. Without a target it ends the stream, but not within `min_tokens`."""

    marker: str | tuple[str | int, ...]  # in a tuple, an int is an added token and a str is only text
    target: str | None
    note: object = None  # if set, the marker is reported as an event with this label


class State(NamedTuple):
    """A part of a reply, and the ways out of it."""

    gives: object  # the `Mould` for its deltas, or a label for its events
    exits: Sequence[Exit] = ()
    stops: bool = False  # stop strings count here
    otherwise: str | None = None  # if set, an exit must come at once, and any other text is read in this state
    verbatim: bool = False  # special tokens are never skipped here


class Graph(NamedTuple):
    """Compiled states by name, which any number of streams share, and the added tokens in their markers."""

    states: dict[str, CompiledState]
    token_ids: frozenset[int]


def compile_graph(decoder: Decoder, states: Mapping[str, State]) -> Graph:
    """Build the search for each state's markers."""
    parts = {exit.marker: _parts(decoder, exit.marker) for state in states.values() for exit in state.exits}
    spellings = {part: decoder.spelling(part) for marker in parts.values() for part in marker if isinstance(part, int)}
    compiled = {}
    for name, state in states.items():
        exits = [exit._replace(marker=parts[exit.marker]) for exit in state.exits]
        own = {part: spellings[part] for exit in exits for part in exit.marker if isinstance(part, int)}
        # Text that is read again may come to any state, so every token in it must keep its id.
        compiled[name] = CompiledState(name, state._replace(exits=exits), spellings if state.otherwise else own)
    return Graph(compiled, frozenset(spellings))


def _parts(decoder: Decoder, marker: str | tuple[str | int, ...]) -> tuple[str | int, ...]:
    if not isinstance(marker, str):
        return marker
    return (decoder.added_ids.get(marker, marker),)
