"""Write the automata of the most used splitters, so that no load has to compile them: python scripts/make_automata.py

Run it after a change to those splitters, to the compiler in `streamtok/patterns/` or to the Unicode tables.
"""

import zlib

from streamtok.encode.splitters.automata import compile_runs
from streamtok.encode.splitters.catalogue import SEPARATION, STORED_FILE
from streamtok.encode.splitters.dividers import MASKS, name_of
from streamtok.spec import Regex, Split
from streamtok.tables.packing import pack


def stored_automata():
    runs = [[Split(Regex(part)) if isinstance(part, str) else part for part in name] for name in [*MASKS, [SEPARATION]]]
    return {pack(name_of(run)): pack(automata) for run, automata in zip(runs, compile_runs(runs), strict=True)}


if __name__ == "__main__":
    STORED_FILE.write_bytes(pack({name: zlib.compress(data, 9) for name, data in stored_automata().items()}))
