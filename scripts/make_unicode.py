"""Write streamtok/data/unicode.msgpack by asking `tokenizers` 0.23.3 about every code point.

Its parts follow different Unicode versions, so no one release of the Unicode database gives its results.
Run `python -m scripts.make_unicode`.
"""

import zlib

import msgpack
from tokenizers import Regex, pre_tokenizers

from streamtok.encode import unicode

CHARACTERS = "".join(chr(code) for code in range(unicode.CODE_POINTS) if not 0xD800 <= code < 0xE000)


def kept(splitter, text):
    """The characters of `text` that `splitter` does not drop."""
    return "".join(piece for piece, _ in splitter.pre_tokenize_str(text))


def matching(pattern, text=CHARACTERS):
    return kept(pre_tokenizers.Split(Regex(f"(?:{pattern})+"), "removed", invert=True), text)


def split_off(splitter):
    """The characters that `splitter` parts from a letter on each side, or drops."""
    pieces = splitter.pre_tokenize_str("a" + "a".join(CHARACTERS) + "a")
    return set(CHARACTERS).difference(*(piece for piece, _ in pieces if piece[0] == "a"))


def make_classes():
    classes = bytearray(unicode.CODE_POINTS)
    patterns = [r"[\p{Lu}\p{Lt}]", r"\p{Ll}", r"[\p{Lm}\p{Lo}]", r"\p{M}", r"\p{N}", r"\p{P}", r"\p{S}", r"\s", r"[\r\n]"]
    for number, pattern in enumerate(patterns, unicode.UPPER):
        for character in matching(pattern):
            classes[ord(character)] = number
    flags = {
        unicode.PUNCTUATION: split_off(pre_tokenizers.Punctuation()),
        unicode.NUMERIC: split_off(pre_tokenizers.Digits()),
        unicode.WORD: set(CHARACTERS) - split_off(pre_tokenizers.Whitespace()),
        unicode.SPACE: split_off(pre_tokenizers.WhitespaceSplit()),
    }
    for flag, characters in flags.items():
        for character in characters:
            classes[ord(character)] |= flag
    return bytes(classes)


def main():
    tables = {"classes": make_classes()}
    unicode.DATA_FILE.write_bytes(msgpack.packb({name: zlib.compress(data, 9) for name, data in tables.items()}))


if __name__ == "__main__":
    main()
