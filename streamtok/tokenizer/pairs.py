"""Special tokens and type ids around ids that the caller already has."""

import operator
from collections.abc import Sequence

from streamtok.inputs.framing import Row, frame
from streamtok.inputs.options import count_special
from streamtok.tokenizer.vocabulary import Vocabulary


class Pairs(Vocabulary):
    """Each helper takes the ids of one text or two, without special tokens, and agrees with calling the tokenizer."""

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        """How many special tokens go around one text, or a pair."""
        framing = self._tables.outline.framing
        return count_special(framing.pair if pair else framing.single)

    def build_inputs_with_special_tokens(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        """The ids with the model's special tokens around them."""
        texts = (token_ids_0, () if token_ids_1 is None else token_ids_1)
        row = self._row(token_ids_0, token_ids_1)
        return row.gather(lambda text, _: list(map(operator.index, texts[text])), lambda run: run.id)

    def create_token_type_ids_from_sequences(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        """The type id of each token of `build_inputs_with_special_tokens`."""
        return self._row(token_ids_0, token_ids_1).spread(lambda run: run.type_id)

    def get_special_tokens_mask(
        self,
        token_ids_0: Sequence[int],
        token_ids_1: Sequence[int] | None = None,
        *,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        """1 for each special token of `build_inputs_with_special_tokens`, and 0 for the others.

        With `already_has_special_tokens`, the ids are a finished row, and 1 marks those in `all_special_ids`.
        """
        if not already_has_special_tokens:
            return self._row(token_ids_0, token_ids_1).spread(lambda run: int(run.text is None))
        if token_ids_1 is not None:
            raise ValueError("with already_has_special_tokens=True, pass the whole row as the first argument alone")
        special = set(self.all_special_ids)
        return [int(operator.index(token_id) in special) for token_id in token_ids_0]

    def _row(self, first: Sequence[int], second: Sequence[int] | None) -> Row:
        framing = self._tables.outline.framing
        if second is None:
            return Row(0, frame(framing.single, (slice(0, len(first)),)))
        return Row(0, frame(framing.pair, (slice(0, len(first)), slice(0, len(second)))))
