"""Holds the exact text that a template writes around the parts of a reply, as plain data.

A `ReplyFormat` says all that the parser accepts. A grammar needs more: what to make the model write, and in which
order. Every text here is folded, and may have slots.
"""

from typing import NamedTuple

from streamtok.chat.symbols import WORDS, Symbols

LINE = WORDS
"""The slot for a line feed that may be left out, where no template shows whether there is one."""


class Frame(NamedTuple):
    """What stands before and after some content."""

    opener: str = ""
    closer: str = ""


class CallWording(NamedTuple):
    """Two calls read `opener head ARGUMENTS tail between head ARGUMENTS tail closer`.

    Only `head` and `tail` hold the function's name. An envelope is part of the text around the arguments.
    """

    opener: str
    head: str
    tail: str
    between: str | None  # None if the template writes one call at most
    closer: str


class ValueWording(NamedTuple):
    """How the template writes values, beyond what the notation implies."""

    has_python_words: bool = False  # `True` and `None`
    has_single_quotes: bool = False
    has_plain_lines: bool = False  # a line feed within quotes is not escaped
    sorts_keys: bool = False
    separator: str = ""  # between two tagged arguments
    types: tuple[tuple[str, str], ...] = ()  # the word in the `TYPE` slot, for each type of JSON Schema


class Wording(NamedTuple):
    """A reply is its reasoning and the `resumption`, then an answer, or a preamble and calls."""

    symbols: Symbols  # those of the format, and any further ones
    resumption: str = ""
    answer: Frame = Frame()
    preamble: Frame | None = None
    calls: tuple[CallWording, ...] = ()  # the template's own, then other ways that its models have
    has_lone_closer: bool = False  # a reply without reasoning starts with the closer of reasoning
    has_text_after_calls: bool = False
    takes_any_id: bool = True  # and not only nine letters and digits
    values: ValueWording = ValueWording()
