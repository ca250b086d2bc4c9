"""These are the stages that a text passes before the engine, for one choice of a call's options.

`Preparer` runs them on plain strings. `Stages.trace` runs them while it carries each character's origin along, which
gives the same parts more slowly.
"""

from collections.abc import Iterator
from typing import NamedTuple

from streamtok.encode._veto import Veto
from streamtok.encode.added import AddedTokens
from streamtok.encode.normalizers import Normalizer
from streamtok.encode.splitters.splitter import Splitter
from streamtok.encode.traced import Traced


class Stages(NamedTuple):
    """The stages in their order, and in `context` how many characters on each side of a safe cut they need to see.

    With `needs_origins`, even the ids depend on where the characters came from.
    """

    raw_tokens: AddedTokens
    normalizer: Normalizer
    normalized_tokens: AddedTokens
    splitter: Splitter
    context: int
    split_special_tokens: bool
    needs_origins: bool
    version_2_rules: bool

    def trace(self, text: str, continues: bool, veto: Veto | None = None) -> Iterator[tuple[Traced, int | None]]:
        """Each added token with its id, and each string for the engine with None. The text has no surrogates."""
        for start, stop, token in self.raw_tokens.split(text, self.split_special_tokens, veto):
            if token is not None:
                yield Traced(text[start:stop], range(stop - start), start), token
                continue
            part = Traced(*self.normalizer.trace(text[start:stop], continues and not start), start)
            inner_veto = veto and veto.through(part.offsets)
            inner = self.normalized_tokens.split(part.text, self.split_special_tokens, inner_veto)
            for inner_start, inner_stop, token in inner:
                stretch = part.part(inner_start, inner_stop)
                if token is not None:
                    yield stretch, token
                else:
                    opens = not start and not inner_start
                    is_first = (opens and not continues) if self.version_2_rules else False if continues else None
                    yield from ((piece, None) for piece in self.splitter.trace(stretch, is_first, continues and opens))
