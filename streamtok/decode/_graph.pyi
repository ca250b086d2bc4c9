from streamtok.decode.graph import State

class DeltaMaker:
    def __init__(self, kind: type, text_field: str, /, **constants: object) -> None: ...

class CompiledState:
    def __init__(self, name: str, state: State, tokens: dict[int, str]) -> None: ...
