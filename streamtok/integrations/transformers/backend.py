"""Keeps a streamtok tokenizer in step with the `tokenizers.Tokenizer` that `transformers` expects to find.

Libraries read and change that object: they add tokens, set a post-processor, or hand it to a grammar engine. So a real
one is made when it is first asked for, and from then on it is the *description*: it never encodes for us, but says what
our kernels are to do. After anyone may have changed it, the next call looks, and compiles it again if it differs.
"""

import copy
import io
import json
import sys
import threading
from functools import cached_property
from typing import Any

import tokenizers

from streamtok import LoadError, Tokenizer

# A translation model's class goes back and forth between the post-processors of two languages.
_KEPT_COMPILATIONS = 4
_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_MODEL_SETTINGS = (
    *("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", "byte_fallback"),
    *("ignore_merges", "max_input_chars_per_word", "alpha", "nbest_size"),
)


class Compiled:
    """A streamtok tokenizer, and the variants of it that some calls need."""

    def __init__(self, tok: Tokenizer) -> None:
        self.tok = self._padding = tok
        self.special_counts = tok.num_special_tokens_to_add(pair=False), tok.num_special_tokens_to_add(pair=True)

    def padding_with(self, pad_id: int) -> Tokenizer:
        """The tokenizer with this pad token."""
        twin = self._padding
        if twin.pad_token_id != pad_id:
            twin = copy.copy(self.tok)
            twin.pad_token_id = pad_id
            self._padding = twin
        return twin

    @cached_property
    def has_type_ids_of_zero(self) -> bool:
        """Whether every token of a lone text, and of those around it, has the type id 0."""
        return not any(self.tok.create_token_type_ids_from_sequences([0]))

    @cached_property
    def without_added_tokens(self) -> Tokenizer:
        """The tokenizer to which every added token is plain text."""
        return _load(json.dumps(json.loads(self.tok.to_json()) | {"added_tokens": [], "post_processor": None}))


class Backend:
    """Starts from a streamtok tokenizer with its added tokens, or from a description."""

    def __init__(self, source: Any, added_tokens: dict[int, Any] | None = None) -> None:
        is_ours = isinstance(source, Tokenizer)
        self._compiled = self._original = Compiled(source) if is_ours else None
        self._description = None if is_ours else source
        self._added_tokens = added_tokens or {}
        self._compilations: dict[tuple[object, ...], Compiled] = {}
        self._may_differ = not is_ours
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Mere use must not change the pickle, because `datasets` finds its cached results by a hash of it.
        if self._original is not None and self.compiled() is self._original:
            return type(self), (self._original.tok, self._added_tokens)
        return type(self), (self._description,)

    def compiled(self) -> Compiled:
        """What encodes and decodes now. A description that we cannot follow exactly is a `LoadError`."""
        if self._may_differ:
            with self._lock:
                self._follow()
        assert self._compiled is not None
        return self._compiled

    def lend(self) -> Any:
        """The description, for a caller who may change it."""
        with self._lock:
            if self._description is None:
                assert self._compiled is not None
                self._description = tokenizers.Tokenizer.from_str(self._compiled.tok.to_json())
                self._compilations[_fingerprint(self._description)] = self._compiled
            self._may_differ = True
            return self._description

    # Look-ups ask the description if there is one, so that adding tokens in a loop compiles nothing.

    def id_of(self, token: str) -> int | None:
        """The id of a token; `None` if there is none."""
        if self._description is not None:
            return self._description.token_to_id(token)  # type: ignore[no-any-return]
        tok = self.compiled().tok
        return tok.convert_tokens_to_ids(token) if token in tok or not isinstance(token, str) else None

    def tokens_of(self, ids: list[int]) -> list[str | None]:
        """The token of each id; `None` where there is none."""
        if self._description is not None:
            return list(map(self._description.id_to_token, ids))
        return self.compiled().tok.convert_ids_to_tokens(ids)

    def vocab(self) -> dict[str, int]:
        """A new dict from each token to its id."""
        return (self.compiled().tok if self._description is None else self._description).get_vocab()

    def size(self, *, with_added_tokens: bool) -> int:
        """The number of tokens."""
        if self._description is not None:
            return int(self._description.get_vocab_size(with_added_tokens))
        tok = self.compiled().tok
        return len(tok) if with_added_tokens else tok.vocab_size

    def added_tokens(self) -> dict[int, Any]:
        """A new `AddedToken` for the id of each added token, in order."""
        if self._description is not None:
            return dict(self._description.get_added_tokens_decoder())
        return {token_id: tokenizers.AddedToken(**flags) for token_id, flags in self._added_tokens.items()}

    def _follow(self) -> None:
        fingerprint = _fingerprint(self._description)
        self._compiled = self._compilations.pop(fingerprint, None) or _compile(self._description)
        self._compilations[fingerprint] = self._compiled
        if len(self._compilations) > _KEPT_COMPILATIONS:
            del self._compilations[next(iter(self._compilations))]
        # Whoever still holds the description can change it without asking again. Ours and the argument's make two.
        self._may_differ = sys.getrefcount(self._description) > 2


def _fingerprint(description: Any) -> tuple[object, ...]:
    """All that can be changed in a description. The model's vocabulary cannot, short of replacing the model."""
    model, size = description.model, description.get_vocab_size(False)
    try:
        stages = [stage and stage.__getstate__() for stage in (getattr(description, name) for name in _STAGES)]
    except Exception as error:  # `tokenizers` raises nothing more specific.
        raise LoadError(f"backend_tokenizer has a part that is written in Python: {error}") from None
    return (
        *stages,
        repr(description.get_added_tokens_decoder()),
        (type(model), size, model.id_to_token(size // 2), model.id_to_token(max(size - 1, 0))),
        *(getattr(model, name, None) for name in _MODEL_SETTINGS),
    )


def _compile(description: Any) -> Compiled:
    text = description.to_str()
    if isinstance(description.model, tokenizers.models.Unigram):
        # These are the scores in use. Rounding them as for a file would change last bits, which break ties.
        document = json.loads(text)
        document["model"]["streamtok"] = {"exact_scores": True}
        text = json.dumps(document)
    tok = _load(text)
    added = {token.content: token_id for token_id, token in description.get_added_tokens_decoder().items()}
    if tok.get_added_vocab() != added:
        raise LoadError("backend_tokenizer numbers its added tokens in a way that tokenizer.json cannot state")
    return Compiled(tok)


def _load(document: str) -> Tokenizer:
    file = io.BytesIO(document.encode())
    file.name = "backend_tokenizer"
    return Tokenizer.from_file(file)
