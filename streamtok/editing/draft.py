"""Holds a vocabulary while it is being edited, and turns it back into a spec.

A token is in the model, or is an added token that is matched in the text, or both. An id is never given out twice.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from streamtok.editing.notation import Notation, as_text
from streamtok.editing.rules import MergeRules
from streamtok.encode.encoder import Encoder
from streamtok.encode.models.merges import listed_merges
from streamtok.spec import BPE, MAX_TOKEN_ID, AddedToken, Config, Slot, Spec, Unigram


class Draft:
    """The tokens and merges of a spec, open to change. The `encoder` is the spec's, for the stages before the model."""

    def __init__(self, spec: Spec, encoder: Encoder) -> None:
        if isinstance(spec.model, Unigram):
            raise ValueError("a Unigram vocabulary cannot be edited; only BPE and WordPiece can")
        self.original = spec
        self.model = spec.model
        self.notation = Notation(spec, spec.model)
        self.rules = MergeRules(listed_merges(spec), self.notation)
        self.vocab = dict(spec.model.vocab)
        self.spellings = {token_id: spelling for spelling, token_id in self.vocab.items()}
        self.added = {token.id: token for token in spec.added_tokens}
        self.added_ids = {token.content: token.id for token in spec.added_tokens}
        self._second_names = [token for token in spec.added_tokens if self.added[token.id] != token]
        self.normalize: Callable[[str], str] = encoder.normalize
        self._encoder = encoder
        # Where text is not split into words, `ignore_merges` finds a token only if it is the whole text.
        splits_words = len(encoder.pre_tokenize(encoder.normalize("a b"))) > 1
        self.looks_up_words = isinstance(spec.model, BPE) and spec.model.ignore_merges and splits_words
        self.first_new_id = self._next_id = max(self.ids(), default=-1) + 1

    def __len__(self) -> int:
        return len(self.spellings) + sum(token_id not in self.spellings for token_id in self.added)

    def ids(self) -> list[int]:
        """Every id, in order."""
        return sorted(self.spellings.keys() | self.added.keys())

    def id_of(self, data: bytes) -> int | None:
        """The id of a token. An added token wins over the model's, as it does in encoding."""
        if (text := as_text(data)) in self.added_ids:
            return self.added_ids[text]
        return next((self.vocab[found] for found in self.notation.spellings(data) if found in self.vocab), None)

    def bytes_of(self, token_id: int) -> bytes | None:
        """The bytes of a token."""
        if token_id in self.added:
            return self.added[token_id].content.encode()
        return self.notation.to_bytes(self.spellings[token_id]) if token_id in self.spellings else None

    def is_one_piece(self, spelling: str) -> bool:
        """Whether a token's text gets through the normalizer and the splitter unchanged and unsplit."""
        return self.notation.is_one_piece(spelling, self._encoder)

    def check_room(self, count: int) -> None:
        """Refuse an edit that may need more new ids than are left."""
        if self._next_id + count > MAX_TOKEN_ID + 1:
            raise ValueError(f"ids end at {MAX_TOKEN_ID:,}; remove tokens, build(compact=True) and edit the result")

    def new_id(self) -> int:
        """The next id."""
        self.check_room(1)
        self._next_id += 1
        return self._next_id - 1

    def put(self, spelling: str, token_id: int) -> int:
        """Put a token into the model."""
        self.vocab[spelling], self.spellings[token_id] = token_id, spelling
        return token_id

    def match(self, token: AddedToken) -> int:
        """Have a token matched in the text."""
        self.added[token.id], self.added_ids[token.content] = token, token.id
        return token.id

    def unmatch(self, token_id: int) -> None:
        """Stop matching a token in the text."""
        if token := self.added.pop(token_id, None):
            for name in (token, *(other for other in self._second_names if other.id == token_id)):
                del self.added_ids[name.content]
            self._second_names = [other for other in self._second_names if other.id != token_id]

    def discard(self, token_id: int) -> None:
        """Take a token out, but not its merges."""
        self.unmatch(token_id)
        if token_id in self.spellings:
            del self.vocab[self.spellings.pop(token_id)]

    def to_spec(self, id_map: Mapping[int, int]) -> Spec:
        """The spec as edited, with every id translated."""
        original = self.original
        model = replace(self.model, vocab={self.spellings[i]: new for i, new in id_map.items() if i in self.spellings})
        if isinstance(model, BPE):
            # A merge of a token that is only ever matched in the text has no place in the model.
            vocab, join = self.vocab, self.notation.join
            merges = [pair for pair in self.rules if pair[0] in vocab and pair[1] in vocab and join(*pair) in vocab]
            model = replace(model, merges=merges, ranks=None)
        matched = sorted([*self._second_names, *self.added.values()], key=lambda token: token.id)
        added = tuple(replace(token, id=id_map[token.id]) for token in matched)
        were_special = {token.content for token in original.added_tokens if token.special}
        now_special = [token.content for token in added if token.special and token.content not in were_special]
        named = tuple(dict.fromkeys([*original.config.additional_special_tokens, *now_special]))
        single, pair = (_translated(slots, id_map) for slots in (original.framing.single, original.framing.pair))
        return replace(
            original,
            model=model,
            added_tokens=added,
            framing=replace(original.framing, single=single, pair=pair),
            config=replace(self._renumbered_config(id_map), additional_special_tokens=named),
        )

    def _renumbered_config(self, id_map: Mapping[int, int]) -> Config:
        config = self.original.config
        eos = config.special_tokens.get("eos_token", "")
        ends = {*config.stop_token_ids, self.added_ids.get(eos, self.vocab.get(eos))}
        moved = {old for old in ends if old is not None and id_map[old] != old}
        return replace(
            config,
            stop_token_ids=tuple(id_map[old] for old in config.stop_token_ids),
            former_stop_token_ids=tuple(sorted(moved.union(config.former_stop_token_ids))),
        )


def _translated(slots: tuple[Slot, ...], id_map: Mapping[int, int]) -> tuple[Slot, ...]:
    return tuple(
        replace(slot, content=id_map[slot.content]) if isinstance(slot.content, int) else slot for slot in slots
    )
