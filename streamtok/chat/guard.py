"""Encodes a rendered chat so that text in a message cannot become a control token, such as the end of a turn.

A control token counts only where all of its characters are trusted. The text is encoded whole, so no other id changes.
"""

import copy
import re
import unicodedata
from array import array
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from streamtok.chat.template import Rendered
from streamtok.encode import Finder, repair
from streamtok.encode.added import Veto
from streamtok.encode.encoder import Encoder, Mode
from streamtok.spec import AddedToken, Unigram
from streamtok.tables import Tables

_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_IN_PROSE = frozenset(" ▁.,'’-!?。，、！？")
_MODEL_ALONE = Mode(normalize=False, pre_tokenize=False)


class Guard:
    """Guards the special tokens, the added tokens that are `named`, and those that are markup in a template's text."""

    def __init__(self, tables: Tables, encoder: Encoder, template_text: str, named: Collection[str]) -> None:
        self._tables, self._encoder = tables, encoder
        tokens = [
            token
            for token in tables.outline.added_tokens
            if token.special or token.content in named or (token.content in template_text and _is_markup(token.content))
        ]
        self._control_ids = frozenset(token.id for token in tokens)
        normalized = [encoder.normalize(token.content) for token in tokens if token.normalized]
        self._has_normalized = bool(normalized)
        self.find = Finder(dict.fromkeys([*(token.content for token in tokens), *filter(None, normalized)], 0)).find
        """Finds the next control token in a text."""
        self._reachable = {token.id: token.content for token in tokens if self._is_reachable(token)}

    def encode(self, rendered: Rendered, mode: Mode, *, continues: bool = False) -> "array[int]":
        """The ids of a marked text. One that `continues` another gets no space before it."""
        text, mask = _repair(rendered.text, rendered.mask())

        def veto(token: AddedToken, start: int, stop: int) -> bool:
            if token.id not in self._control_ids or mask.find(0, start, stop) < 0:
                return False
            # A normalizer can make the space before a token a part of it, and that space may be anyone's.
            found = text[start:stop]
            return found.isspace() or mask.find(0, stop - len(found.lstrip()), stop) >= 0

        if self._reachable:
            return self._encode_and_respell(text, mode, continues, veto)
        suspect = self._touches_data(text, mask) or (self._has_normalized and self._encoder.normalize(text) != text)
        return self._encoder.encode(text, mode, continues=continues, veto=veto if suspect else None)

    def _touches_data(self, text: str, mask: bytes) -> bool:
        start = -1
        while match := self.find(text, start + 1):
            start, stop, _ = match
            if mask.find(0, start, stop) >= 0:
                return True
        return False

    def _is_reachable(self, token: AddedToken) -> bool:
        """Whether the model makes this id of ordinary text, as a Unigram model does with the `</s>` that it holds.

        It has no other way to write an unknown character than the unknown token, nor a token of one character.
        """
        model = self._tables.outline.model
        is_unknown = token.id == model.unk_id if isinstance(model, Unigram) else token.content == model.unk_token
        if is_unknown or token.id > self._encoder.max_model_id or len(token.content) == 1:
            return False
        return token.id in self._as_text(token.content)

    def _as_text(self, text: str) -> "array[int]":
        return self._encoder.encode(text, _MODEL_ALONE, continues=True, veto=lambda *_: True)

    def _encode_and_respell(self, text: str, mode: Mode, continues: bool, veto: Veto) -> "array[int]":
        """Where the model itself makes a control id, spell that token character by character."""
        shift, encoder = self._shifted

        def shifted_veto(token: AddedToken, start: int, stop: int) -> bool:
            return veto(replace(token, id=token.id - shift), start, stop)

        ids = array("I")
        for token in encoder.encode(text, mode, continues=continues, veto=shifted_veto):
            if token in self._reachable:
                for character in self._reachable[token]:
                    ids += self._as_text(character)
            else:
                ids.append(token % shift)
        return ids

    @cached_property
    def _shifted(self) -> tuple[int, Encoder]:
        """An encoder whose added tokens have ids above all others, which tells them from the model's own."""
        tables, outline = copy.copy(self._tables), self._tables.outline
        shift = 1 + max(self._encoder.max_model_id, *(token.id for token in outline.added_tokens))
        added = tuple(replace(token, id=token.id + shift) for token in outline.added_tokens)
        tables.outline = replace(outline, added_tokens=added)
        return shift, Encoder(tables)


def _is_markup(token: str) -> bool:
    """Whether a token is more than white space, words, or a sentence's punctuation, which any template's prose has."""
    others = [char for char in token.strip() if unicodedata.category(char)[0] not in "LMN"]
    return not _IN_PROSE.issuperset(others) or len(others) == len(token.strip()) > 1


def _repair(text: str, mask: bytes) -> tuple[str, bytes]:
    """The text without surrogates, and its mask, in which a pair of them is now one character."""
    repaired = repair(text)
    if len(repaired) == len(text):
        return repaired, mask
    seconds = [pair.end() - 1 for pair in _SURROGATE_PAIR.finditer(text)]
    return repaired, b"".join(mask[a + 1 : b] for a, b in zip([-1, *seconds], [*seconds, len(mask)], strict=True))
