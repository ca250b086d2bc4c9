"""The graph that a stream with markers walks: its states, and the markers that lead from one to another.

A marker is any mix of text and added tokens. Its added tokens match by id, so that a model can quote one by spelling
it in ordinary tokens. The marker that ends first wins, and among those the longest.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamtok.decode._graph import CompiledState, DeltaMaker
from streamtok.decode.decoder import Decoder


class Exit(NamedTuple):
    """A marker, and the state that it leads to. Without a target it ends the stream, but not within `min_tokens`."""

    marker: str | tuple[str | int, ...]  # in a tuple, an int is an added token and a str is only text
    target: str | None
    note: object = None  # if set, the marker is reported with this as its event


class State(NamedTuple):
    """A part of a reply, and the ways out of it."""

    maker: DeltaMaker | None  # without one, its text is an event as it is
    exits: Sequence[Exit] = ()
    stops: bool = False  # stop strings count here
    early_ids: bool = False  # an id is given with the first of its text, not the last


class Graph(NamedTuple):
    """Compiled states by name, which any number of streams share, and the added tokens in their markers."""

    states: dict[str, CompiledState]
    token_ids: frozenset[int]


def compile_graph(decoder: Decoder, states: Mapping[str, State]) -> Graph:
    """Build the search for each state's markers."""
    compiled, token_ids = {}, set[int]()
    for name, state in states.items():
        exits = [exit._replace(marker=decoder.marker_parts(exit.marker)) for exit in state.exits]
        tokens = {part: decoder.spelling(part) for exit in exits for part in exit.marker if isinstance(part, int)}
        compiled[name] = CompiledState(name, state._replace(exits=exits), tokens)
        token_ids.update(tokens)
    return Graph(compiled, frozenset(token_ids))
