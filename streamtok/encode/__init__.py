"""This package turns text into ids, through added tokens, normalizers, splitters and a model."""

from streamtok.encode._finder import Finder
from streamtok.encode._lists import to_pairs

__all__ = ["Finder", "to_pairs"]
