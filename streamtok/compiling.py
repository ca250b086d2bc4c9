"""Compiles a spec into tables, by joining the sections that its model and its decoder need."""

from streamtok.decode.table import compile_decoder
from streamtok.encode.models.sections import compile_model
from streamtok.encode.normalizers import Normalizer
from streamtok.encode.splitters.catalogue import compile_splitters
from streamtok.spec import Spec
from streamtok.tables import Tables


def compile_spec(spec: Spec) -> Tables:
    """Build every table that a tokenizer needs. What cannot be done exactly is a `LoadError` that names the part."""
    version_2 = spec.version_2_rules
    sections = compile_model(spec) | compile_decoder(spec, Normalizer(spec.normalizers, version_2).apply)
    return Tables.assemble(spec, {**sections, "splitters": compile_splitters(spec.splitters, version_2)})
