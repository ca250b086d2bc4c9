"""`VocabularyEditor`, the public class for editing. It checks arguments, and leaves the rules to `editing`."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Self, SupportsIndex

from streamtok.editing.adding import Adder
from streamtok.editing.blank import blank_bpe, blank_wordpiece
from streamtok.editing.draft import Draft
from streamtok.editing.removing import remove
from streamtok.loading import compile_spec
from streamtok.tokenizer import Tokenizer, pipeline_of


class VocabularyEditor:
    """Removes and adds tokens and merges, and builds a new tokenizer. The one that it started from never changes.

    Get one from `tok.edit()`, or from `bpe()` or `wordpiece()`. A token is plain text or `bytes`: `" the"`, never
    `"Ġthe"`. In WordPiece, `"##ing"` continues a word. An edit that raises changes nothing.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        if not isinstance(tokenizer, Tokenizer):
            raise TypeError("get an editor from tok.edit(), VocabularyEditor.bpe() or VocabularyEditor.wordpiece()")
        pipeline = pipeline_of(tokenizer)
        self._draft = Draft(replace(pipeline.runner.tables.spec(), config=pipeline.config), pipeline.runner.encoder)
        self._adder = Adder(self._draft)
        self._id_map: dict[int, int] | None = None

    @classmethod
    def bpe(cls, *, lowercase: bool = False, max_length: int | None = None) -> Self:
        """Start byte-level BPE from the 256 bytes, `[CLS]`, `[SEP]`, `[PAD]`, `[UNK]` and `[MASK]`.

        The tokenizer will put `[CLS]` and `[SEP]` around a text, and truncate to `max_length`.
        """
        return cls(Tokenizer(compile_spec(blank_bpe(lowercase, max_length))))

    @classmethod
    def wordpiece(cls, *, lowercase: bool = False, max_length: int | None = None) -> Self:
        """Start WordPiece from `[CLS]`, `[SEP]`, `[PAD]`, `[UNK]` and `[MASK]`, with BERT's pipeline.

        The tokenizer will put `[CLS]` and `[SEP]` around a text, and truncate to `max_length`.
        """
        return cls(Tokenizer(compile_spec(blank_wordpiece(lowercase, max_length))))

    def __len__(self) -> int:
        return len(self._draft)

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str | bytes) and self.token_to_id(token) is not None

    def token_to_id(self, token: str | bytes) -> int | None:
        """The id of a token, or None."""
        try:
            return self._draft.id_of(_to_bytes(token))
        except UnicodeEncodeError:  # No token holds a surrogate.
            return None

    def id_to_token(self, token_id: SupportsIndex) -> bytes | None:
        """The bytes of a token, or None."""
        return self._draft.bytes_of(operator.index(token_id))

    @property
    def merge_rule_count(self) -> int:
        """The number of merges."""
        return len(self._draft.rules)

    @property
    def merge_rules(self) -> list[tuple[bytes, bytes]]:
        """A new list of the merges, the first to apply first."""
        to_bytes = self._draft.notation.to_bytes
        return [(to_bytes(left), to_bytes(right)) for left, right in self._draft.rules]

    def add_token(self, token: str | bytes, *, special: bool = False) -> int:
        """Add a token that encoding will give for its text, and return its id: the existing one, if there is one.

        New ids start above the tokenizer's `max_token_id`. `special=True` also makes an existing token special.

        >>> editor = Tokenizer.builtin().edit()
        >>> editor.add_token("<|tool|>", special=True)
        856
        >>> editor.build().encode("<|tool|>")
        [856]
        """
        data = _to_bytes(token)
        return self._adder.add_special(data) if special else self._adder.add_token(data)

    def add_merge_rule(self, left: str | bytes, right: str | bytes) -> int:
        """Add a merge of two tokens, to apply after all others. The merged token is added too; its id is returned.

        >>> editor = VocabularyEditor.bpe()
        >>> token_id = editor.add_merge_rule("h", "i")
        >>> editor.build().tokenize("hi!")
        ['hi', '!']
        """
        return self._adder.add_merge(_to_bytes(left), _to_bytes(right))

    def remove_token(self, token: str | bytes) -> bool:
        """Remove a token as `remove_where` does. False if it is not there, is special, or is of the base alphabet.

        >>> editor = Tokenizer.builtin().edit()
        >>> editor.remove_token(" the"), editor.remove_token("a")
        (True, False)
        """
        token_id = self.token_to_id(token)
        return token_id is not None and bool(remove(self._draft, [token_id]))

    def remove_where(self, predicate: Callable[[bytes], object]) -> list[int]:
        """Remove each token whose bytes satisfy `predicate`, and every merge that makes or uses it.

        Tokens that encoding can then no longer give go too. Special tokens and the base alphabet stay.
        Returns the ids of all that went, in order. The bytes of a token need not be UTF-8.

        >>> editor = Tokenizer.builtin().edit()
        >>> removed = editor.remove_where(lambda token: len(token) > 1)
        >>> editor.build().tokenize("the end")
        ['t', 'h', 'e', 'Ġ', 'e', 'n', 'd']
        """
        draft = self._draft
        return remove(draft, [token_id for token_id in draft.ids() if predicate(draft.bytes_of(token_id) or b"")])

    def build(self, *, compact: bool = False) -> Tokenizer:
        """A new tokenizer. Ids stay as they are, unless `compact` numbers them from 0, in order and without holes.

        >>> editor = Tokenizer.builtin().edit()
        >>> removed = editor.remove_where(lambda token: len(token) > 1)
        >>> editor.build().eos_token_id, editor.build(compact=True).eos_token_id
        (855, 258)
        """
        ids = self._draft.ids()
        id_map = dict(zip(ids, range(len(ids)) if compact else ids, strict=True))
        tokenizer = Tokenizer(compile_spec(self._draft.to_spec(id_map)))
        self._id_map = id_map
        return tokenizer

    @property
    def id_map(self) -> dict[int, int]:
        """From the id of each token here to its id in the tokenizer that was built last, in order."""
        if self._id_map is None:
            raise AttributeError("id_map is known once build() has been called")
        return self._id_map


def _to_bytes(token: str | bytes) -> bytes:
    if isinstance(token, str):
        return token.encode()
    if isinstance(token, bytes):
        return token
    raise TypeError(f"a token must be a str or bytes, not {type(token).__name__}")
