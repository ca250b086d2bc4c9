"""Encodes a rendered chat so that text in a message cannot become a control token, such as the end of a turn.

A control token counts only where all of its characters are trusted. The text is encoded whole, so no other id changes.
"""

import unicodedata
from array import array
from collections.abc import Collection
from typing import Self

from streamtok.chat.template import Rendered
from streamtok.encode import Finder, Veto, find_tokens
from streamtok.encode.encoder import Encoder, Mode
from streamtok.encode.traced import joined_pairs, restore_spans
from streamtok.spec import AddedToken, Unigram
from streamtok.tables import Tables

Placed = tuple["array[int]", "array[int]"]

_IN_PROSE = frozenset(" ▁.,'’-!?。，、！？")
_MODEL_ALONE = Mode(normalize=False, pre_tokenize=False)
_ALL_IDS = range(1 << 32)


class Guard:
    """Guards the special tokens, the added tokens that are `named`, and those that are markup in a template's text.

    A text that `continues` another gets no space before it. Calls with the same `salt` share the ids of their turns.
    """

    def __init__(self, tables: Tables | None, encoder: Encoder, template_text: str, named: Collection[str]) -> None:
        self._encoder, self._preparers = encoder, encoder.preparers
        tokens = [
            token
            for token in (tables.outline.added_tokens if tables else ())
            if token.special or token.content in named or (token.content in template_text and is_markup(token.content))
        ]
        self.control_ids = frozenset(token.id for token in tokens)
        normalized = [encoder.normalize(token.content) for token in tokens if token.normalized]
        self.find = Finder(dict.fromkeys([*(token.content for token in tokens), *filter(None, normalized)], 0)).find
        """Finds the next control token in a text."""
        self._reachable = {token.id: token.content for token in tokens if tables and self._is_reachable(tables, token)}
        self._watched = array("I", sorted(self._reachable))

    @classmethod
    def none(cls, encoder: Encoder) -> Self:
        """The guard that lets every token pass."""
        return cls(None, encoder, "", ())

    def encode(
        self, rendered: Rendered, mode: Mode, *, continues: bool = False, salt: str | None = None
    ) -> "array[int]":
        """The ids as an array."""
        veto = Veto(self.control_ids, rendered.text, rendered.runs, self._watched)
        ids = self._preparers[mode].encode(veto.text, continues, veto, salt)
        return self._respell(veto, mode, continues)[0] if veto.was_bypassed else ids

    def encode_to_list(
        self, rendered: Rendered, mode: Mode, *, continues: bool = False, salt: str | None = None
    ) -> list[int]:
        """The ids as a list."""
        veto = Veto(self.control_ids, rendered.text, rendered.runs, self._watched)
        ids = self._preparers[mode].encode_to_list(veto.text, continues, veto, salt)
        return self._respell(veto, mode, continues)[0].tolist() if veto.was_bypassed else ids

    def trace(self, rendered: Rendered, mode: Mode, *, continues: bool = False, salt: str | None = None) -> Placed:
        """The ids, and the start and stop of each token in the text, one after the other."""
        veto = Veto(self.control_ids, rendered.text, rendered.runs, self._watched)
        placed = self._encoder.place(veto, mode, continues, salt)
        ids, spans = self._respell(veto, mode, continues) if veto.was_bypassed else placed
        return ids, spans if len(veto.text) == len(rendered.text) else restore_spans(spans, joined_pairs(rendered.text))

    def locate(
        self, rendered: Rendered, mode: Mode, extents: "array[int]", *, continues: bool = False, salt: str | None = None
    ) -> Placed:
        """The ids, and for each start and stop of `extents`, the start and stop of the tokens that overlap it."""
        ids, spans = self.trace(rendered, mode, continues=continues, salt=salt)
        return ids, find_tokens(spans, extents)

    def _is_reachable(self, tables: Tables, token: AddedToken) -> bool:
        """Whether the model makes this id of ordinary text, as a Unigram model does with the `</s>` that it holds.

        It has no other way to write an unknown character than the unknown token, nor a token of one character.
        """
        model = tables.outline.model
        is_unknown = token.id == model.unk_id if isinstance(model, Unigram) else token.content == model.unk_token
        if is_unknown or token.id > self._encoder.max_model_id or len(token.content) == 1:
            return False
        return token.id in self._as_text(token.content)

    def _as_text(self, text: str) -> "array[int]":
        return self._preparers[_MODEL_ALONE].encode(text, True, Veto(_ALL_IDS, text, array("I")))

    def _respell(self, veto: Veto, mode: Mode, continues: bool) -> Placed:
        """Where the model itself makes a control id, spell that token character by character, with the same span."""
        trace = self._encoder.trace(veto.text, mode, continues=continues, veto=veto)
        ids, spans = array("I"), array("I")
        for index, token in enumerate(trace.ids):
            is_made = token in self._reachable and index not in trace.spellings
            for spelled in map(self._as_text, self._reachable[token]) if is_made else [[token]]:
                ids.extend(spelled)
                spans += trace.spans[2 * index : 2 * index + 2] * len(spelled)
        return ids, spans


def is_markup(token: str) -> bool:
    """Whether a token is more than white space, words, or a sentence's punctuation, which any template's prose has."""
    others = [char for char in token.strip() if unicodedata.category(char)[0] not in "LMN"]
    return not _IN_PROSE.issuperset(others) or len(others) == len(token.strip()) > 1
