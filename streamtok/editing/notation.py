"""Converts between a token's bytes, which users see, and its spelling in a model's vocabulary.

    b" the" is `Ġthe` in byte-level BPE and `▁the` in SentencePiece's, where b"\\n" may be `<0x0A>`.

A mark of a token's place in its word, such as `##` or `</w>`, counts as part of its bytes.
"""

from collections.abc import Container

from streamtok.encode.encoder import Encoder
from streamtok.spec import BPE, ByteLevel, Spec, WordPiece
from streamtok.spelling import byte_token, spell, unspell


def as_text(data: bytes) -> str | None:
    """The text of these bytes, or None if they are not UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


class Notation:
    """How one model spells its tokens."""

    def __init__(self, spec: Spec, model: BPE | WordPiece) -> None:
        self.byte_level = any(isinstance(part, ByteLevel) for part in spec.splitters)
        self._space = spec.space_marker()
        self._prefix = model.continuing_subword_prefix
        self._suffix = model.end_of_word_suffix if isinstance(model, BPE) else ""
        falls_back = isinstance(model, BPE) and model.byte_fallback
        self.fallbacks = {byte_token(byte): bytes([byte]) for byte in range(256) if falls_back}

    def spell(self, data: bytes) -> str | None:
        """The spelling of an ordinary token, or None if this model has none for these bytes."""
        if self.byte_level:
            return spell(data)
        text = as_text(data)
        return None if text is None else text.replace(" ", self._space)

    def spellings(self, data: bytes) -> list[str]:
        """Every spelling that these bytes may have in a vocabulary, the usual one first."""
        found = [self.spell(data)]
        if self.fallbacks and len(data) == 1:
            found.append(byte_token(data[0]))
        if self.byte_level and (text := as_text(data)) and unspell(text) is None:
            found.append(text)
        return [spelling for spelling in found if spelling is not None]

    def to_bytes(self, spelling: str) -> bytes:
        """The bytes of a token of the model."""
        if self.byte_level:
            return unspell(spelling) or spelling.encode()
        return self.fallbacks.get(spelling) or spelling.replace(self._space, " ").encode()

    def stem(self, spelling: str) -> str:
        """A spelling without the marks of its place."""
        stem = spelling.removeprefix(self._prefix) or spelling
        return stem.removesuffix(self._suffix) or stem

    def symbols(self, spelling: str) -> list[str]:
        """The symbols from which merges would make a token."""
        stem = self.stem(spelling)
        symbols = [self._prefix + character for character in stem] if self._prefix else list(stem)
        if stem and not spelling.startswith(symbols[0]):
            symbols[0] = stem[0]
        if stem and self._suffix and spelling.endswith(stem + self._suffix):
            symbols[-1] += self._suffix
        return symbols

    def join(self, left: str, right: str) -> str:
        """The token that a merge makes."""
        return left + right.removeprefix(self._prefix)

    def can_follow(self, spelling: str) -> bool:
        """Whether a token can be the right side of a merge."""
        return spelling.startswith(self._prefix)

    def is_one_piece(self, spelling: str, encoder: Encoder) -> bool:
        """Whether a token's text gets through the normalizer and the splitter unchanged and unsplit."""
        stem = self.stem(spelling)
        text = as_text(self.to_bytes(stem))
        pieces = encoder.pre_tokenize(encoder.normalize(text)) if text else []
        return len(pieces) == 1 and pieces[0][0].endswith(stem)  # Some pipelines put a space first.

    def is_base(self, spelling: str, vocab: Container[str]) -> bool:
        """Whether a token is of the base alphabet: one byte, or one character that its bytes cannot stand in for."""
        if spelling in self.fallbacks:
            return True
        if len(self.stem(spelling)) != 1:
            return False
        data = self.to_bytes(spelling)
        return len(data) == 1 or not self.fallbacks or any(byte_token(byte) not in vocab for byte in data)
