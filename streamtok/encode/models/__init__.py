"""A model turns one piece of text into ids. There are three: BPE, WordPiece and Unigram."""
