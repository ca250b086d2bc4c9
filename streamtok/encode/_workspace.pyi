from streamtok.encode.models._model import Model

class Workspace:
    def __init__(self, model: Model, cache_bytes: int) -> None: ...
