import string

import pytest
import unicodedata2
from tokenizers import pre_tokenizers

from streamtok import unicode
from streamtok.patterns import charsets

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def test_the_classes_of_patterns_are_those_of_unicode_16():
    by_category = {"Lu": 1, "Lt": 1, "Ll": 2, "L": 3, "M": 4, "N": 5, "P": 6, "S": 7, "Z": 8}
    categories = map(unicodedata2.category, map(chr, range(0x110000)))
    expected = bytearray(by_category.get(name) or by_category.get(name[0], 0) for name in categories)
    for character in string.whitespace + "\x85":
        expected[ord(character)] = 8
    found = bytearray(0x110000)
    for name, number in sorted((by_category | {"space": 8}).items(), key=lambda item: len(item[0])):
        for start, stop in charsets.named(name).ranges():
            found[start:stop] = bytes([number]) * (stop - start)
    assert found == expected


@pytest.mark.parametrize(
    ("flag", "splitter", "flagged_split"),
    [
        (unicode.PUNCTUATION, pre_tokenizers.Punctuation(), True),
        (unicode.PUNCTUATION | unicode.SPACE, pre_tokenizers.BertPreTokenizer(), True),
        (unicode.NUMERIC, pre_tokenizers.Digits(), True),
        (unicode.SPACE, pre_tokenizers.WhitespaceSplit(), True),
        (unicode.WORD, pre_tokenizers.Whitespace(), False),
    ],
)
def test_flags_say_what_parts_from_a_letter(flag, splitter, flagged_split):
    classes = unicode.classes()
    joining = "a" + "".join(c for c in CHARACTERS if bool(classes[ord(c)] & flag) != flagged_split)
    assert [span for _, span in splitter.pre_tokenize_str(joining)] == [(0, len(joining))]
    parting = "".join(c for c in CHARACTERS if bool(classes[ord(c)] & flag) == flagged_split)
    if flagged_split:
        assert all(splitter.pre_tokenize_str("a" + c)[0][0] == "a" for c in parting)
    else:
        visible = "!" + "".join(c for c in parting if not classes[ord(c)] & unicode.SPACE)
        assert [span for _, span in splitter.pre_tokenize_str(visible)] == [(0, len(visible))]
