"""Parses a large JSON file that may be a `tokenizer.json`, without making an object for each of its merges.

The merges are cut out of the text, and a random string takes their place. If parsing then finds that string at
`model.merges`, the right list was cut out. Otherwise the file is parsed as it is.
"""

import os
import re
from contextlib import suppress

from streamtok.errors import LoadError
from streamtok.formats.fields import Fields, object_of
from streamtok.formats.tokenizer_json._merges import flatten_merges
from streamtok.tables.merge_list import MergeList

_KEY = b'"merges"'
_BEFORE_LIST = re.compile(rb"\s*:\s*(?=\[)")


def parsed(data: bytes) -> Fields:
    """As `object_of`, except that `model.merges` is a `MergeList` if it has one of its usual forms."""
    if (start := _start_of_merges(data)) and (found := flatten_merges(memoryview(data)[start:])):
        (flat, size), stand_in = found, os.urandom(16).hex()
        with suppress(LoadError, UnicodeDecodeError):  # Parsing the whole names the fault at its true place.
            flat.decode()
            root = object_of(b'%s"%s"%s' % (data[:start], stand_in.encode(), data[start + size :]))
            if isinstance(model := root.values.get("model"), dict) and model.get("merges") == stand_in:
                model["merges"] = MergeList(flat)
                return root
    return object_of(data)


def _start_of_merges(data: bytes) -> int | None:
    at = 0
    while (at := data.find(_KEY, at + 1)) > 0:
        if gap := _BEFORE_LIST.match(data, at + len(_KEY)):
            return gap.end()
    return None
