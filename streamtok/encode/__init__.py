"""This package turns text into ids, through added tokens, normalizers, splitters and a model."""

from streamtok.encode._finder import Finder

__all__ = ["Finder"]
