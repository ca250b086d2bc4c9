"""The kernel that writes an event, against `json`."""

import itertools
import json

from streamtok.chat.apis._frames import Frame
from tests.support import generated_texts


def test_any_text_stays_one_line_of_json():
    frame = Frame(b'{"a":', b"}")
    every = "".join(map(chr, [*range(0x2100), 0xFFFF, 0x10FFFF]))
    for text in ["", every, "\xc2", "\u2028", "a\x85", *generated_texts(300)]:
        if text == text.encode(errors="replace").decode():
            line = frame(text).decode()
            assert json.loads(line) == {"a": text}
            assert line.splitlines() == [line]


def test_each_event_takes_the_next_number():
    for first in (0, 9, 2**63):
        frame = Frame(b"[", b",", b"]", itertools.count(first))
        assert [json.loads(frame(text)) for text in "ab"] == [["a", first], ["b", first + 1]]
