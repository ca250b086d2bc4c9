"""The way from a tokenizer to its editor."""

from typing import TYPE_CHECKING

from streamtok.tokenizer.core import Core

if TYPE_CHECKING:
    from streamtok.editing import VocabularyEditor


class Editing(Core):
    """Editing works on a copy of the vocabulary."""

    def edit(self) -> "VocabularyEditor":
        """An editor that builds new tokenizers from this one, which never changes. For BPE and WordPiece."""
        from streamtok.editing import VocabularyEditor

        return VocabularyEditor(self)
