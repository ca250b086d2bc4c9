"""Turns a list of tokens with scores, as SentencePiece and GGUF files hold it, into a spec.

As in SentencePiece, the character map is applied, extra spaces go, a first space is added, and spaces become `▁`.
Control tokens become special tokens, and the text after each gains a first space of its own, as in chat prompts.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_scores, numbered

SPACE = "▁"


class Kind(IntEnum):
    """The types of tokens, numbered alike in both formats."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


@dataclass(frozen=True)
class ScoredVocab:
    """Tokens, scores and kinds by id, and how text is prepared for them."""

    tokens: Sequence[str]
    scores: Sequence[float]
    kinds: Sequence[int]
    charsmap: bytes = b""
    add_dummy_prefix: bool = True
    remove_extra_whitespaces: bool = False
    charsmap_name: str = ""

    def of_kind(self, *kinds: Kind) -> dict[str, int]:
        """The part of the vocabulary that is of these kinds."""
        return {self.tokens[i]: i for i, kind in enumerate(self.kinds) if kind in kinds}


def bpe_spec(scored: ScoredVocab) -> spec.Spec:
    """Neighbours merge into the normal piece with the highest score. User-defined pieces are cut out first."""
    vocab, scores = numbered(scored.tokens), checked_scores(scored.scores, "the vocabulary")
    normal, user_defined = scored.of_kind(Kind.NORMAL), scored.of_kind(Kind.USER_DEFINED)
    rank_of = {score: rank for rank, score in enumerate(sorted(set(scores), reverse=True))}
    added = _special(scored, vocab)
    splitters: tuple[spec.Splitter, ...] = ()
    # A token that is matched in normalized text is normalized itself, which a dummy prefix would spoil.
    cut_by_pattern = bool(user_defined) and scored.add_dummy_prefix
    if cut_by_pattern:
        longest_first = sorted(user_defined, key=len, reverse=True)
        splitters = (spec.Split(spec.Regex("|".join(map(_escaped, longest_first)))),)
    else:
        added += tuple(spec.AddedToken(vocab[token], token, normalized=True) for token in user_defined)
    model = spec.BPE(
        vocab,
        ranks={token: rank_of[scores[i]] for token, i in normal.items()},
        ignore_merges=cut_by_pattern,
        byte_fallback=Kind.BYTE in scored.kinds,
        unk_token=next(iter(scored.of_kind(Kind.UNKNOWN)), None),
        fuse_unk=True,
    )
    return spec.Spec(model, added, _normalizers(scored), splitters, decoders=space_decoders(scored.add_dummy_prefix))


def unigram_spec(scored: ScoredVocab) -> spec.Spec:
    """Text is covered by normal and user-defined pieces. Sums run over the whole text, so it has no splitter."""
    vocab, scores = numbered(scored.tokens), list(checked_scores(scored.scores, "the vocabulary"))
    for i, kind in enumerate(scored.kinds):
        if kind == Kind.USER_DEFINED:
            scores[i] = 0.1 * (len(scored.tokens[i].encode()) - 1)
        elif kind != Kind.NORMAL:
            scores[i] = spec.UNUSABLE_SCORE
    model = spec.Unigram(
        vocab,
        scores,
        unk_id=next(iter(scored.of_kind(Kind.UNKNOWN).values()), None),
        byte_fallback=Kind.BYTE in scored.kinds,
        as_sentencepiece=True,
    )
    return spec.Spec(
        model, _special(scored, vocab), _normalizers(scored), decoders=space_decoders(scored.add_dummy_prefix)
    )


def roles_of(tokens: Sequence[str], ids: Mapping[str, int | None]) -> dict[str, str]:
    """The tokens of those roles that have an id."""
    for role, token_id in ids.items():
        if token_id is not None and token_id >= len(tokens):
            raise LoadError(f"gives its {role} the id {token_id}, but has only {len(tokens)} tokens")
    return {role: tokens[i] for role, i in ids.items() if i is not None}


def space_decoders(first_space: bool) -> tuple[spec.Decoder, ...]:
    """The decoders for tokens whose spaces are `▁`. `first_space` says that encoding adds one, which then goes."""
    steps = (spec.Replace(SPACE, " "), spec.ByteFallback(), spec.Fuse())
    return (*steps, spec.StripDecoder(" ", 1, 0)) if first_space else steps


def with_first_space_only(whole: spec.Spec) -> spec.Spec:
    """The spec in which the start of a text gains a space, and the text after a special token does not."""
    if whole.normalizers[0] != spec.Prepend(SPACE):
        return whole
    first_only = spec.Metaspace(prepend_scheme="first", split=False)
    return replace(whole, normalizers=(), splitters=(first_only, *whole.splitters))


def _special(scored: ScoredVocab, vocab: Mapping[str, int]) -> tuple[spec.AddedToken, ...]:
    control = scored.of_kind(Kind.CONTROL, Kind.UNKNOWN)
    return tuple(spec.AddedToken(vocab[token], token, special=True) for token in control if token)


def _normalizers(scored: ScoredVocab) -> tuple[spec.Normalizer, ...]:
    steps: list[spec.Normalizer] = []
    if scored.charsmap:
        for token in scored.of_kind(Kind.USER_DEFINED):
            folded = token.casefold() if scored.charsmap_name.endswith("_cf") else token
            if not token.isprintable() or unicodedata.normalize("NFKC", folded) != token:
                raise LoadError(f"shields the piece {token[:40]!r} from its normalizer, which is not supported")
        steps.append(spec.Precompiled(scored.charsmap, longest_match=True))
    if scored.remove_extra_whitespaces:
        steps += [spec.Replace(spec.Regex(" {2,}"), " "), spec.Replace(spec.Regex(rf"\A |[ {SPACE}]+\z"), "")]
    if scored.add_dummy_prefix:
        steps.append(spec.Prepend(SPACE))
    return (*steps, spec.Replace(" ", SPACE))


def _escaped(literal: str) -> str:
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", literal)
