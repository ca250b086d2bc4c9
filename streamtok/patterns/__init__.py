"""Split patterns as text: the known ones, and the dialects of Oniguruma and tiktoken."""
