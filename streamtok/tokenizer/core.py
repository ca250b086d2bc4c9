"""The state behind every group of `Tokenizer` methods."""

import copy
from typing import Self

from streamtok.decode.decoder import Decoder
from streamtok.encode.encoder import Encoder
from streamtok.spec import Config
from streamtok.tables import Tables


class Core:
    """Shared, immutable tables, and a config of one's own that assignments replace as a whole."""

    def __init__(self, tables: Tables, config: Config | None = None) -> None:
        if not isinstance(tables, Tables):
            raise TypeError("load a tokenizer with Tokenizer.from_pretrained(), .from_file() or .builtin()")
        self._tables = tables
        self._config = config or tables.outline.config
        self._encoder = Encoder(tables)
        self._decoder = Decoder(tables)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def _with_config(self, config: Config) -> Self:
        twin = copy.copy(self)
        twin._config = config
        return twin
