"""Keeps a streamtok tokenizer in step with the `tokenizers.Tokenizer` that `transformers` expects to find.

Libraries read and change that object: they add tokens, set a post-processor, or hand it to a grammar engine. So a real
one is made when it is first asked for, and from then on it is the *description*: it never encodes for us, but says what
our kernels are to do. After anyone may have changed it, the next call looks, and compiles it again if it differs.
"""

import copy
import io
import json
import os
import sys
import threading
from typing import Any

import tokenizers

from streamtok import LoadError, Tokenizer

# A translation model's class goes back and forth between the post-processors of two languages.
_KEPT_COMPILATIONS = 4
# The first setting of each kind of model is a number or None, and is the one that `_is_same_model` changes.
_MODEL_SETTINGS = {
    tokenizers.models.BPE: (
        *("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix"),
        *("fuse_unk", "byte_fallback", "ignore_merges"),
    ),
    tokenizers.models.WordPiece: ("max_input_chars_per_word", "unk_token", "continuing_subword_prefix"),
    tokenizers.models.Unigram: ("nbest_size", "alpha"),
}
_SAMPLED_TOKENS = 16

LOCK = threading.RLock()
"""Guards all that this integration changes. A fork waits for it, so that no child inherits half a compilation."""
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


class Compiled:
    """A streamtok tokenizer, and the variants of it that some calls need."""

    def __init__(self, tok: Tokenizer) -> None:
        self.tok = self._padding = tok
        self.special_counts = tok.num_special_tokens_to_add(pair=False), tok.num_special_tokens_to_add(pair=True)
        self.has_type_ids_of_zero = not any(tok.create_token_type_ids_from_sequences([0]))
        self._bare: Tokenizer | None = None

    def padding_with(self, pad_id: int) -> Tokenizer:
        """The tokenizer with this pad token."""
        twin = self._padding
        if twin.pad_token_id != pad_id:
            twin = copy.copy(self.tok)
            twin.pad_token_id = pad_id
            self._padding = twin
        return twin

    @property
    def without_added_tokens(self) -> Tokenizer:
        """The tokenizer to which every added token is plain text."""
        with LOCK:
            if self._bare is None:
                document = json.loads(self.tok.to_json()) | {"added_tokens": [], "post_processor": None}
                self._bare = _load(json.dumps(document))
            return self._bare


class Backend:
    """Starts from a streamtok tokenizer with its added tokens, or from a description."""

    def __init__(self, source: Any, added_tokens: dict[int, Any] | None = None) -> None:
        is_ours = isinstance(source, Tokenizer)
        self._compiled = self._original = Compiled(source) if is_ours else None
        self._description: Any = None if is_ours else source
        self._added_tokens = added_tokens or {}
        self._compilations: dict[tuple[object, ...], Compiled] = {}
        self._may_differ = not is_ours
        self._was_lent = False
        self._settings: tuple[object, ...] = ()
        self._model: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Mere use must not change the pickle, because `datasets` finds its cached results by a hash of it.
        if self._original is not None and self.compiled() is self._original:
            return type(self), (self._original.tok, self._added_tokens)
        return type(self), (self._description,)

    def compiled(self) -> Compiled:
        """What encodes and decodes now. A description that we cannot follow exactly is a `LoadError`."""
        # A caller may have kept a part, such as the normalizer, and can change that without the description.
        if self._may_differ or (self._was_lent and self._settings != _settings(self._description)):
            with LOCK:
                self._follow()
        assert self._compiled is not None
        return self._compiled

    def lend(self) -> Any:
        """The description, for a caller who may change it."""
        with LOCK:
            if self._description is None:
                assert self._compiled is not None
                self._description = tokenizers.Tokenizer.from_str(self._compiled.tok.to_json())
                self._compilations[self._fingerprint()] = self._compiled
            self._may_differ = self._was_lent = True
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
        self._may_differ = True
        fingerprint = self._fingerprint()
        self._compiled = self._compilations.pop(fingerprint, None) or _compile(self._description)
        self._compilations[fingerprint] = self._compiled
        if len(self._compilations) > _KEPT_COMPILATIONS:
            del self._compilations[next(iter(self._compilations))]
        self._settings = _settings(self._description)
        # Whoever still holds the description can change it without asking again. If nobody does, its only references
        # are this object's attribute and the argument of `getrefcount`.
        self._may_differ = sys.getrefcount(self._description) > 2

    def _fingerprint(self) -> tuple[object, ...]:
        """All that can be changed in the description. A vocabulary changes only with a new model, or by training."""
        description = self._description
        if not _is_same_model(self._model, description.model):
            self._model = description.model
        size = description.get_vocab_size(False)
        return (
            self._model,
            size,
            *map(self._model.id_to_token, range(size - 1, -1, -(size // _SAMPLED_TOKENS) - 1)),
            _state(description.normalizer),
            repr(description.get_added_tokens_decoder()),
            *_settings(description),
        )


def _settings(description: Any) -> tuple[object, ...]:
    """All that can be changed through the parts of a description. A character map cannot, and is slow to read."""
    model, normalizer = description.model, description.normalizer
    steps = normalizer if isinstance(normalizer, tokenizers.normalizers.Sequence) else [normalizer]
    stages = [*steps, description.pre_tokenizer, description.post_processor, description.decoder]
    return (
        *[_state(stage) for stage in stages if not isinstance(stage, tokenizers.normalizers.Precompiled)],
        *[getattr(model, name) for name in _MODEL_SETTINGS.get(type(model), ())],
    )


def _state(stage: Any) -> object:
    try:
        return None if stage is None else stage.__getstate__()
    except Exception as error:  # `tokenizers` raises nothing more specific.
        raise LoadError(f"backend_tokenizer has a part that is written in Python: {error}") from None


def _is_same_model(known: Any, model: Any) -> bool:
    """Whether two objects are handles of one model, which `tokenizers` does not say.

    Comparing vocabularies would take up to 50 ms a call. So a harmless setting is changed for a moment through one
    handle, and looked for through the other.
    """
    if type(known) is not type(model) or type(model) not in _MODEL_SETTINGS:
        return False
    name = _MODEL_SETTINGS[type(model)][0]
    value = getattr(known, name)
    if getattr(model, name) != value:
        return False
    setattr(known, name, 0 if value is None else value + 1)
    try:
        return bool(getattr(model, name) != value)
    finally:
        setattr(known, name, value)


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
