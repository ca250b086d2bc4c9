"""Tables are a compiled tokenizer. This package lays them out as one flat image, and caches that image on disk."""

from streamtok.tables.image import Sections, Tables

__all__ = ["Sections", "Tables"]
