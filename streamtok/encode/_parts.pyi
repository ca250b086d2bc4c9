from streamtok.encode._engine import Chain, Parts
from streamtok.encode.added import Veto
from streamtok.encode.stages import Stages

class Preparer:
    chain: Chain
    def __init__(self, stages: Stages) -> None: ...
    def parts(self, text: str, continues: bool = False, veto: Veto | None = None) -> Parts: ...
