"""Translates a split pattern from the dialect of tiktoken, which is Rust's, to a splitter with the same pieces."""

import re

from streamtok.errors import LoadError
from streamtok.patterns import known
from streamtok.spec import Regex, Split

_ALWAYS_MATCHING = (known.GPT2, known.QWEN, known.QWEN_WITH_MARKS, known.LLAMA3, known.O200K, known.TEKKEN)
_CL100K_START = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+"
_KNOWN = {
    **{pattern: pattern for pattern in _ALWAYS_MATCHING},
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": known.GPT2,
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": known.GPT2,
    _CL100K_START + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+": known.LLAMA3,
    _CL100K_START + r"\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s": known.CL100K,
}
_LEXEME = re.compile(
    r"\\[pPx]\{[^}]*\}|\\[pP]\w|\\x\w\w|\\u\w{4}|\\.|\[:\^?\w+:\]|\[\^?\]?|\(\?[a-zA-Z-]+[:)]|\(\?P<|\{\d+(?:,\d*)?\}[+?]?|.",
    re.DOTALL,
)
_RESPELLED = {"^": r"\A", "$": r"\z", "(?P<": "(?<"}


def splitter_of(pattern: str) -> str | Split:
    """A known pattern as its text, or any other as a split that drops what it does not match, as tiktoken does."""
    return _KNOWN.get(pattern) or Split(Regex(_translated(pattern)), "Removed", invert=True)


def _translated(pattern: str) -> str:
    parts: list[str] = []
    openings: list[int] = []
    atom = class_depth = 0
    for lexeme in _LEXEME.findall(pattern):
        if re.fullmatch(r"\\[pP]\w", lexeme):
            lexeme = f"{lexeme[:2]}{{{lexeme[2]}}}"
        elif re.fullmatch(r"\\x\w\w", lexeme):  # a character there, but a byte in Oniguruma
            lexeme = f"\\x{{{lexeme[2:]}}}"
        if lexeme.startswith("[:") or re.fullmatch(r"\(\?.*[^is-].*[:)]", lexeme):
            raise LoadError(f"the pattern has {lexeme!r}, which is not supported")
        if class_depth:
            class_depth += lexeme.startswith("[") - (lexeme == "]")
        elif lexeme.startswith("("):
            openings.append(len(parts))
            lexeme = _RESPELLED.get(lexeme, lexeme).replace("s", "m")  # Oniguruma's flag for a dot that matches all
            if lexeme.endswith(")"):
                openings.pop()
        elif lexeme == ")" and openings:
            atom = openings.pop()
        elif re.fullmatch(r"\{.+\}\+", lexeme):  # possessive there, but a repeated repeat in Oniguruma
            parts.insert(atom, "(?>")
            lexeme = lexeme[:-1] + ")"
        elif re.fullmatch(r"\{\d+\}\?", lexeme):  # lazy there, but optional in Oniguruma
            lexeme = lexeme[:-1]
        else:
            atom, class_depth = len(parts), int(lexeme.startswith("["))
            lexeme = _RESPELLED.get(lexeme, lexeme)
        parts.append(lexeme)
    return "".join(parts)
