from array import array
from typing import TypeAlias

Numbers: TypeAlias = array[int] | memoryview

class PairTable:
    def __init__(self, buckets: Numbers, slots: Numbers, products: Numbers, priorities: Numbers) -> None: ...

def hash_pairs(lefts: array[int], rights: array[int]) -> tuple[array[int], array[int]]: ...
