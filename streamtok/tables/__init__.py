"""A compiled tokenizer: its flat image, the packing of specs into it, and the cache that keeps images on disk."""

from streamtok.tables.image import Sections, Tables

__all__ = ["Sections", "Tables"]
