"""Reduces the chain of decoders in a tokenizer's files to what it makes of each token alone.

Decoding from a table needs every token's bytes to be independent of its neighbours. Published chains keep to that,
except at one edge of the text: `▁Hello` is `" Hello"`, but `"Hello"` when it comes first. Other chains are refused.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from streamtok import spec
from streamtok.decode._table import Edge
from streamtok.errors import LoadError
from streamtok.spelling import unspell

Chain = tuple[spec.Decoder, ...]

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_LEADING_SPACE = {spec.Replace(spec.Regex(source), "") for source in (r"(?<!\n)^ ", r"\A ")}
_SPACED_PUNCTUATION = ((" .", "."), (" ?", "?"), (" !", "!"), (" ,", ","), (" ' ", "'"), (" n't", "n't"), (" 'm", "'m"))
_SPACED_CONTRACTIONS = ((" 's", "'s"), (" 've", "'ve"), (" 're", "'re"))
_WORDPIECE_CLEANUP = (*_SPACED_PUNCTUATION, (" do not", " don't"), *_SPACED_CONTRACTIONS)
_needs_cleanup = re.compile("|".join(re.escape(old) for old, _ in _WORDPIECE_CLEANUP)).search


def clean_up_spaces(text: str) -> str:
    """Drop the spaces before punctuation and contractions, as `clean_up_tokenization_spaces` does in transformers."""
    return _replaced(text, _SPACED_PUNCTUATION + _SPACED_CONTRACTIONS)


def _replaced(text: str, pairs: Sequence[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = text.replace(old, new)
    return text


class TokenRules:
    """What a chain makes of single tokens, and the `edge` of the text at which it makes something else of them."""

    def __init__(self, chain: Chain | None, vocab: Collection[str]) -> None:
        self.edge = Edge.NONE
        self._steps: list[tuple[spec.Decoder | None, bool]] = []
        self._add_all(chain, vocab)

    def render(self, tokens: Sequence[str], *, at_edge: bool = False) -> list[bytes]:
        """The bytes of each token, in the middle of a text or at its edge."""
        for step, on_whole_text in self._steps:
            if at_edge or not on_whole_text:
                tokens = _apply(step, tokens, at_edge)
        return [token.encode("utf-8", "surrogateescape") for token in tokens]

    def _add_all(self, chain: Chain | None, vocab: Collection[str]) -> None:
        if chain is None:
            self.edge = Edge.FIRST_TOKEN
            self._steps.append((None, False))
            return
        bytes_joined = all_joined = False
        for step in map(_simplified, chain):
            edge = _edge_of(step, all_joined)
            if all_joined:
                exact = _holds_on_whole_text(step, vocab)
            else:
                exact = not bytes_joined or _holds_on_runs_of_bytes(step, vocab)
            if not exact or (edge and self.edge):
                names = ", ".join(type(part).__name__ for part in chain)
                raise LoadError(f"the decoder chain [{names}] is not supported: {step} would depend on other tokens")
            self.edge = edge or self.edge
            self._steps.append((step, edge == Edge.FIRST_BYTE))
            bytes_joined |= isinstance(step, spec.ByteFallback)
            all_joined |= isinstance(step, spec.Fuse | spec.ByteLevelDecoder)


def _simplified(step: spec.Decoder) -> spec.Decoder:
    """The same step without a regular expression."""
    if not isinstance(step, spec.Replace) or isinstance(step.pattern, str):
        return step
    if re.escape(step.pattern.source).replace("\\ ", " ") == step.pattern.source:
        return replace(step, pattern=step.pattern.source)
    if step in _LEADING_SPACE:
        return spec.StripDecoder(" ", 1, 0)
    raise LoadError(f"the decoder Replace is not supported with the regular expression {step.pattern.source!r}")


def _edge_of(step: spec.Decoder, all_joined: bool) -> Edge:
    match step:
        case spec.WordPieceDecoder() | spec.Metaspace(prepend_scheme="always" | "first"):
            return Edge.FIRST_TOKEN
        case spec.SuffixDecoder():
            return Edge.LAST_TOKEN
        case spec.StripDecoder(start=1) if all_joined:
            return Edge.FIRST_BYTE
    return Edge.NONE


def _holds_on_runs_of_bytes(step: spec.Decoder, vocab: Collection[str]) -> bool:
    """Whether a step does to joined tokens what it does to each."""
    match step:
        case spec.Replace(pattern=str(character)) | spec.Metaspace(replacement=character):
            return _is_never_split(character, vocab)
    return isinstance(step, spec.Fuse)


def _holds_on_whole_text(step: spec.Decoder, vocab: Collection[str]) -> bool:
    if isinstance(step, spec.StripDecoder):
        return step.start <= 1 and not step.stop and _is_never_split(step.content, vocab)
    return not _edge_of(step, True) and _holds_on_runs_of_bytes(step, vocab)


def _is_never_split(text: str, vocab: Collection[str]) -> bool:
    """Whether a text is one character that encoding keeps in one token."""
    return len(text) == 1 and (text.isascii() or text in vocab)


def _apply(step: spec.Decoder | None, tokens: Sequence[str], at_edge: bool) -> Sequence[str]:
    """One step on each token. Bytes that are not yet characters travel as surrogate escapes."""
    match step:
        case None if not at_edge:
            return [" " + token for token in tokens]
        case spec.Replace(pattern=str(old), content=new) if old:
            return [token.replace(old, new) for token in tokens]
        case spec.Metaspace(replacement=old, prepend_scheme=scheme):
            new = "" if at_edge and scheme != "never" else " "
            return [token.replace(old, new) for token in tokens]
        case spec.SuffixDecoder(suffix=suffix):
            return [token.replace(suffix, "" if at_edge else " ") for token in tokens]
        case spec.ByteFallback():
            return [_fallback_byte(token) if len(token) == len("<0x00>") else token for token in tokens]
        case spec.ByteLevelDecoder():
            return [(unspell(token) or token.encode()).decode("utf-8", "surrogateescape") for token in tokens]
        case spec.StripDecoder():
            return [_stripped(token, step) if step.content in token else token for token in tokens]
        case spec.WordPieceDecoder(prefix=prefix, cleanup=cleanup):
            if not at_edge:
                tokens = [token[len(prefix) :] if token.startswith(prefix) else " " + token for token in tokens]
            if cleanup:
                return [_replaced(token, _WORDPIECE_CLEANUP) if _needs_cleanup(token) else token for token in tokens]
    return tokens


def _fallback_byte(token: str) -> str:
    match = _BYTE_TOKEN.fullmatch(token)
    return bytes.fromhex(match[1]).decode("utf-8", "surrogateescape") if match else token


def _stripped(token: str, step: spec.StripDecoder) -> str:
    token = token[: step.start].lstrip(step.content) + token[step.start :]
    keep = max(len(token) - step.stop, 0)
    return token[:keep] + token[keep:].rstrip(step.content)
