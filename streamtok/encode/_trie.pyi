from collections.abc import Mapping

def build_trie(values: Mapping[str, int]) -> bytes:
    """The section of a trie that maps each string of `values`, except the empty one, to its number."""
