"""This module compiles any model into sections of the tables, and opens the kernel that reads them."""

from array import array
from typing import NamedTuple

from streamtok.encode._trie import build_trie
from streamtok.encode.models import _unigram, _wordpiece
from streamtok.encode.models._model import Model
from streamtok.encode.models._spellings import Spellings, pack_spellings
from streamtok.encode.models.alphabet import fallback_ids
from streamtok.encode.models.bpe import compile_bpe, open_bpe
from streamtok.errors import LoadError
from streamtok.spec import BPE, UNUSABLE_SCORE, Spec, Unigram, WordPiece
from streamtok.tables import Tables
from streamtok.tables.packing import pack, unpack

_UNKNOWN_PENALTY = 10.0  # How far below the least likely token SentencePiece scores an unknown character.


class OpenModel(NamedTuple):
    """A model's kernel, and what the stages before it need to know."""

    kernel: Model
    vocab_size: int
    max_id: int
    on_bytes: bool
    joins: bytes
    spellings: Spellings


def compile_model(spec: Spec) -> dict[str, bytes]:
    """The sections of the spec's model."""
    model = spec.model
    if isinstance(model, BPE):
        sections = compile_bpe(model, spec.splitters)
    elif isinstance(model, WordPiece):
        sections = _compile_wordpiece(model)
    else:
        sections = _compile_unigram(model)
    max_id = max(model.vocab.values(), default=-1)
    sections["model.spellings"], sections["model.starts"] = pack_spellings(model.vocab, max_id + 1)
    return {**sections, "model.sizes": pack((len(model.vocab), max_id))}


def open_model(tables: Tables) -> OpenModel:
    """The model of these tables."""
    model = tables.outline.model
    vocab_size, max_id = unpack(tables["model.sizes"])
    spellings = Spellings(tables["model.spellings"], tables["model.starts"].cast("I"))
    if isinstance(model, BPE):
        on_bytes, joins = unpack(tables["bpe.options"])["on_bytes"], bytes(tables.get("bpe.joins") or b"")
        return OpenModel(open_bpe(tables), vocab_size, max_id, on_bytes, joins, spellings)
    kernel: Model
    if isinstance(model, WordPiece):
        kernel = _wordpiece.WordPieceKernel(tables["wordpiece.trie"], *unpack(tables["wordpiece.options"]))
    else:
        scores, byte_ids = tables["unigram.scores"].cast("d"), tables["unigram.byte_ids"].cast("I")
        kernel = _unigram.UnigramKernel(tables["unigram.trie"], scores, byte_ids, *unpack(tables["unigram.options"]))
    return OpenModel(kernel, vocab_size, max_id, on_bytes=False, joins=b"", spellings=spellings)


def token_widths(model: BPE | WordPiece | Unigram, opened: OpenModel) -> bytes:
    """By id, the bytes of text that a token covers, as far as its spelling tells. See `Spellings.widths`."""
    if opened.on_bytes:
        return opened.spellings.widths(True, b"", [])
    if isinstance(model, WordPiece):
        return opened.spellings.widths(False, model.continuing_subword_prefix.encode(), [model.unk_token.encode()])
    if isinstance(model, Unigram):
        unknown = opened.spellings.spell(array("I", [model.unk_id or 0]), {})[0]
    elif model.continuing_subword_prefix or model.end_of_word_suffix:
        return b"\0"
    else:
        unknown = model.unk_token
    irregular = [b"<0x"] if unknown is None else [b"<0x", unknown.encode()]
    return opened.spellings.widths(False, b"", irregular, isinstance(model, BPE) and "<0x" not in (unknown or ""))


def _compile_wordpiece(model: WordPiece) -> dict[str, bytes]:
    if model.unk_token not in model.vocab:
        raise LoadError(f"model.unk_token: {model.unk_token!r} is not in the vocabulary")
    options = (model.continuing_subword_prefix, model.vocab[model.unk_token], model.max_input_chars_per_word)
    return {"wordpiece.trie": build_trie(model.vocab), "wordpiece.options": pack(options)}


def _compile_unigram(model: Unigram) -> dict[str, bytes]:
    if model.unk_id is None or not 0 <= model.unk_id < len(model.scores):
        raise LoadError("model.unk_id: a Unigram model needs an unknown token, to encode any text")
    if model.as_sentencepiece:
        scores = array("d", iter(array("f", model.scores)))
        usable = {token: number for token, number in model.vocab.items() if scores[number] != UNUSABLE_SCORE}
        lowest = min(map(scores.__getitem__, usable.values()), default=0)
    else:
        scores = array("d", iter(model.scores) if model.exact_scores else map(_as_tokenizers_reads, model.scores))
        usable, lowest = dict(model.vocab), min(scores)
    return {
        "unigram.trie": build_trie(usable),
        "unigram.scores": scores.tobytes(),
        "unigram.byte_ids": fallback_ids(model.vocab, model.byte_fallback).tobytes(),
        "unigram.options": pack((model.unk_id, lowest - _UNKNOWN_PENALTY, model.as_sentencepiece)),
    }


def _as_tokenizers_reads(score: float) -> float:
    """Its JSON parser rounds the digits and then scales them. That can change the last bit, which breaks ties."""
    digits, _, exponent = repr(float(score)).partition("e")
    whole, _, fraction = digits.partition(".")
    significand, scale = float(whole + fraction), int(exponent or 0) - len(fraction)
    return significand / float(f"1e{-scale}") if scale < 0 else significand * float(f"1e{scale}")
