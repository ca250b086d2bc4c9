"""Looking up tokens, ids, special tokens and the options that a tokenizer was built with.

Added tokens are looked up first: they win over the model's, and finding one does not unpack the vocabulary.
"""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self, SupportsIndex, overload

from streamtok.formats.settings.options import ROLES
from streamtok.spec import BPE, BertNormalizer, BertSplit, Lowercase, StripAccents, Unigram, WordPiece
from streamtok.tokenizer.core import Core


class _Role:
    """The token that plays a role, such as `eos_token`; `None` if there is none. Assign any token of the vocabulary."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._role = name

    @overload
    def __get__(self, tok: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tok: "Vocabulary", owner: type) -> str | None: ...
    def __get__(self, tok: "Vocabulary | None", owner: type) -> Self | str | None:
        return self if tok is None else tok._config.special_tokens.get(self._role)

    def __set__(self, tok: "Vocabulary", token: str | None) -> None:
        tok._assign(self._role, token)


class _RoleId:
    """The id of the token that plays a role, such as `eos_token_id`; `None` if there is none. It can be assigned."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._role = name.removesuffix("_id")

    @overload
    def __get__(self, tok: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tok: "Vocabulary", owner: type) -> int | None: ...
    def __get__(self, tok: "Vocabulary | None", owner: type) -> Self | int | None:
        if tok is None:
            return self
        token = tok._config.special_tokens.get(self._role)
        return None if token is None else tok._id_of(token)

    def __set__(self, tok: "Vocabulary", token_id: int | None) -> None:
        tok._assign(self._role, None if token_id is None else tok._known_token(token_id))


class Vocabulary(Core):
    """Tokens are spelled as in `tokenizer.json`: `Ġthe`, `▁the`, `##ing`."""

    bos_token, bos_token_id = _Role(), _RoleId()
    eos_token, eos_token_id = _Role(), _RoleId()
    unk_token, unk_token_id = _Role(), _RoleId()
    sep_token, sep_token_id = _Role(), _RoleId()
    pad_token, pad_token_id = _Role(), _RoleId()
    cls_token, cls_token_id = _Role(), _RoleId()
    mask_token, mask_token_id = _Role(), _RoleId()

    @property
    def kind(self) -> Literal["bpe", "wordpiece", "unigram"]:
        """The kind of model."""
        model = self._tables.outline.model
        return "bpe" if isinstance(model, BPE) else "wordpiece" if isinstance(model, WordPiece) else "unigram"

    @property
    def vocab_size(self) -> int:
        """The number of tokens in the model, without the added ones. `len(tok)` counts those too."""
        return self._encoder.vocab_size

    @property
    def max_token_id(self) -> int:
        """The highest id. Ids may have holes, so size an embedding by this and not by `len(tok)`."""
        return max(self._encoder.max_model_id, max(self._added_tokens, default=-1))

    def __len__(self) -> int:
        if self._encoder.max_model_id + 1 == self.vocab_size:
            return self.vocab_size + sum(token_id >= self.vocab_size for token_id in self._added_tokens)
        return self.vocab_size + sum(token not in self._tables.vocab for token in self._added_ids)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.kind}, {len(self):,} tokens>"

    def __bool__(self) -> bool:
        return True

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and self._id_of(token) is not None

    def get_vocab(self, with_added_tokens: bool = True) -> dict[str, int]:
        """A new dict from each token to its id."""
        return {**self._tables.vocab, **(self._added_ids if with_added_tokens else {})}

    def get_added_vocab(self) -> dict[str, int]:
        """A new dict from each added token to its id."""
        return dict(self._added_ids)

    @overload
    def convert_tokens_to_ids(self, tokens: str) -> int | None: ...  # type: ignore[overload-overlap]
    @overload
    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int | None]: ...
    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> int | list[int | None] | None:
        """The id of a token, or of each. One that is not in the vocabulary gives `unk_token_id`."""
        if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
            return self._id_or_unknown(tokens)
        return [self._id_or_unknown(token) for token in tokens]

    @overload
    def convert_ids_to_tokens(self, ids: int, *, skip_special_tokens: bool = False) -> str | None: ...
    @overload
    def convert_ids_to_tokens(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> list[str | None]: ...
    def convert_ids_to_tokens(self, ids: Any, *, skip_special_tokens: bool = False) -> str | list[str | None] | None:
        """The token of an id, or of each in a list, array or tensor. One that is not in the vocabulary gives `None`."""
        if hasattr(ids, "tolist"):
            ids = ids.tolist()
        if isinstance(ids, int):
            return self._token_of(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self._token_of(token_id) for token_id in map(operator.index, ids) if token_id not in skipped]

    def convert_tokens_to_string(self, tokens: Iterable[str]) -> str:
        """The text of tokens, as `decode` gives it for their ids."""
        ids = [-1 if token_id is None else token_id for token_id in map(self._id_or_unknown, tokens)]
        return self._decoder.table.decode(ids, False, "replace")

    @property
    def special_tokens_map(self) -> dict[str, str]:
        """The token of each role that has one, such as `{"eos_token": "</s>"}`."""
        tokens = self._config.special_tokens
        return {role: tokens[role] for role in (*ROLES, *tokens) if role in tokens}

    @property
    def all_special_tokens(self) -> list[str]:
        """The tokens that have a role, then the config's additional special tokens, each once."""
        return list(dict.fromkeys([*self.special_tokens_map.values(), *self._config.additional_special_tokens]))

    @property
    def all_special_ids(self) -> list[int]:
        """The ids of `all_special_tokens`."""
        return [token_id for token_id in map(self._id_of, self.all_special_tokens) if token_id is not None]

    @property
    def im_start_id(self) -> int | None:
        """The id of ChatML's `<|im_start|>`."""
        return self._id_of("<|im_start|>")

    @property
    def im_end_id(self) -> int | None:
        """The id of ChatML's `<|im_end|>`."""
        return self._id_of("<|im_end|>")

    @property
    def eod_id(self) -> int | None:
        """The id of `<|endoftext|>`, which ends a document."""
        return self._id_of("<|endoftext|>")

    @property
    def do_lower_case(self) -> bool:
        """Whether text is lowered."""
        bert = self._bert_normalizer
        return Lowercase() in self._tables.outline.normalizers or (bert is not None and bert.lowercase)

    @property
    def strip_accents(self) -> bool | None:
        """Whether accents are dropped. In BERT, `None` means that this follows `do_lower_case`."""
        if StripAccents() in self._tables.outline.normalizers:
            return True
        return False if self._bert_normalizer is None else self._bert_normalizer.strip_accents

    @property
    def tokenize_chinese_chars(self) -> bool:
        """Whether each Chinese character is a word of its own, as in BERT."""
        return self._bert_normalizer is not None and self._bert_normalizer.handle_chinese_chars

    @property
    def do_basic_tokenize(self) -> bool:
        """Whether text is split at punctuation as well as at white space, as in BERT."""
        return BertSplit() in self._tables.outline.splitters

    @property
    def continuing_subword_prefix(self) -> str | None:
        """What marks a token that continues a word, such as `##`; `None` if nothing does."""
        model = self._tables.outline.model
        if isinstance(model, WordPiece):
            return model.continuing_subword_prefix
        return None if isinstance(model, Unigram) else model.continuing_subword_prefix or None

    @property
    def max_input_chars_per_word(self) -> int | None:
        """WordPiece makes a longer word one unknown token; `None` for other models."""
        model = self._tables.outline.model
        return model.max_input_chars_per_word if isinstance(model, WordPiece) else None

    @property
    def _bert_normalizer(self) -> BertNormalizer | None:
        return next((part for part in self._tables.outline.normalizers if isinstance(part, BertNormalizer)), None)

    @cached_property
    def _added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self._tables.outline.added_tokens}

    @cached_property
    def _added_tokens(self) -> dict[int, str]:
        return {token.id: token.content for token in self._tables.outline.added_tokens}

    @cached_property
    def _model_tokens(self) -> dict[int, str]:
        return {token_id: token for token, token_id in self._tables.vocab.items()}

    def _id_of(self, token: str) -> int | None:
        return self._added_ids[token] if token in self._added_ids else self._tables.vocab.get(token)

    def _id_or_unknown(self, token: object) -> int | None:
        if not isinstance(token, str):
            raise TypeError(f"a token must be a str, not {type(token).__name__}")
        token_id = self._id_of(token)
        return self.unk_token_id if token_id is None else token_id

    def _token_of(self, token_id: int) -> str | None:
        return self._added_tokens[token_id] if token_id in self._added_tokens else self._model_tokens.get(token_id)

    def _known_token(self, token_id: SupportsIndex) -> str:
        token = self._token_of(operator.index(token_id))
        if token is None:
            raise ValueError(f"id {token_id} is not in the vocabulary, whose highest id is {self.max_token_id}")
        return token

    def _assign(self, role: str, token: str | None) -> None:
        tokens = {name: other for name, other in self._config.special_tokens.items() if name != role}
        if token is not None:
            if not isinstance(token, str):
                raise TypeError(f"{role} must be a str, not {type(token).__name__}; assign an id to {role}_id")
            if token not in self:
                raise ValueError(
                    f"{role}={token!r} is not in the vocabulary; choose a token that is, or add it with tok.edit()"
                )
            tokens[role] = token
        self._config = replace(self._config, special_tokens=tokens)
