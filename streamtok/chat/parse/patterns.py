"""Patterns for markers. They allow what models vary: white space around tags and brackets, and the kind of quotes."""

from collections.abc import Callable, Iterable, Sequence

import regex

from streamtok.chat.symbols import ANYTHING, END, ID, KEY, NAME, NUMBER, SLOT, TAG, TOKEN, TYPE

MAX_MARKUP = 1024
"""The most characters that may be held while it is unclear whether they are a marker."""

SPACE = r"\s*+"
_SYMBOLS = "\ud800-\udfff"
NAME_SOURCE = rf"""[^\s<>"'`(){{}}\[\],;=|{_SYMBOLS}]{{1,256}}"""
_SLOTS = {
    NAME: f"(?P<name>{NAME_SOURCE})",
    ID: f"(?P<id>{NAME_SOURCE})",
    NUMBER: r"\d{1,9}",
    KEY: rf"""(?P<key>[^\n<>"{_SYMBOLS}]{{1,256}}?)""",
    TYPE: r"(?P<type>[A-Za-z0-9_]{1,16})",
}
_ANY_KEY = rf"""(?P<key>[^\n"{_SYMBOLS}]{{1,256}}?)"""
_ENDS_ANY_KEY = regex.compile(f'"|</|{TOKEN.pattern}')  # before these, a key may hold angle brackets
_START = regex.compile(r".[\w/|:=]{0,3}", regex.DOTALL)
_PIECE = regex.compile(
    # `scope` is of an id that holds the name, as `functions.NAME:0` does, and `mark` leads from the name to an id.
    # `attribute` states a value's type. A model may leave out each of the three.
    rf"(?P<scope>\w+\.)(?={NAME}:{NUMBER})...|(?<={NAME})(?P<mark>{TAG.pattern}){ID}"
    rf'| (?P<attribute>\w+)="{TYPE}"|\s+|.',
    regex.DOTALL,
)


Wait = tuple[Callable[..., regex.Match[str] | None], str, int]
"""A pattern's `match` or `search`, some held text, and the place in that text where a partial match starts.

A reader that has a wait would do nothing with more text but hold it, for as long as that match stays partial.
"""


def source_of(marker: str) -> str:
    """The pattern for a marker with slots. It takes no white space at either end."""
    source, marker = "", marker.strip()
    for piece in _PIECE.finditer(marker):
        text = piece[0]
        if piece["scope"]:
            source += f"(?P<id>(?:{regex.escape(piece['scope'])})?+{_SLOTS[NAME]}:{_SLOTS[NUMBER]}){SPACE}"
        elif piece["mark"]:
            source += f"(?:{SPACE}{source_of(piece['mark'])}{SPACE}{_SLOTS[ID]})?"
        elif piece["attribute"]:
            source += f"""(?:{SPACE}{piece["attribute"]}=["']?+{_SLOTS[TYPE]}["']?+)?"""
        elif text == KEY and _ENDS_ANY_KEY.match(marker, piece.end()):
            source += _ANY_KEY
        elif text in (NAME, KEY) and marker[piece.start() - 1 : piece.end() + 1] == f"={text}>":
            source += f'(?P<quote>"?+){_SLOTS[text]}(?P=quote)'
        elif text == NAME and NAME in marker[: piece.start()]:
            # Where the name comes twice, models also repeat the token that followed it the first time.
            source += f"{_SLOTS[NAME]}{TOKEN.pattern}{{0,2}}?"
        elif text == ANYTHING:
            last = "".join(TAG.findall(marker[piece.end() :])[-1:]) or END
            source += f"(?:(?!{regex.escape(last)})[^\n{END}]){{0,64}}?"
        elif text.isspace():
            source += SPACE
        elif text == '"':
            source += "(?P=quote)" if marker.count('"', 0, piece.start()) % 2 else "(?P<quote>[\"']?+)"
        elif TOKEN.match(text) or text in "[],":
            source += SPACE + regex.escape(text) + SPACE
        else:
            source += SPACE * (text == "<") + (_SLOTS.get(text) or regex.escape(text)) + SPACE * (text == ">")
    while SPACE + SPACE in source:
        source = source.replace(SPACE + SPACE, SPACE)
    return source.removeprefix(SPACE).removesuffix(SPACE)


def any_of(markers: Sequence[str]) -> str:
    """The pattern for the longest of some markers. It matches nothing if there are none."""
    return either(map(source_of, sorted(markers, key=len, reverse=True)))


def either(sources: Iterable[str]) -> str:
    """The pattern for the first of some patterns that matches."""
    return f"(?:{'|'.join(sources) or '(?!)'})"


def start_of(marker: str) -> str:
    """The first characters of a marker, within which no white space may be put."""
    start = _START.match(SLOT.split(marker)[0])
    return start[0] if start else ""


def trigger_of(marker: str) -> str:
    """The start of a marker that the stream machine watches for: its first tag or word, up to a slot or a token."""
    marker = marker.strip()
    tag = TAG.match(marker)
    start = tag[0] if tag else "".join(marker.split()[:1])
    if token := TOKEN.search(start):
        start = start[: token.end()]
    return SLOT.split(start)[0].rstrip("\"' ")
