"""Finds the parts of a `tokenizer.json` that belong to another kind of vocabulary, as some converters write them.

A decoder that cannot undo the vocabulary's spelling is replaced by the one that does, with a warning. A pipeline
that would lose the spaces of every text is refused.
"""

from dataclasses import replace

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.spelling import ALPHABET


def reconciled(whole: spec.Spec) -> spec.Spec:
    """The spec with a decoder that fits its vocabulary."""
    marker, vocab = whole.space_marker(), whole.model.vocab
    byte_level = any(isinstance(part, spec.ByteLevel) for part in whole.splitters)
    if not byte_level and marker != " " and marker not in vocab and ALPHABET[ord(" ")] in vocab:
        raise LoadError(
            f"contradicts itself: it spells a space as {marker!r}, which its byte-level vocabulary lacks, so spaces "
            "would be lost in encoding; use the tokenizer.json that the model's makers published"
        )
    fitting = _fitting_decoders(whole, byte_level, marker)
    if fitting is None:
        return whole
    return replace(whole, decoders=fitting).with_warning(
        "contradicts itself: its decoder does not undo the spelling of its tokens, so streamtok decodes with one that "
        "does, and other libraries may give other text"
    )


def _fitting_decoders(whole: spec.Spec, byte_level: bool, marker: str) -> tuple[spec.Decoder, ...] | None:
    """None if the file's own decoder will do. A file that has none says nothing that could be contradicted."""
    model, decoders = whole.model, whole.decoders
    if not decoders:
        return None
    if byte_level:
        is_wrong = spec.ByteLevelDecoder() not in decoders and not isinstance(model, spec.WordPiece)
        return (spec.ByteLevelDecoder(),) if is_wrong else None
    if decoders != (spec.ByteLevelDecoder(),):
        return None
    if isinstance(model, spec.WordPiece):
        return (spec.WordPieceDecoder(model.continuing_subword_prefix),)
    if marker != " ":
        prefixed = spec.Prepend(marker) in whole.normalizers or any(
            isinstance(part, spec.Metaspace) and part.prepend_scheme != "never" for part in whole.splitters
        )
        unprefixing = (spec.StripDecoder(" ", 1, 0),) if prefixed else ()
        return (spec.Replace(marker, " "), spec.ByteFallback(), spec.Fuse(), *unprefixing)
    return None
