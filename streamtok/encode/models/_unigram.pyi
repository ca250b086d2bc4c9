from streamtok.encode.models._model import Model

class UnigramKernel(Model):
    def __init__(
        self,
        trie: memoryview,
        scores: memoryview[float],
        byte_ids: memoryview,
        unknown: int,
        unknown_score: float,
        single_precision: bool,
    ) -> None: ...
