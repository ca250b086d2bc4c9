"""Each character knows where it came from, and whether it is trusted."""

from array import array

import pytest

from streamtok.chat.template import Rendered, Template, attributed, joined, partly_trusted, trusted
from tests.chat.template.generated import check_runs


def drawn(rendered):
    """The text with each untrusted run in brackets, after its origin."""
    check_runs(rendered)
    runs = zip([0, *rendered.runs[::3]], rendered.runs[::3], rendered.runs[1::3], rendered.runs[2::3], strict=False)
    pieces = [(rendered.text[start:stop], origin, is_trusted) for start, stop, origin, is_trusted in runs]
    return "".join(text if is_trusted else f"{origin}«{text}»" for text, origin, is_trusted in pieces)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<{{ a + b ~ '>' }}{{ plain }}", "<1« a,ß »2«b\n»>0«p»"),
        ("{{ (a + 'x' + b)|trim }}", "1«a,ß »x2«b»"),
        ("{{ ('x' + a + b).split(',')|join('+') }}", "x1« a»+1«ß »2«b\n»"),
        ("{{ (a + 'x' + b).split()[-1] }}", "x2«b»"),
        ("{{ ('x,' + a).replace(',', b) }}", "x2«b\n»1« a»2«b\n»1«ß »"),
        ("{{ ('xy' + a)[1:4] }}{{ ('x' + b)[::-1] }}{{ ('x' + b)[1] }}", "y1« a»2«\nb»x2«b»"),
        ("{{ ('ß' + a + 'x')|upper }}", "SS1« A,SS »X"),
        ("{% macro f(v) %}<{{ v }}>{% endmacro %}{% set x %}{{ f(b) }}{% endset %}{{ x|string }}", "<2«b\n»>"),
        ("{{ d|tojson }}", '3«{"k": [7, "v"]}»'),
        ("{{ ['x', b, d.k[0]]|tojson }}", '0«[»"x"0«, »2«"b\\n"»0«, »3«7»0«]»'),
        ("{{ ('\"' + b)|tojson }}", '0«"»\\"2«b\\n"»'),
        ("{{ ['x']|tojson(indent=b) }}", '[\n0«b\n»"x"\n]'),
        ("{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}", "3«k»=3«[7, 'v']»"),
        ("{% for k, v in dict(d, j=b)|dictsort %}{{ v[0] }};{% endfor %}", "2«b»;3«7»;"),
        ("{% for k, v in d|items %}{{ v|last }}{{ v|length }}{% endfor %}", "3«v»2"),
        ("{{ ['x' + b] }}", "0«['»x2«b\\n»0«']»"),
        ("{{ '<%s|%3d>' % (b, d.k[0]) }}{{ '<{}{k[1]}>'.format(b, **d) }}", "<2«b\n»|3«  7»><2«b\n»3«v»>"),
        ("{{ '%c' % 60 }}{{ '{:c}'.format(60) }}", "0«<<»"),
        ("{{ '<' + b|safe }}", "&lt;2«b\n»"),
        ("{{ (b + 'x')|indent(1) }}{{ b|center(4) }}", "2«b»\n x 2«b\n» "),
        ("{{ (a + b)|urlencode }}", "1«%20a%2C%C3%9F%2»2«0b%0A»"),
        ("{{ [b, 'x', a]|sort|map('trim')|select|join }}", "1«a,ß»2«b»x"),
        ("{% for k in {'x': 1} %}{{ k }}{% endfor %}{{ d.get('z', 'y') }}{{ d.k[0]|float }}", "xy3«7.0»"),
    ],
)
def test_origins_survive(source, expected):
    variables = {"a": attributed(" a,ß ", 1), "b": attributed("b\n", 2), "d": attributed({"k": [7, "v"]}, 3)}
    assert drawn(Template(source).render({**variables, "plain": "p"})) == expected


def test_partly_trusted_and_joined_strings():
    text = joined([partly_trusted("abcdef", 4, [(4, 5), (1, 2), (2, 3), (3, 3)]), "g", trusted("h")])
    assert drawn(Template("{{ text }}").render({"text": text})) == "4«a»bc4«d»e4«f»0«g»h"
    with pytest.raises(ValueError, match="not within"):
        partly_trusted("a", 0, [(0, 2)])


@pytest.mark.parametrize("wide", ["é", "中", "😀"])
def test_a_long_text_may_widen_late(wide):
    text = "abc" * 9999
    rendered = Template("{{ a }}é{% set x %}{{ wide }}{% endset %}{{ a }}").render({"a": text, "wide": wide})
    assert (rendered.text, hash(rendered.text)) == (f"{text}é{text}", hash(f"{text}é{text}"))


def test_questions_about_runs():
    rendered = Rendered("abcdefg", array("I", [1, 0, 1, 3, 2, 0, 4, 9, 1, 7, 2, 0]))
    assert rendered.sizes(3).tolist() == [1, 0, 5]
    assert rendered.extents(3).tolist() == [0, 1, 0, 0, 1, 7]
    assert rendered.mask() == b"\1\0\0\1\0\0\0"
    assert rendered.cut(2, 5) == Rendered("cde", array("I", [1, 2, 0, 2, 9, 1, 3, 2, 0]))
    assert rendered.cut(3, 3) == Rendered("", array("I"))
