"""Editing a vocabulary: a tokenizer's spec becomes a draft, the draft is changed, and a new tokenizer is built."""

from streamtok.editing.editor import VocabularyEditor

__all__ = ["VocabularyEditor"]
