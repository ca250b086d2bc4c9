"""These functions escape users' text, so that it cannot move a terminal's cursor, change colours or reorder a line."""

import re

_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text on one line, with an escape for each character that cannot be seen."""
    return text if text.isprintable() else "".join(char if char.isprintable() else _escape(char) for char in text)


def quoted(token: str | bytes) -> str:
    r"""A token in quotes, so that its spaces show. A byte that is not part of a character looks like `\xe4`."""
    text = token if isinstance(token, str) else token.decode(errors="surrogateescape")
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def without_controls(text: str) -> str:
    """Running text, with an escape for each control character but newline and tab."""
    return _CONTROLS.sub(lambda match: _escape(match[0]), text)


def _escape(char: str) -> str:
    code = ord(char)
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:
        return _NAMED.get(char, f"\\x{code & 0xFF:02x}")
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
