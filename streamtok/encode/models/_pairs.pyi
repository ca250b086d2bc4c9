from array import array
from typing import TypeAlias

Numbers: TypeAlias = array[int] | memoryview

class PairTable:
    def __init__(self, buckets: Numbers, slots: Numbers, products: Numbers, priorities: Numbers) -> None: ...

def is_rising(numbers: array[int]) -> bool: ...
def hash_pairs(
    lefts: array[int], rights: array[int], numbers: array[int] | None = None
) -> tuple[array[int], array[int]]: ...
