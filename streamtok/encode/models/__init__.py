"""The models, which turn pieces into ids: BPE, WordPiece and Unigram."""
