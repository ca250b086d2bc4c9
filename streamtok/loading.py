"""Turns a tokenizer's files, or a spec, into tables.

Readers and compilers are imported only when the table cache has no entry, which keeps a cached load fast.
"""

import warnings
from dataclasses import replace
from pathlib import Path

from streamtok.errors import LoadError
from streamtok.formats.settings.options import Options
from streamtok.formats.sources import Source, blame
from streamtok.spec import Spec
from streamtok.tables import Tables
from streamtok.tables.cache import cached
from streamtok.tables.packing import unpack


def load_source(source: Source, options: Options) -> Tables:
    """The tables of a tokenizer's files."""

    def build() -> Tables:
        from streamtok.formats.detect import read_spec

        spec = read_spec(source, options)
        with blame(source.main.name):
            return _compiled(spec)

    names = [Path(source.main.name).suffix, *source.companions]
    files = [source.main, *source.companions.values()]
    tables = cached([ascii((names, options)).encode(), *(file.data for file in files)], build)
    for warning in tables.outline.warnings:
        warnings.warn(f"{source.main.name}: {warning}", stacklevel=3)
    return tables


def load_packed(outline: bytes, model: bytes) -> Tables:
    """The tables of a spec that was packed in two parts."""
    return cached([outline, model], lambda: _compiled(replace(unpack(outline), model=unpack(model))))


def compile_spec(spec: Spec) -> Tables:
    """Build every table that a tokenizer needs. What cannot be done exactly is a `LoadError` that names the part."""
    from streamtok.decode.table import compile_decoder
    from streamtok.encode.models.sections import compile_model
    from streamtok.encode.normalizers import Normalizer
    from streamtok.encode.splitters.catalogue import compile_splitters

    version_2 = spec.version_2_rules
    sections = compile_model(spec) | compile_decoder(spec, Normalizer(spec.normalizers, version_2).apply)
    return Tables.assemble(spec, {**sections, "splitters": compile_splitters(spec.splitters, version_2)})


def _compiled(spec: Spec) -> Tables:
    try:
        return compile_spec(spec)
    except UnicodeEncodeError as error:
        around = error.object[max(error.start - 20, 0) : error.end + 20]
        raise LoadError(f"has half of a surrogate pair, which is not text, in {around!r}") from None
