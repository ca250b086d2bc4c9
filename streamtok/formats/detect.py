"""Picks the reader for a file and returns its checked spec. The content decides; the suffix only words an error.

The readers of the rarer formats are imported on use, since importing them all would slow every first load.
"""

import re
from pathlib import PurePath
from typing import Literal

from streamtok.errors import LoadError
from streamtok.formats.checks import check_added_tokens, check_sought_tokens
from streamtok.formats.fields import Fields
from streamtok.formats.settings.apply import with_options_alone, with_settings, with_switches
from streamtok.formats.settings.options import BERT, Options
from streamtok.formats.settings.read import Settings, read_settings
from streamtok.formats.sources import GGUF_MAGIC, File, Source, blame
from streamtok.formats.tokenizer_json.parse import parsed
from streamtok.formats.tokenizer_json.read import read_tokenizer_json
from streamtok.formats.vocab_files import read_vocab_json, read_vocab_txt
from streamtok.spec import Spec, WordPiece

_BOM = rb"(?:\xef\xbb\xbf)?"
_JSON_START = re.compile(_BOM + rb'\s*\{\s*"(?![\r\n])')
_RANKS_START = re.compile(_BOM + rb"\s*[A-Za-z0-9+/]+=*[ \t]+[0-9]+\s")
_FIRST_PIECE = re.compile(rb"\n[\x80-\xff]*[\x00-\x7f]\n.{1,200}?\x15", re.DOTALL)

_Container = Literal["gguf", "json", "ranks", "sentencepiece", "lines"]


def read_spec(source: Source, options: Options) -> Spec:
    """The spec of a source in any format."""
    settings = read_settings(source.companions, options)
    with blame(source.main.name):
        container = _container(source.main)
        spec, is_complete = _read(container, source, settings, options)
        _check_options_apply(options, container, spec)
        spec = with_settings(spec, settings, believe_ids=not is_complete)
        if is_complete:
            spec = with_options_alone(spec, settings, options)
        else:
            spec = with_switches(spec, settings.switches(), options)
        check_sought_tokens(spec)
        check_added_tokens(spec)
    return spec


def _container(file: File) -> _Container:
    data, suffix = file.data, PurePath(file.name).suffix.lower()
    if not data or data.isspace():
        raise LoadError("is empty")
    if data.startswith(GGUF_MAGIC):
        return "gguf"
    if _JSON_START.match(data):
        return "json"
    if _RANKS_START.match(data):
        return "ranks"
    if _FIRST_PIECE.match(data):
        return "sentencepiece"
    if suffix == ".gguf":
        raise LoadError("does not start as a GGUF file does")
    by_suffix: dict[str, _Container] = {".json": "json", ".tiktoken": "ranks", ".model": "sentencepiece"}
    return by_suffix.get(suffix, "lines")


def _read(container: _Container, source: Source, settings: Settings, options: Options) -> tuple[Spec, bool]:
    """The spec, and whether its file states the whole pipeline, so that switches in the settings do not count."""
    data = source.main.data
    match container:
        case "gguf":
            from streamtok.formats.gguf.reader import read_gguf

            return read_gguf(data), False
        case "ranks":
            from streamtok.formats.ranks import read_ranks

            return read_ranks(data, options, settings), False
        case "sentencepiece":
            from streamtok.formats.sentencepiece import read_sentencepiece

            return read_sentencepiece(data, settings), False
        case "lines":
            return read_vocab_txt(data, settings), False
    root = parsed(data)
    if _has_object(root, "config") and "vocab" in root:
        from streamtok.formats.tekken import read_tekken

        return read_tekken(root), False
    if type(next(iter(root.values.values()), None)) is int and not _has_object(root, "model"):
        return read_vocab_json(root, source.companions.get("merges.txt"), settings), False
    return read_tokenizer_json(root), True


def _has_object(root: Fields, key: str) -> bool:
    return isinstance(root.values.get(key), dict)


def _check_options_apply(options: Options, container: _Container, spec: Spec) -> None:
    """An option that would be ignored is an error, since the caller expects other ids."""
    for name, value in options.items():
        if name in ("pattern", "special_tokens") and container != "ranks":
            raise LoadError(f"is not a rank file, so {name}= does not apply")
        if name in BERT and value and not isinstance(spec.model, WordPiece):
            raise LoadError(f"is not a WordPiece tokenizer, so {name}= does not apply")
