from array import array

from streamtok.encode._engine import Chain, Engine
from streamtok.encode._turns import TurnCache
from streamtok.encode._veto import Veto
from streamtok.encode.stages import Stages

class Preparer:
    engine: Engine
    chain: Chain
    def __init__(self, stages: Stages, engine: Engine, turns: TurnCache | None) -> None: ...
    def encode(
        self, text: str, continues: bool = False, veto: Veto | None = None, salt: str | None = None
    ) -> array[int]: ...
    def encode_to_list(
        self, text: str, continues: bool = False, veto: Veto | None = None, salt: str | None = None
    ) -> list[int]: ...
