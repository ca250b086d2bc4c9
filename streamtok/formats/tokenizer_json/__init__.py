"""Reads and writes `tokenizer.json`, the file in which the `tokenizers` library stores a whole tokenizer."""
