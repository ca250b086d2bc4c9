"""The evaluator does what `transformers` does, on templates that no model has."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import meta

from streamtok import ChatTemplateError
from streamtok.chat.template import Template, attributed, joined, trusted
from streamtok.chat.template.filters import FILTERS
from streamtok.chat.template.sandbox import SANDBOX
from tests.chat.template.generated import Maker, check


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 5000), marks=pytest.mark.heavy)])
def test_generated_templates(seeds):
    rendered = [check(Maker(random.Random(seed)).template()) for seed in seeds]
    assert 0.5 < sum(rendered) / len(rendered) < 0.9


@pytest.mark.parametrize(
    "source",
    [
        "{% for i in l %}{{ a }}{% set a = i %}{{ a }}{% endfor %}{{ a }}{% set a = 1 %}",
        "{% for i in l %}{{ n }}{% endfor %}{% set n = 7 %}{{ n }}",
        "{% for i in l %}{% if loop.first %}{% set n = 0 %}{% endif %}{{ n }}{% endfor %}",
        "{% macro f() %}{{ a }}{% endmacro %}{{ f() }}{% set a = 1 %}{{ f() }}{% set a = 2 %}{{ f() }}",
        "{% macro f(a) %}{% macro g(b) %}{{ a }}{{ b }}{{ g(b - 1) if b }}{% endmacro %}{{ g(2) }}{% endmacro %}"
        "{{ f(n) }}",
        "{% macro f(a, b=a ~ c, c=n) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f() }}{{ f(1) }}{{ f(c=2, a=3) }}",
        "{% macro f(a) %}{% endmacro %}{{ f }}{{ f.name }}{{ f.arguments }}{{ f.caller }}{{ f.catch_kwargs }}",
        "{% macro f(caller=none) %}{{ caller() if caller }}{% endmacro %}{{ f() }}{% call f() %}x{% endcall %}",
        "{% for i in l %}{% break %}{% else %}else{% endfor %}{% for i in l %}{% continue %}{% else %}else{% endfor %}",
        "{% for i in l %}{% set x %}lost{% continue %}{% endset %}{{ x }}{% endfor %}kept",
        "{% for i in l %}{% for j in [] %}{% else %}{{ i }}{% break %}{% endfor %}{% endfor %}",
        "{% for i in l if i > 'a' %}{{ loop.nextitem }}{{ loop.length }}{{ loop.revindex }}{{ loop }}{% endfor %}",
        "{% set x %}{% for i in [1, nope] if [i]|tojson %}{{ loop is sequence }}{% endfor %}{% endset %}{{ x }}",
        "{% for k, v in d|items if v %}{{ loop.previtem }}{{ loop|length }}{% endfor %}",
        "{% set g = l|map('upper') %}{{ g|first }}{{ g|list }}{{ g|list }}{{ g is sequence }}{{ g is iterable }}",
        "{% set j = joiner('|') %}{% set c = cycler(1, s) %}{% for i in l %}{{ j() }}{{ c.next() }}{% endfor %}",
        "{% block a %}{{ n }}{{ z }}{% endblock %}{% set z = 1 %}{{ self.a() }}",
        "{% with n = nope %}{% block a scoped %}{{ n }}{% endblock %}{% block b %}{{ n }}{% endblock %}{% endwith %}",
        "{% if false %}{{ s|nonsense }}{% include 'x' %}{% endif %}{{ (s is nonsense) if false }}",
        "{{ d.items is callable }}{{ d['items'] }}{{ ms[0]['items']()|list }}{% set up = s.upper %}{{ up() }}",
        "{{ '<' + s|safe + '>' }}{{ ['<'|safe + s] }}{{ (s|safe).join(['<', '>'|safe]) }}{{ s|e|e }}",
        "{{ {1: 2, none: 1.5, true: [], 2.5: {}}|tojson(indent=1) }}{{ ['nan'|float, 'inf'|float]|tojson }}",
        "{{ d.keys() - ['b', 'A', ''] }}{{ dict(d.items()) == d }}{{ dict.fromkeys(l, 1) }}{{ namespace(d, z=1) }}",
        "{{ -7 // 2 }}{{ -7 % 3 }}{{ 2 ** -1 }}{{ 10 ** 30 + true }}{{ l[10 ** 30] }}{{ l[-5] }}{{ l[true] }}",
        "{% raw %}{{ s }}{% endraw %}{# note #}  {%+ if true +%}\r\n x\n  {% endif %}\n",
        "{{ strftime_now('%%') }}{{ [1]|random }}{{ range(1, 9, 2)[1:] }}{{ s.replace('', '-', 3) }}",
    ],
)
def test_corners_of_jinja(source):
    assert check(source)


@pytest.mark.parametrize(
    "source",
    [
        "{% break %}",
        "{% for i in l %}{% macro f() %}{% break %}{% endmacro %}{% endfor %}",
        "{% for i in l %}{% generation %}{% continue %}{% endgeneration %}{% endfor %}",
        "{% for loop in l %}{% endfor %}",
        "{% if false %}{% for i in l %}{{ i|nonsense }}{% endfor %}{% endif %}",
        "{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}",
        "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
        "{% macro f(a, a) %}{% endmacro %}",
        "{{ dict(a=1, a=2) }}",
        "{{ dict(a=1, **{'a': 2}) }}",
        "{% filter length %}x{% endfilter %}",
        "{% set a, b = l %}",
        "{% set d.b = 1 %}",
        "{% block a %}{% endblock %}{% block a %}{% endblock %}",
        "{% for i in l %}{{ loop(l) }}{% endfor %}",
        "{{ nope|tojson }}",
        "{{ l[1:2, 3] }}",
    ],
)
def test_what_jinja_refuses(source):
    assert not check(source)


def test_every_filter_of_jinja_is_there():
    assert FILTERS.keys() == SANDBOX.filters.keys()


def test_the_variables_are_those_that_jinja_finds():
    for seed in range(100):
        source = Maker(random.Random(seed)).template()
        try:
            variables = Template(source).variables
        except ChatTemplateError:
            continue
        assert variables == meta.find_undeclared_variables(SANDBOX.parse(source)), source


TEXTS = st.text(st.sampled_from('aaaaaaaaaaaa ~\x7f\x80"\\\n\x00\x1fé\u2022\u5c22\ud800😀'), max_size=40)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(TEXTS, values, max_size=3),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, TEXTS, st.booleans(), st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_tojson_is_json_dumps(value, text, ensure_ascii, indent, sort_keys):
    options = {"ensure_ascii": ensure_ascii, "indent": indent, "sort_keys": sort_keys}
    variables = {"value": [attributed(value, 1), joined([trusted(text), attributed(text, 2)])], "options": options}
    rendered = Template("{{ value|tojson(**options) }}").render(variables)
    assert rendered.text == json.dumps([value, text * 2], **options)
