"""Which markers lead where.

Channels do not nest. In content every marker counts; inside a channel only its own two do, and the others are text.
A marker that is an added token is known by its id alone, so that a model can quote it. Any other is matched as text.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, SupportsIndex

from streamtok.decode._ids import Ids
from streamtok.decode._matcher import Matcher
from streamtok.decode.decoder import Decoder

CONTENT = "content"
MAX_CHANNELS = 1024

_PROMPT_END = 256  # ids of white space that may follow a marker at the end of a prompt


class Exits(NamedTuple):
    """The markers that count in one channel."""

    targets: Mapping[str, str]
    by_id: Mapping[int, str]
    by_text: Matcher | None


class Channels:
    """A checked `channels` option: `exits` has the markers of each channel, and of content."""

    def __init__(self, decoder: Decoder, channels: Mapping[str, tuple[str, str]]) -> None:
        if not isinstance(channels, Mapping):
            raise TypeError("channels must map names to markers, as in {'reasoning': ('<think>', '</think>')}")
        if len(channels) > MAX_CHANNELS:
            raise ValueError(f"there are {len(channels):,} channels, over the limit of {MAX_CHANNELS:,}")
        self._decoder = decoder
        self._openers: dict[str, str] = {}
        self.exits: dict[str, Exits] = {}
        for name, markers in channels.items():
            opener, closer = _checked(name, markers)
            if self._openers.setdefault(opener, name) != name:
                raise ValueError(f"{opener!r} opens both {self._openers[opener]!r} and {name!r}; give each its own")
            self.exits[name] = self._exits({opener: name, closer: CONTENT})
        self.exits[CONTENT] = self._exits({closer: CONTENT for _, closer in channels.values()} | self._openers)

    def first(self, prompt_ids: Sequence[SupportsIndex], start_channel: str | None) -> str:
        """The channel that a stream starts in."""
        if start_channel is None:
            return self._opened_by(prompt_ids) if self._openers else CONTENT
        if start_channel not in self.exits:
            raise ValueError(f"start_channel must be one of {list(self.exits)}, not {start_channel!r}")
        return start_channel

    def _exits(self, targets: Mapping[str, str]) -> Exits:
        added = self._decoder.added_ids
        by_id = {added[marker]: marker for marker in targets if marker in added}
        spelled = [marker for marker in targets if marker not in added]
        return Exits(targets, by_id, Matcher(spelled, "marker") if spelled else None)

    def _opened_by(self, prompt_ids: Sequence[SupportsIndex]) -> str:
        table, content = self._decoder.table, self.exits[CONTENT]
        reach = _PROMPT_END + max(len(opener.encode(errors="replace")) for opener in self._openers)
        end = Ids(prompt_ids[-reach:]).tolist()
        last = next((token_id for token_id in reversed(end) if table.decode(token_id, False, "replace").strip()), -1)
        if content.by_id.get(last) in self._openers:
            return self._openers[content.by_id[last]]
        text = table.decode(end, False, "replace")
        for opener in sorted(self._openers.keys() - content.by_id.values(), key=len, reverse=True):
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
