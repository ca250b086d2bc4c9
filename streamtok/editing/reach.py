"""Finds the added tokens that a model would give for plain text if its vocabulary listed them.

Saving needs to know, because `tokenizer.json` keeps an added token's id across a hole only by listing the token.
"""

from streamtok.editing.notation import Notation
from streamtok.encode.encoder import Encoder
from streamtok.spec import BPE, AddedToken, Spec, Unigram


def reachable_added_tokens(spec: Spec, encoder: Encoder) -> frozenset[str]:
    """The contents of those tokens. The `encoder` is the spec's."""
    model = spec.model
    unlisted = [token for token in spec.added_tokens if token.content not in model.vocab]
    if isinstance(model, Unigram):
        return frozenset(token.content for token in unlisted if token.special)
    notation = Notation(spec, model)
    special = "\0".join(token.content for token in spec.added_tokens if token.special)

    def model_would_give(spelling: str) -> bool:
        looks_up_words = not isinstance(model, BPE) or model.ignore_merges
        is_symbol = len(notation.stem(spelling)) == 1 or spelling in notation.fallbacks
        return is_symbol or (looks_up_words and notation.is_one_piece(spelling, encoder))

    def is_always_matched_first(token: AddedToken) -> bool:
        """Whether the token is always cut out of a text before the model could see it.

        That does not hold for a special token or a part of one, since `split_special_tokens` leaves those as text.
        """
        text = token.content
        stands_for_itself = notation.stem(text) == text and notation.to_bytes(text) == text.encode()
        sees_what_the_model_sees = token.normalized or not spec.normalizers
        return stands_for_itself and sees_what_the_model_sees and not token.single_word and text not in special

    return frozenset(
        token.content for token in unlisted if model_would_give(token.content) and not is_always_matched_first(token)
    )
