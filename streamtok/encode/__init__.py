"""This package turns text into ids, through added tokens, normalizers, splitters and a model."""

from streamtok.encode._finder import Finder
from streamtok.encode._lists import to_pairs
from streamtok.encode._text import repair
from streamtok.encode._trace import find_tokens
from streamtok.encode._veto import Veto

__all__ = ["Finder", "Veto", "find_tokens", "repair", "to_pairs"]
