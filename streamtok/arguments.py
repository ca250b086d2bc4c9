"""Checks of the arguments that callers pass, so that every call refuses a wrong one in the same words.

A value of the wrong type is a `TypeError`, and one outside its range is a `ValueError`. Both name the argument.
"""

import operator
from typing import Any, TypeVar

_Choice = TypeVar("_Choice")


def check_count(name: str, value: Any, minimum: int = 0) -> int:
    """Return an integer of any library as an `int`, if it is at least `minimum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return operator.index(value)


def check_choice(name: str, value: object, choices: tuple[_Choice, ...]) -> _Choice:
    """Return the one of `choices` that `value` equals."""
    for choice in choices:
        if value == choice:
            return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
