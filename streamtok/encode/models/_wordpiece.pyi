from streamtok.encode.models._model import Model

class WordPieceKernel(Model):
    def __init__(self, trie: memoryview, prefix: str, unknown: int, max_chars: int) -> None: ...
