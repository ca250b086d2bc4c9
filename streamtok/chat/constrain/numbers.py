"""Writes the expression for the numbers between two bounds, digit by digit."""

from decimal import Decimal

from streamtok.chat.constrain.rules import either, literal, optional, repeat, sequence
from streamtok.chat.constrain.shapes import MAX_DIGITS, Number

_DIGIT = "[0-9]"
_ANY_DIGITS = repeat(_DIGIT, 0, MAX_DIGITS)
_ANY_FRACTION = optional(f'"." {_DIGIT} {_ANY_DIGITS}')
_ANY_WHOLE = f'("0" | [1-9] {repeat(_DIGIT, 0, MAX_DIGITS - 1)})'
_EXPONENT = optional(f"[eE] [+-]? {_DIGIT} {_DIGIT}?")


def number_expression(number: Number) -> str:
    """A number that has a bound other than zero is written without an exponent."""
    least, most, signs = number.least, number.most, []
    if most is None or most >= 0:
        signs.append(_unsigned(Decimal(0) if least is None else max(least, Decimal(0)), most, number.is_integer))
    if least is None or least < 0:
        nearest = most.copy_abs() if most is not None and most < 0 else Decimal(number.is_integer)
        signs.append(sequence('"-"', _unsigned(nearest, least and least.copy_abs(), number.is_integer)))
    return either(signs)


def _unsigned(least: Decimal, most: Decimal | None, is_integer: bool) -> str:
    if is_integer:
        return _wholes(int(least), None if most is None else int(most))
    if least == 0 and most is None:
        return sequence(_ANY_WHOLE, _ANY_FRACTION, _EXPONENT)
    low, low_digits = _split(least)
    high, high_digits = (None, None) if most is None else _split(most)
    if low == high:
        return sequence(literal(str(low)), _fraction(low_digits, high_digits))
    choices = [sequence(literal(str(low)), _fraction(low_digits, None))]
    if high is None or high - low > 1:
        choices.append(sequence(_wholes(low + 1, high and high - 1), _ANY_FRACTION))
    if high is not None:
        choices.append(sequence(literal(str(high)), _fraction("", high_digits)))
    return either(choices)


def _split(bound: Decimal) -> tuple[int, str]:
    whole, _, fraction = f"{bound:f}".partition(".")
    return int(whole), fraction.rstrip("0")


def _wholes(least: int, most: int | None) -> str:
    if least == 0 and most is None:
        return _ANY_WHOLE
    low, high = str(least), "9" * MAX_DIGITS if most is None else str(most)
    if len(low) == len(high):
        return _of_one_length(low, high)
    choices = [_of_one_length(low, "9" * len(low)), _of_one_length("1".ljust(len(high), "0"), high)]
    if len(high) - len(low) > 1:
        choices.append(sequence("[1-9]", repeat(_DIGIT, len(low), len(high) - 2)))
    return either(choices)


def _of_one_length(low: str, high: str) -> str:
    rest = len(low) - 1
    if low[1:] == "0" * rest and high[1:] == "9" * rest:
        return sequence(f"[{low[0]}-{high[0]}]", repeat(_DIGIT, rest, rest))
    if low[0] == high[0]:
        return sequence(literal(low[0]), _of_one_length(low[1:], high[1:]))
    choices = [_of_one_length(low, low[0] + "9" * rest), _of_one_length(high[0] + "0" * rest, high)]
    if int(high[0]) - int(low[0]) > 1:
        choices.append(_of_one_length(f"{int(low[0]) + 1}{'0' * rest}", f"{int(high[0]) - 1}{'9' * rest}"))
    return either(choices)


def _fraction(low: str, high: str | None) -> str:
    """The point and the digits after it, from those of `low` to those of `high`, where None is no bound."""
    written = sequence('"."', _fraction_digits(low, high))
    return written if low else optional(written)


def _fraction_digits(low: str, high: str | None) -> str:
    if not low and not high:
        return sequence(_DIGIT, _ANY_DIGITS) if high is None else repeat('"0"', 1, MAX_DIGITS)
    first, last = int(low[:1] or 0), 9 if high is None else int(high[:1] or 0)
    choices = [sequence(f"[{first + 1}-{last - 1}]", _ANY_DIGITS)] if last - first > 1 else []
    for digit in sorted({first, last}):
        rest_low, rest_high = (
            low[1:] if digit == first else "",
            high[1:] if high is not None and digit == last else None,
        )
        rest = _fraction_digits(rest_low, rest_high)
        choices.append(sequence(literal(str(digit)), rest if rest_low else optional(rest)))
    return either(choices)
