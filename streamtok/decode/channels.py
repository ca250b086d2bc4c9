"""The `channels` option of `delta_stream`, as a graph with one state for each channel and one for content.

Channels do not nest. In content every marker counts; inside a channel only its own two do, and the others are text.
A stream starts in the channel that its prompt leaves open.
"""

from collections.abc import Mapping, Sequence
from typing import SupportsIndex

from streamtok.decode._graph import DeltaMaker
from streamtok.decode._ids import Ids
from streamtok.decode._markers import MarkerStream
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Exit, State, compile_graph
from streamtok.decode.options import check_options

CONTENT = "content"
MAX_CHANNELS = 1024

_PROMPT_END = 256  # ids of white space that may follow a marker at the end of a prompt
_KEPT_OPTIONS, _KEPT_CHARACTERS = 32, 1024  # how many compiled options a tokenizer keeps, and how long each may be


class Channels:
    """Checked channels, each a name with its opening and its closing marker. Their text comes as a `delta_type`."""

    def __init__(self, decoder: Decoder, channels: Sequence[tuple[str, str, str]], delta_type: type) -> None:
        self._openers: dict[str, str] = {}
        exits = {}
        for name, opener, closer in channels:
            if self._openers.setdefault(opener, name) != name:
                raise ValueError(f"{opener!r} opens both {self._openers[opener]!r} and {name!r}; give each its own")
            exits[name] = [Exit(opener, name), Exit(closer, CONTENT)]
        targets = {closer: CONTENT for _, _, closer in channels} | self._openers
        exits[CONTENT] = [Exit(marker, target) for marker, target in targets.items()]
        states = {
            name: State(DeltaMaker(delta_type, "text", channel=name), exits[name], name == CONTENT) for name in exits
        }
        self.graph = compile_graph(decoder, states)
        self._parts = {opener: decoder.marker_parts(opener) for opener in sorted(self._openers, key=len, reverse=True)}

    def first(self, decoder: Decoder, prompt_ids: Sequence[SupportsIndex], start_channel: str | None) -> str:
        """The channel that a stream starts in."""
        if start_channel is not None:
            if start_channel not in self.graph.states:
                raise ValueError(f"start_channel must be one of {list(self.graph.states)}, not {start_channel!r}")
            return start_channel
        if not self._openers or len(prompt_ids) == 0:
            return CONTENT
        name = self._opened_at_the_end(decoder, prompt_ids)
        return self._left_open(decoder, prompt_ids) if name is None else name

    def _opened_at_the_end(self, decoder: Decoder, prompt_ids: Sequence[SupportsIndex]) -> str | None:
        """The channel whose opening marker is followed by nothing but white space."""
        decode = decoder.table.decode
        reach = _PROMPT_END + max(len(opener.encode(errors="replace")) for opener in self._openers)
        end = Ids(prompt_ids[-reach:]).tolist()
        last = next((token_id for token_id in reversed(end) if decode(token_id, False, "replace").strip()), -1)
        text = decode(end, False, "replace")
        for opener, parts in self._parts.items():
            _, found, rest = text.rpartition(opener)
            if parts == (last,) or (parts == (opener,) and found and not rest.strip()):
                return self._openers[opener]
        return None

    def _left_open(self, decoder: Decoder, prompt_ids: Sequence[SupportsIndex]) -> str:
        """The channel in which a stream would be after the prompt's last turn."""
        turn, has_header = decoder.last_turn(prompt_ids, self.graph.token_ids)
        text = decoder.table.decode(turn, False, "replace")
        if not any(opener in text for opener in self._openers):
            return CONTENT
        replay = MarkerStream[object](decoder.table, check_options(), self.graph, CONTENT)
        replay.push_many(turn)
        # Without a turn's header, the text may be a user's, and a marker in the middle of a line a mere mention.
        for opener, name in self._openers.items():
            before, _, after = text.rpartition(opener)
            if name == replay._state and (has_header or before[-1:] in ("", "\n") or not after.strip()):
                return name
        return CONTENT


def check_channels(decoder: Decoder, channels: Mapping[str, tuple[str, str]], delta_type: type) -> Channels:
    """Check and compile the option. A server passes the same one with every request, so recent ones are kept."""
    if not isinstance(channels, Mapping):
        raise TypeError("channels must map names to markers, as in {'reasoning': ('<think>', '</think>')}")
    if len(channels) > MAX_CHANNELS:
        raise ValueError(f"there are {len(channels):,} channels, over the limit of {MAX_CHANNELS:,}")
    key = tuple(_checked(name, markers) for name, markers in channels.items())
    compiled: Channels | None = decoder.recent_channels.get(key)
    if compiled is None:
        compiled = Channels(decoder, key, delta_type)
        if len(decoder.recent_channels) >= _KEPT_OPTIONS:
            decoder.recent_channels.clear()
        if sum(len(text) for channel in key for text in channel) <= _KEPT_CHARACTERS:
            decoder.recent_channels[key] = compiled
    return compiled


def _checked(name: str, markers: tuple[str, str]) -> tuple[str, str, str]:
    is_pair = isinstance(markers, tuple | list) and len(markers) == 2
    if not is_pair or not all(isinstance(text, str) for text in (name, *markers)):
        raise TypeError(f"channel {name!r} must be a str that maps to two str: its opening and its closing marker")
    if name == CONTENT:
        raise ValueError(f"{CONTENT!r} is the text outside all markers; give this channel another name")
    return name, *markers
