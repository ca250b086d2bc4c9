"""Converts to and from GPT-2's byte-level spelling, in which each byte is one printable character: a space is `Ġ`."""

import codecs

_PRINTABLE = frozenset((*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)))
_STAND_INS = iter(range(0x100, 0x200))

ALPHABET = "".join(chr(byte if byte in _PRINTABLE else next(_STAND_INS)) for byte in range(256))
_BYTES = codecs.charmap_build("\0" + ALPHABET[1:])  # CPython builds its fast table only if NUL stands for itself.


def spell(data: bytes) -> str:
    """The spelling of these bytes."""
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def unspell(token: str) -> bytes | None:
    """The bytes that a token spells, or None if it has a character outside the alphabet."""
    try:
        return None if "\0" in token else codecs.charmap_encode(token.replace(ALPHABET[0], "\0"), "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return None


def byte_token(byte: int) -> str:
    """The token that stands for one byte in a vocabulary with byte fallback."""
    return f"<0x{byte:02X}>"
