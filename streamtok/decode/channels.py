"""The `channels` option of `delta_stream`, as a graph with one state for each channel and one for content.

Channels do not nest. In content every marker counts; inside a channel only its own two do, and the others are text.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import SupportsIndex

from streamtok.decode._ids import Ids
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Exit, State, compile_graph

CONTENT = "content"
MAX_CHANNELS = 1024

_PROMPT_END = 256  # ids of white space that may follow a marker at the end of a prompt


class Channels:
    """A checked `channels` option. `mould` gives the mould for the deltas of a channel, by its name."""

    def __init__(
        self, decoder: Decoder, channels: Mapping[str, tuple[str, str]], mould: Callable[[str], object]
    ) -> None:
        if not isinstance(channels, Mapping):
            raise TypeError("channels must map names to markers, as in {'reasoning': ('<think>', '</think>')}")
        if len(channels) > MAX_CHANNELS:
            raise ValueError(f"there are {len(channels):,} channels, over the limit of {MAX_CHANNELS:,}")
        self._decoder = decoder
        self._openers: dict[str, str] = {}
        states = {}
        for name, markers in channels.items():
            opener, closer = _checked(name, markers)
            if self._openers.setdefault(opener, name) != name:
                raise ValueError(f"{opener!r} opens both {self._openers[opener]!r} and {name!r}; give each its own")
            states[name] = State(mould(name), [Exit(opener, name), Exit(closer, CONTENT)])
        targets = {closer: CONTENT for _, closer in channels.values()} | self._openers
        states[CONTENT] = State(mould(CONTENT), [Exit(*pair) for pair in targets.items()], stops=True)
        self.graph = compile_graph(decoder, states)

    def first(self, prompt_ids: Sequence[SupportsIndex], start_channel: str | None) -> str:
        """The channel that a stream starts in."""
        if start_channel is None:
            return self._opened_by(prompt_ids) if self._openers else CONTENT
        if start_channel not in self.graph.states:
            raise ValueError(f"start_channel must be one of {list(self.graph.states)}, not {start_channel!r}")
        return start_channel

    def _opened_by(self, prompt_ids: Sequence[SupportsIndex]) -> str:
        table, added = self._decoder.table, self._decoder.added_ids
        reach = _PROMPT_END + max(len(opener.encode(errors="replace")) for opener in self._openers)
        end = Ids(prompt_ids[-reach:]).tolist()
        last = next((token_id for token_id in reversed(end) if table.decode(token_id, False, "replace").strip()), -1)
        by_id = {added[opener]: name for opener, name in self._openers.items() if opener in added}
        if last in by_id:
            return by_id[last]
        text = table.decode(end, False, "replace")
        for opener in sorted((opener for opener in self._openers if opener not in added), key=len, reverse=True):
            _, found, rest = text.rpartition(opener)
            if found and not rest.strip():
                return self._openers[opener]
        return CONTENT


def _checked(name: str, markers: tuple[str, str]) -> tuple[str, str]:
    is_pair = isinstance(markers, tuple | list) and len(markers) == 2
    if not is_pair or not all(isinstance(text, str) for text in (name, *markers)):
        raise TypeError(f"channel {name!r} must be a str that maps to two str: its opening and its closing marker")
    if name == CONTENT:
        raise ValueError(f"{CONTENT!r} is the text outside all markers; give this channel another name")
    return markers
