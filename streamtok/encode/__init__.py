"""This package turns text into ids, through added tokens, normalizers, splitters and a model."""
