"""The stream that gives deltas: each is some text, with the ids that it completes and the channel that it is in."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamtok.decode._markers import MarkerStream
from streamtok.decode.channels import CONTENT, check_channels
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import FinishReason, Options


@dataclass(slots=True)
class Delta:
    """Some final text of one channel, and the ids whose text it completes.

    `segment` grows at each marker. The last delta alone has a `finish_reason`, and it alone may have no text.
    """

    text: str
    token_ids: list[int]
    channel: str = CONTENT
    segment: int = 0
    finish_reason: FinishReason | None = None
    matched_stop: str | int | None = None


class DeltaDecoder(MarkerStream[Delta]):
    """Turns ids into `Delta`s as they are generated. `Tokenizer.delta_stream` opens one, and `copy.copy` forks it.

    `finish_reason`, `matched_stop` and `token_count` are as in `StreamDecoder`. A call that raises changes nothing.

    >>> tok = Tokenizer.builtin()
    >>> stream = tok.delta_stream()
    >>> [(delta.text, len(delta.token_ids)) for token_id in tok.encode("🌶") for delta in stream.push(token_id)]
    [('🌶', 3)]
    """

    def __init__(
        self, decoder: Decoder, options: Options, channels: Mapping[str, tuple[str, str]], start_channel: str | None
    ) -> None:
        checked = check_channels(decoder, channels, Delta)
        start = checked.first(decoder, options.prompt_ids, start_channel)
        super().__init__(decoder.table, options, checked.graph, start)

    def _revise(self, events: list[Delta]) -> list[Delta]:
        deltas = events or [Delta("", [], self._state, self._segment)]
        deltas[-1].token_ids += self._rest()
        deltas[-1].finish_reason, deltas[-1].matched_stop = self.finish_reason, self.matched_stop
        return deltas
