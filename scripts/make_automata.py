"""Write the automata of the most used splitters, so that no load has to compile them: python scripts/make_automata.py

Run it after a change to those splitters, to the compiler in `streamtok/patterns/` or to the Unicode tables.
"""

import zlib

from streamtok.encode.splitters.automata import compile_runs
from streamtok.encode.splitters.catalogue import SEPARATION, STORED_FILE, stored_name
from streamtok.encode.splitters.dividers import MASKS
from streamtok.spec import Regex, Split
from streamtok.tables.packing import pack


def stored_automata():
    runs = [[Split(Regex(part)) if isinstance(part, str) else part for part in name] for name in [*MASKS, [SEPARATION]]]
    stored = {}
    for version_2 in (False, True):
        runs = [run for run in runs if stored_name(run, version_2) not in stored]
        for run, automata in zip(runs, compile_runs(runs, version_2), strict=True):
            stored[stored_name(run, version_2)] = pack(automata)
    return stored


if __name__ == "__main__":
    STORED_FILE.write_bytes(pack({name: zlib.compress(data, 9) for name, data in stored_automata().items()}))
