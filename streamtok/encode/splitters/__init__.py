"""Splitters, which turn normalized text into the pieces that the model encodes one by one."""
