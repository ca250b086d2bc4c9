import pytest

from streamtok import ChatTemplateError
from streamtok.chat.template import Template, allowance


def user(content):
    return {"role": "user", "content": content}


def render(source, messages=None, **options):
    return Template(source).render({"messages": messages or [user("a")], **options}).text


def doubling(start, step):
    return "{% set n = namespace(v=" + start + ") %}{% for i in range(60) %}{% set n.v = " + step + " %}{% endfor %}"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("\n{% if %}", "line 2 .* not valid"),
        ("{{ 1|nonsense }}", "No filter named 'nonsense'"),
        ("{{ " + "(" * 5000 + " }}", "cannot be compiled"),
        ("x " * 2**20, "longer than"),
        ("{% autoescape true %}{% endautoescape %}", "autoescape"),
        ("{{ raise_exception('Roles must alternate') }}", "refuses these messages: Roles must alternate"),
        ("a\nb\n{{ 'x' + messages }}", 'at line 3: TypeError: can only concatenate str .not "list".'),
        ("{{ 'x' + messages[0].name }}", "has no attribute 'name'"),
        ("{{ messages[0].role.a.b }}", "'str object' has no attribute 'a'"),
        ("{% include 'other' %}", "no loader"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ '{0.__class__.__mro__}'.format('') }}", "unsafe"),
        ("{{ raise_exception.__globals__.keys() }}", "unsafe"),
        ("{{ 'a'.__add__('b') }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages[0].update(a=1) }}", "unsafe"),
        ("{{ dict.update(messages[0], a=1) }}", "no attribute 'update'"),
        ("{{ namespace(__html__=1) }}", "underscore"),
        ("{% set n = namespace() %}{% set n.__class__ = 1 %}", "underscore"),
        ("{{ namespace().__class__.mro() }}", "unsafe"),
        ("{{ 'a'.encode() }}", "unsafe"),
        ("{{ range(10**9) }}", "Range too big"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "steps"),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}", "steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
        ("{% set x = 'x' * 9999 %}{% for i in range(99999) %}{{ x }}{% endfor %}", "larger than"),
        ("{{ 'x' * 10**10 }}", "larger than"),
        ("{{ 10**7 * [0] }}", "larger than"),
        ("{{ ('x' * 99999).replace('x', 'x' * 99999) }}", "larger than"),
        (doubling("messages[0].content", "n.v + n.v"), "larger than"),
        (doubling("[0]", "n.v + n.v"), "larger than"),
        (doubling("[0]", "[n.v, n.v]") + "{{ n.v|tojson }}", "larger than"),
        (doubling("3", "n.v * n.v"), "bits"),
        ("{{ 9 ** (9 ** 9) }}", "bits"),
        ("{{ 'x'.ljust(10**10) }}", "width"),
        ("{{ 'x'|center(10**10) }}", "width"),
        ("{{ [1]|tojson(indent=10**10) }}", "width"),
        ("{{ '%9999999999d' % 1 }}", "width"),
        ("{{ '{:{}}'.format(1, 10**10) }}", "width"),
    ],
    ids=lambda value: value[:40],
)
def test_a_failing_template_says_why(source, reason, monkeypatch):
    monkeypatch.setattr(allowance, "MAX_STEPS", 2**18)
    with pytest.raises(ChatTemplateError, match=reason):
        render(source)


def test_the_clock_stops_a_loop_that_has_steps_left(monkeypatch):
    source = "{% for i in range(99999) %}{% endfor %}done"
    assert render(source) == "done"
    monkeypatch.setattr(allowance, "MAX_CPU_SECONDS", -1)
    with pytest.raises(ChatTemplateError, match="runaway"):
        render(source)


def test_a_long_chat_may_take_quadratic_steps():
    source = "{% for m in messages %}{% for n in messages[loop.index:] %}{% endfor %}{{ loop.revindex if loop.first }}"
    assert render(source + "{% endfor %}", [user("a")] * 4000) == "4000"


def test_tojson_keeps_order_and_escapes_nothing():
    assert render("{{ value|tojson }}", value={"b": "中<", "a": 1}) == '{"b": "中<", "a": 1}'
