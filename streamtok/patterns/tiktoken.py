"""Translates a split pattern from the dialect of tiktoken, which is Rust's, to a splitter with the same pieces."""

import re

from streamtok.errors import LoadError
from streamtok.patterns import known
from streamtok.spec import Regex, Split

_CL100K_START = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+"

# These are as their makers write them for tiktoken.
R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = _CL100K_START + r"\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
O200K = known.O200K
KIMI = r"[\p{Han}]+|" + known.O200K.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"[\r\n/]*", r"[\r\n]*")

_ALWAYS_MATCHING = (known.GPT2, known.QWEN, known.QWEN_WITH_MARKS, known.LLAMA3, known.O200K, known.TEKKEN, KIMI)
_KNOWN = {
    **{pattern: pattern for pattern in _ALWAYS_MATCHING},
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": known.GPT2,
    R50K: known.GPT2,
    _CL100K_START + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+": known.LLAMA3,
    CL100K: known.CL100K,
}
_LEXEME = re.compile(
    r"\\[pPx]\{[^}]*\}|\\[pP]\w|\\x\w\w|\\u\w{4}|\\.|\[:\^?\w+:\]|\[\^?\]?|\(\?[a-zA-Z-]+[:)]|\(\?P<|\{\d+(?:,\d*)?\}[+?]?|.",
    re.DOTALL,
)
_WORD = r"[\w\x{200C}\x{200D}]"  # Rust counts these joiners, and not the ² that Oniguruma does outside brackets.
_CLASSES = {r"\w": _WORD, r"\W": f"[^{_WORD}]"}
_CASED_PROPERTY = re.compile(r"\\p\{\^?(l[ult]|(upper|lower|title).*)\}", re.IGNORECASE)  # Rust folds these under (?i).
_GROUPS = {"(?P<": "(?<"}
_ASSERTIONS = {
    "^": r"\A",
    "$": r"\z",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}


def splitter_of(pattern: str) -> str | Split:
    """A known pattern as its text, or any other as a split that drops what it does not match, as tiktoken does."""
    return _KNOWN.get(pattern) or Split(Regex(translated(pattern)), "Removed", invert=True)


def translated(pattern: str, *, oniguruma_mode: bool = False) -> str:
    """The same pattern in Oniguruma's dialect.

    `oniguruma_mode` is how `tokenizers` 1.0 runs a pattern from an older file: anchors, word characters and a `+` after
    a count mean what they do in Oniguruma, and all else what it does in Rust.
    """
    classes, respelled = ({}, _GROUPS) if oniguruma_mode else (_CLASSES, _GROUPS | _ASSERTIONS)
    parts: list[str] = []
    openings: list[int] = []
    atom = class_depth = 0
    caseless_from: int | None = None  # The depth of the outermost open group that ignores case.
    for lexeme in _LEXEME.findall(pattern):
        if re.fullmatch(r"\\[pP]\w", lexeme):
            lexeme = f"{lexeme[:2]}{{{lexeme[2]}}}"
        # This escape is a character in Rust, but a byte in Oniguruma.
        elif re.fullmatch(r"\\x\w\w", lexeme):
            lexeme = f"\\x{{{lexeme[2:]}}}"
        if _is_unsupported(lexeme, parts[-1] if parts else "(", in_class=bool(class_depth)) or (
            caseless_from is not None and not class_depth and _CASED_PROPERTY.fullmatch(lexeme)
        ):
            raise LoadError(f"the pattern has {lexeme!r}, which is not supported")
        if class_depth:
            class_depth += lexeme.startswith("[") - (lexeme == "]")
        elif lexeme.startswith("("):
            openings.append(len(parts))
            lexeme = respelled.get(lexeme, lexeme).replace("s", "m")  # Oniguruma's flag for a dot that matches all
            if lexeme.endswith(")"):
                openings.pop()
            if caseless_from is None and re.match(r"\(\?m?i", lexeme):
                caseless_from = len(openings)
        elif lexeme == ")" and openings:
            caseless_from = None if caseless_from == len(openings) else caseless_from
            atom = openings.pop()
        # `{n}+` is possessive in Rust, but Oniguruma would repeat the repeat.
        elif re.fullmatch(r"\{.+\}\+", lexeme) and not oniguruma_mode:
            parts.insert(atom, "(?>")
            lexeme = lexeme[:-1] + ")"
        # `{n}?` is lazy in Rust, but Oniguruma would make it optional.
        elif re.fullmatch(r"\{\d+\}\?", lexeme):
            lexeme = lexeme[:-1]
        else:
            atom, class_depth = len(parts), int(lexeme.startswith("["))
            lexeme = respelled.get(lexeme, lexeme)
        parts.append(classes.get(lexeme, lexeme))
    return "".join(parts)


def _is_unsupported(lexeme: str, previous: str, *, in_class: bool) -> bool:
    if lexeme.lower() == r"\p{word}":
        return True
    if in_class:
        return lexeme.startswith("[:") or previous + lexeme in ("--", "~~")
    if re.fullmatch(r"\(\?[is-]+\)", lexeme):  # Further on in a group, Oniguruma would take the next | into its scope.
        return not previous.startswith("(")
    return lexeme.startswith((r"\<", r"\>", r"\Z", "[:")) or bool(re.fullmatch(r"\(\?.*[^is-].*[:)]", lexeme))
