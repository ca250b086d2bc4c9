"""This package turns text into ids, through added tokens, normalizers, splitters and a model."""

from streamtok.encode._finder import Finder
from streamtok.encode._lists import to_pairs
from streamtok.encode._text import repair

__all__ = ["Finder", "repair", "to_pairs"]
