"""Lists Jinja's tests, as in `x is odd`. Each takes the rendering and the value, and then the test's own arguments."""

from collections.abc import Callable
from typing import Any

from streamtok.chat.template._operators import contains, equals, modulo
from streamtok.chat.template._output import Output
from streamtok.chat.template._values import Method, unmarked, weigh
from streamtok.chat.template.sandbox import SANDBOX

_JINJAS: dict[str, Any] = SANDBOX.tests

TYPE_TESTS: dict[str, Callable[..., Any]] = {
    name: _JINJAS[name]
    for name in (
        *("defined", "undefined", "none", "boolean", "true", "false", "integer", "float", "number"),
        *("string", "mapping", "sequence", "iterable", "escaped"),
    )
}
"""Jinja's own functions for the tests whose answer is the same for all values of a type, but for bools."""


def _jinjas(name: str) -> Callable[..., Any]:
    test = _JINJAS[name]
    first = [SANDBOX] if hasattr(test, "jinja_pass_arg") else []
    looks_inside = name not in TYPE_TESTS and name != "sameas"

    def call(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Any:
        out.charge(32 + (weigh(out, value) // 8 if looks_inside else 0))
        return test(*first, unmarked(value), *map(unmarked, args), **{key: unmarked(kwargs[key]) for key in kwargs})

    return call


TESTS: dict[str, Callable[..., Any]] = {
    **{name: _jinjas(name) for name in _JINJAS},
    **dict.fromkeys(("==", "eq", "equalto"), equals),
    "callable": lambda out, value: callable(value) or type(value) is Method,
    "divisibleby": lambda out, value, num: modulo(out, value, num) == 0,
    "even": lambda out, value: modulo(out, value, 2) == 0,
    "in": lambda out, value, seq: contains(out, unmarked(seq), unmarked(value)),
    "odd": lambda out, value: modulo(out, value, 2) == 1,
}
