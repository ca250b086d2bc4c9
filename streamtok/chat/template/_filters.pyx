"""Provides the filters on single values that templates use on every message.

Each takes the rendering and the value, and then the arguments of Jinja's filter of the same name.
"""

from streamtok.chat.template._output cimport Output
from streamtok.chat.template._printing cimport as_markup, respelled, soft_text, to_text
from streamtok.chat.template._strings cimport replaced, stripped
from streamtok.chat.template._values cimport TRUSTED, bare, is_true, is_undefined, mark_of, within
from streamtok.chat.template._work cimport toil

from markupsafe import Markup

cdef object MARKUP = Markup


def default(Output out not None, value, default_value="", boolean=False):
    return default_value if is_undefined(value) or (boolean and not is_true(bare(value))) else value


def length(Output out not None, value, /):
    return len(bare(value))


def string(Output out not None, value, /):
    return soft_text(out, value)


def safe(Output out not None, value):
    text = soft_text(out, value)
    toil(out, 32 + (len(bare(text)) >> 6))
    return as_markup(text)


def trim(Output out not None, value, chars=None):
    text = soft_text(out, value)
    result = stripped(out, text, chars, True, True)
    return as_markup(result) if type(bare(text)) is MARKUP else result


def upper(Output out not None, s):
    return _cased(out, soft_text(out, s), str.upper, Markup.upper)


def lower(Output out not None, s):
    return _cased(out, soft_text(out, s), str.lower, Markup.lower)


def capitalize(Output out not None, s):
    return _cased(out, soft_text(out, s), str.capitalize, Markup.capitalize)


cdef inline _cased(Output out, text, of_str, of_markup):
    return respelled(out, text, of_markup if type(bare(text)) is MARKUP else of_str)


def replace(Output out not None, s, old, new, count=None):
    count = -1 if count is None else bare(count).__index__()
    return replaced(out, to_text(out, s), to_text(out, old), to_text(out, new), count)


def number_like(number, source):
    """A number that was made of a value, with the value's origin."""
    return within(source, number) if isinstance(number, (int, float)) and not mark_of(source) & TRUSTED else number
