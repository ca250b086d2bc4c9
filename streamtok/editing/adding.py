"""Adds tokens and merges to a draft, such that encoding gives a new token and decoding gives its text back.

A new token goes into the model if the model will find it unaided: a word in WordPiece, a character in BPE. Otherwise
it becomes an added token, which is matched in the text. Where that would not work, BPE gets merges that lead to it.
"""

from dataclasses import replace

from streamtok.editing.draft import Draft
from streamtok.editing.notation import as_text
from streamtok.spec import BPE, MAX_SOUGHT_CHARS, AddedToken, Prepend, WordPiece
from streamtok.spelling import unspell

_MAX_GROWN_SYMBOLS = 256


class Adder:
    """Adds to a draft. What it refuses leaves the draft as it was."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._prepends = any(isinstance(part, Prepend) for part in draft.original.normalizers)
        self._by_normal_form = {draft.normalize(t.content): t.id for t in draft.added.values() if t.normalized}
        self._matched_first = {token.content for token in draft.added.values() if not token.normalized}

    def add_special(self, data: bytes) -> int:
        """Add a special token, or make one of a token that is there."""
        draft, text = self._draft, as_text(_checked(data))
        token_id = draft.id_of(data)
        if token_id is not None and token_id in draft.added:
            return draft.match(replace(draft.added[token_id], special=True))
        if text is None or self._decodes_wrongly(text):
            raise ValueError(f"{_shown(data)} would not decode to itself as a special token; spell it in ASCII")
        if token_id is not None and draft.spellings[token_id] != text:
            raise ValueError(f"{_shown(data)} is an ordinary token that cannot be made special; choose another text")
        self._matched_first.add(text)
        return draft.match(AddedToken(draft.new_id() if token_id is None else token_id, text, special=True))

    def add_token(self, data: bytes) -> int:
        """Add an ordinary token."""
        draft, text = self._draft, as_text(_checked(data))
        if (token_id := draft.id_of(data)) is not None:
            return token_id
        spelling = draft.notation.spell(data)
        if spelling is None:
            raise ValueError(f"{data!r} is not UTF-8; only a byte-level vocabulary can hold such a token")
        if text is None:
            return self._grow(spelling)
        if self._is_found_unaided(spelling):
            return draft.put(spelling, draft.new_id())
        if not self._can_match(text):
            return self._grow(spelling)
        normal = draft.normalize(text)
        if not normal:
            raise ValueError(f"the normalizer leaves nothing of {text!r}; add it with special=True to keep it")
        token_id = self._by_normal_form.get(normal)
        token_id = token_id if token_id in draft.added else draft.id_of(normal.encode())
        return self._match(text) if token_id is None else token_id

    def add_merge(self, left: bytes, right: bytes) -> int:
        """Add a merge after all others, and the token that it makes."""
        draft = self._draft
        if not isinstance(draft.model, BPE):
            raise ValueError("WordPiece has no merges; add the whole token with add_token()")
        pair = self._operand(left), self._operand(right)
        if not draft.notation.can_follow(pair[1]):
            raise ValueError(f"the right side of a merge must start with {draft.model.continuing_subword_prefix!r}")
        product = draft.notation.join(*pair)
        data = _checked(draft.notation.to_bytes(product))
        token_id = draft.id_of(data)
        if product in draft.notation.fallbacks or (token_id in draft.added and draft.added[token_id].special):
            raise ValueError(f"no merge may make {product!r}, or plain text would encode to that special token")
        if token_id is None:
            text = as_text(data)
            # The model never sees a side that is matched in the text, so the whole has to be matched there too.
            if text and self._can_match(text) and any(draft.id_of(side) in draft.added for side in (left, right)):
                token_id = self._match(text)
            else:
                token_id = draft.put(product, draft.new_id())
        draft.rules.append(pair)
        for spelling in (*pair, product):
            self._hand_to_model(spelling)
        return token_id

    def _operand(self, data: bytes) -> str:
        draft = self._draft
        token_id = draft.id_of(data)
        if token_id is None:
            raise ValueError(f"{_shown(data)} is not in the vocabulary; add it, or the merges that make it, first")
        spelling = draft.spellings.get(token_id) or draft.notation.spell(data) or ""
        if spelling in draft.notation.fallbacks or (token_id in draft.added and draft.added[token_id].special):
            raise ValueError(f"{_shown(data)} is a special or fallback token, which cannot merge; use add_token()")
        return spelling

    def _hand_to_model(self, spelling: str) -> None:
        """Put an added token into the model's vocabulary too, so that merges can refer to it.

        If this editor added the token and the merges now make it, it is no longer matched in the text.
        """
        draft = self._draft
        token_id = draft.id_of(draft.notation.to_bytes(spelling))
        if token_id is None or token_id not in draft.added or draft.vocab.get(spelling, token_id) != token_id:
            return
        if token_id >= draft.first_new_id and draft.rules.makes(spelling) and draft.is_one_piece(spelling):
            draft.unmatch(token_id)
            draft.put(spelling, token_id)
        elif draft.added[token_id].content == spelling:
            draft.put(spelling, token_id)

    def _is_found_unaided(self, spelling: str) -> bool:
        draft = self._draft
        longest = draft.model.max_input_chars_per_word if isinstance(draft.model, WordPiece) else 1
        return len(draft.notation.stem(spelling)) <= longest and draft.is_one_piece(spelling)

    def _can_match(self, text: str) -> bool:
        """Whether this text would work as an added token.

        A normalizer that puts a space before a text also puts one before each added token. So a token that starts with
        a space would match only after two.
        """
        if self._prepends and text.startswith(" "):
            return False
        return not (self._decodes_wrongly(text) or self._decodes_wrongly(self._draft.normalize(text)))

    def _decodes_wrongly(self, text: str) -> bool:
        """A byte-level decoder takes an added token for a spelling if it can: the `é` of `café` for the byte E9."""
        return self._draft.notation.byte_level and unspell(text) not in (None, text.encode())

    def _match(self, text: str) -> int:
        # Tokens that are not normalized are cut out first, so only another such token can hold one.
        normalized = not any(map(text.__contains__, self._matched_first))
        token_id = self._draft.match(AddedToken(self._draft.new_id(), text, normalized=normalized))
        if normalized:
            self._by_normal_form[self._draft.normalize(text)] = token_id
        return token_id

    def _grow(self, spelling: str) -> int:
        """Add a token with the merges, and the tokens between, that lead to it from what its symbols make today."""
        draft, notation = self._draft, self._draft.notation
        data, symbols = notation.to_bytes(spelling), notation.symbols(spelling)
        text = as_text(data)
        if (
            not isinstance(draft.model, BPE)
            or len(symbols) > _MAX_GROWN_SYMBOLS
            or (text and (not draft.is_one_piece(spelling) or any(map(text.__contains__, self._matched_first))))
            or any(symbol not in draft.vocab and len(notation.to_bytes(symbol)) == 1 for symbol in symbols)
        ):
            raise ValueError(
                f"this tokenizer could give {_shown(data)} only by merges, and none can make it; "
                f"add it word by word, each of at most {_MAX_GROWN_SYMBOLS} bytes"
            )
        draft.check_room(2 * len(symbols))
        token_id = draft.put(spelling, draft.new_id())
        for symbol in symbols:
            if symbol not in draft.vocab:
                draft.put(symbol, draft.new_id())
        while len(parts := draft.rules.parts(spelling)) > 1:
            draft.rules.append((parts[-2], parts[-1]))
            product = notation.join(parts[-2], parts[-1])
            self._hand_to_model(product)
            if product not in draft.vocab:
                draft.put(product, draft.new_id())
        return token_id


def _checked(data: bytes) -> bytes:
    if not 0 < len(data) <= MAX_SOUGHT_CHARS:
        raise ValueError(f"a token must have from 1 to {MAX_SOUGHT_CHARS:,} bytes, not {len(data):,}")
    return data


def _shown(data: bytes) -> str:
    return repr(as_text(data) or data)
