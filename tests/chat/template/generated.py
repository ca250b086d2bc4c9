"""Makes up templates, and compares what we render with what `transformers` does. The fuzzer uses it too."""

import copy
import re
import warnings

from transformers.utils.chat_template_utils import _compile_jinja_template

from streamtok import ChatTemplateError
from streamtok.chat.template import Template, attributed, partly_trusted

# Only the data has these letters, in either case, and only templates have the section sign.
OF_DATA, OF_TEMPLATE = frozenset("ЖжЮю"), "§"
DATA = {
    "s": " Жa ß,ж<b>\n'é' 😀 ",
    "t": 'Ю "x"\tİy\\ %s {}',
    "e": "",
    "n": 3,
    "x": 1.5,
    "l": ["ж", "B", "a", "Ю", "b"],
    "nums": [3, 1, 2, 1],
    "d": {"b": "ж", "A": [1, None, True], "items": {"Ж": 2.0}, "": {}},
    "ms": [{"role": "user", "text": "Ж", "n": 2}, {"role": "tool", "text": " ю ", "n": 1}, {"role": "user"}],
    "tree": [{"v": "ж", "kids": [{"v": 1, "kids": []}, {"v": "Ю", "kids": [{"v": None}]}]}, {"v": 2}],
}
STRINGS = ("'§'", "''", "' '", "','", "'a'", "'b'", "'<§ &>'", "'ß\\n é'", "'role'", "'n'", "'user'", '"\'"', "'12'")
FORMS = ("'§%s'", "'%s%%%r'", "'%5s|%-3d'", "'%(b)s§'", "'%.1f'", "'{}§{}'", "'{0}{{{0!r}}}'", "'{:>4}'", "'{k[0]:{}}'")
words = str.split
NAMES = ("a", "b", "c", "s", "l", "n")
FIELDS = ("role", "text", "n", "b", "A", "v", "kids", "a", "nope", "real", "grouper", "list")
LOOP_FIELDS = [
    "index",
    "index0",
    "revindex",
    "revindex0",
    "first",
    "last",
    "length",
    "previtem",
    "nextitem",
    "depth",
    "depth0",
]
TESTS = [
    "defined",
    "undefined",
    "none",
    "boolean",
    "true",
    "false",
    "integer",
    "float",
    "number",
    "string",
    "mapping",
    "sequence",
    "iterable",
    "escaped",
    "callable",
    "odd",
    "even",
    "lower",
    "upper",
    "filter",
    "test",
    "divisibleby(N)",
    "in(E)",
    "eq(E)",
    "ne(E)",
    "lt(E)",
    "ge(E)",
    "sameas(none)",
    "sameas(true)",
]
TEXT_FILTERS = [
    "trim",
    "trim(S)",
    "upper",
    "lower",
    "capitalize",
    "title",
    "string",
    "safe",
    "e",
    "forceescape",
    "replace(S,T)",
    "replace(S,T,N)",
    "center(N)",
    "indent",
    "indent(N,true)",
    "indent(S,blank=true)",
    "truncate(5,leeway=0)",
    "truncate(6,true,S,0)",
    "wordwrap(3)",
    "striptags",
    "urlencode",
    "reverse",
    "first",
    "last",
    "tojson",
    "tojson(true)",
    "default(T,true)",
    "urlize",
]
LIST_FILTERS = [
    "list",
    "sort",
    "sort(true)",
    "sort(case_sensitive=true)",
    "sort(attribute='n,role')",
    "unique|list",
    "reverse|list",
    "batch(2,T)|list",
    "slice(2)|list",
    "map('upper')|list",
    "map('replace',S,T)|list",
    "map(attribute='text',default=T)|list",
    "select|list",
    "reject('string')|list",
    "select('in',L)|list",
    "selectattr('role','eq',S)|list",
    "rejectattr('n')|list",
    "groupby('role')",
    "groupby('n',default=0)|map('first')|list",
    "unique(attribute='role')|list",
    "default(L)",
]
OTHER_FILTERS = [
    "length",
    "count",
    "first",
    "last",
    "min",
    "max",
    "max(attribute='n')",
    "sum",
    "sum(start=[])",
    "sum(attribute='n')",
    "abs",
    "int",
    "int(N)",
    "float",
    "round",
    "round(1,'ceil')",
    "wordcount",
    "filesizeformat",
    "pprint",
    "items|list",
    "dictsort",
    "dictsort(true,reverse=true)",
    "xmlattr",
    "d",
    "dictsort(by='value')",
    "attr('role')",
    "attr('real')",
    "join",
    "join(T)",
    "join(attribute='role')",
    "tojson(indent=N)",
    "tojson(sort_keys=true,separators=(S,T))",
    "tojson(indent=S,ensure_ascii=true)",
    "format(E)",
    "format(b=E)",
]
TEXT_METHODS = [
    "strip()",
    "lstrip(S)",
    "rstrip(S)",
    "upper()",
    "lower()",
    "title()",
    "capitalize()",
    "swapcase()",
    "casefold()",
    "replace(S,T)",
    "zfill(N)",
    "replace(S,T,N)",
    "removeprefix(S)",
    "removesuffix(S)",
    "join(L)",
    "ljust(9)",
    "rjust(9,'§')",
    "center(8)",
    "expandtabs(N)",
    "split(S)[0]",
    "split()[-1]",
    "partition(S)[2]",
    "translate({97:T})",
]
OTHER_METHODS = [
    "split(S)",
    "split(S,N)",
    "rsplit(None,1)",
    "rsplit(S,maxsplit=1)",
    "splitlines()",
    "splitlines(true)",
    "rpartition(S)",
    "find(S)",
    "startswith(S)",
    "endswith((S,T))",
    "count(E)",
    "index(E)",
    "isdigit()",
    "get(S)",
    "get(E,E)",
    "items()",
    "keys()",
    "values()",
    "copy()",
    "append(E)",
    "unescape()",
    "fromkeys(L)",
]


class Maker:
    """Makes up a template. Most expressions fit their place, so that most templates get to their end."""

    def __init__(self, rng):
        self.rng, self.pick = rng, rng.choice

    def fill(self, shape, depth):
        parts = {
            "S": lambda: self.pick(STRINGS),
            "N": lambda: self.pick(["0", "1", "2", "n", "-1"]),
            "V": lambda: self.pick(NAMES),
            "T": lambda: self.text(depth - 1),
            "L": lambda: self.sequence(depth - 1),
            "E": lambda: self.anything(depth - 1),
            "B": lambda: self.body(depth - 1),
        }
        return re.sub(r"(?<![\w'])[SNVTLEB](?![\w'])", lambda found: parts[found[0]](), shape)

    def text(self, depth):
        if depth <= 0:
            return self.pick([*STRINGS, "s", "s", "t", "t", "e", "d.b", "ms[1].text", "l[0]"])
        shapes = ["(T + T)", "(T ~ E)", "(T + T + T)", "(T ~ s)[N:]", "(T ~ t)[:N]", "(T ~ s)[::-2]", "(T * N)", "T"]
        shapes += [f"(T|{self.pick(TEXT_FILTERS)})", f"T.{self.pick(TEXT_METHODS)}"] * 4
        shapes += ["(E|string)", "(L|join(T))", "(T if E else T)", "(T|safe)", "(s ~ T)[N]", "f(E)", "f(T, b=E)"]
        return self.fill(self.pick(shapes), depth)

    def sequence(self, depth):
        if depth <= 0:
            return self.pick(["l", "l", "nums", "ms", "ms", "tree", "d.A", "range(3)", "[]", "['§', 'a']"])
        shapes = ["[E, T]", "(T, E)", "(L|list + L|list)", "(L|list)[N:]", "T.split(S)", "(d|dictsort)", "L", "L"]
        return self.fill(self.pick([*shapes, *[f"(L|{self.pick(LIST_FILTERS)})"] * 4, "(L|list * N)"]), depth)

    def anything(self, depth):
        if depth <= 0:
            return self.pick([*NAMES, *DATA, "none", "true", "false", "(2)", "(0)", "nope", "ns.a", "(-1.5)", "'§'"])
        operator = self.pick(["+", "-", "*", "/", "//", "%", "**", "<", ">=", "in", "not in"])
        some, form = self.pick(["T", "L", "E", "d", "n"]), self.pick(FORMS)
        shapes = ["T", "T", "T", "L", "L", "V", "V", "(E and E)", "(E or E)", "(not E)", "(E == E)", "(E != E == E)"]
        shapes += ["(E if E)", "{T: E, 'b': E}", "dict(d, a=E)", "dict(**{T: E})", "(T in T)", "(T in L)", "(-n)", "ns"]
        shapes += [f"({some} {operator} {some})", f"(n {operator} N)", f"(E is {self.pick(TESTS)})", f"{some}[E]"]
        shapes += [
            f"E.{self.pick(FIELDS)}",
            f"ms[N]['{self.pick(FIELDS)}']",
            f"(loop.{self.pick(LOOP_FIELDS)} if loop)",
        ]
        shapes += [f"({some}|{self.pick(OTHER_FILTERS)})", f"{some}.{self.pick(OTHER_METHODS)}"] * 2
        shapes += [self.pick([f"({form} % {some})", f"({form} % (T, E))", f"{form}.format(E, T, k=L)"])]
        shapes += [self.pick([f"(({form}|safe) % T)", f"({form}|safe).format(T, T)", "f(*L)", "cycler(T, E).next()"])]
        return self.fill(self.pick(shapes), depth)

    def statement(self, depth):
        shapes = ["{{ E }}", "{{ E }}", "{{ T }}", "{{ V }}", "§", " \n ", "{% set V = E %}", "{% set ns.a = E %}"]
        if depth > 0:
            shapes += [
                "{% if E %} B {% endif %}",
                "{%- if E %} B {% elif E -%} B {% else %} B {% endif %}",
                "{% for V in L %} B {% endfor %}",
                "{% for V in E if E %} B {{ loop." + self.pick(LOOP_FIELDS) + " }}{% else %} B {% endfor %}",
                "{% for V in L %} B {% if E %}{% " + self.pick(["break", "continue"]) + " %}{% endif %} B "
                "{% else %} B {% endfor %}",
                "{% for V, b in d.items() %} B {{ loop.cycle(T, T) }}{{ loop.changed(V) }}{% endfor %}",
                "{% for c in nums if c != ns.a %}{% set ns.a = N %}{{ c }}{{ loop.last if E }}{% endfor %}",
                "{% for c in tree recursive %} B {{ loop.depth ~ c.v }}{{ loop(c.kids)|upper }}{% endfor %}",
                "{% set V %} B {% endset %}",
                "{% set V | trim | upper %} B {% endset %}",
                "{% set a, (b, c) = E, (T, E) %}",
                "{% filter " + self.pick(TEXT_FILTERS) + " %} B {% endfilter %}",
                "{% with V = E %} B {% endwith %}",
                "{% generation %} B {% endgeneration %}",
                "{% macro g(V, b=V) %} B {% endmacro %} B {{ g(E) }}",
                "{% macro g(a) %}{{ varargs }}{{ kwargs }} B {% endmacro %}{{ g(E, T, c=E) }}{{ g(**{'a': E}) }}",
                "{% macro h(V) %} B {{ caller(E) }}{% endmacro %}{% call(V) h(E) %} B {% endcall %}",
                f"{{% block b{self.rng.randrange(999)} {self.pick(['', 'scoped'])} %}} B {{% endblock %}}",
            ]
        shape = self.pick(shapes).replace(" B ", "\0")
        return "".join(
            self.body(depth - 1) if part == "\0" else self.fill(part, self.pick([1, 1, 2, 3]))
            for part in re.split("(\0)", shape)
        )

    def body(self, depth):
        return "".join(self.statement(depth) for _ in range(self.rng.randint(1, 3)))

    def template(self):
        head = "{% set ns = namespace(a=1) %}{% macro f(a, b='§') %}<{{ a }}{{ b }}>{% endmacro %}"
        return head + self.body(self.pick([0, 0, 1, 2, 3]))


def oracle(source, variables):
    """What `transformers` renders, or None if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _compile_jinja_template(source).render(**copy.deepcopy(variables))
    except Exception:
        return None


def with_origins(value):
    """The value with its marks in another place at each level, as callers put them."""
    if isinstance(value, list):
        return [attributed(item, 1 + index) for index, item in enumerate(value)]
    return partly_trusted(value, 9, [(1, 2)]) if value == DATA["t"] else attributed(value, 9)


def check_runs(rendered):
    stops, marks = rendered.runs[::3].tolist(), list(zip(rendered.runs[1::3], rendered.runs[2::3], strict=True))
    assert stops == sorted(set(stops) - {0})
    assert max(stops, default=0) == len(rendered.text)
    assert all(mark != following for mark, following in zip(marks, marks[1:], strict=False))  # noqa: RUF007


def check(source):
    """Whether the template rendered. It must do what the oracle does, and lend no trust to data."""
    expected = oracle(source, DATA)
    plain = copy.deepcopy(DATA)
    for mark in (lambda value: value, lambda value: attributed(value, 5), with_origins):
        try:
            rendered = Template(source).render({name: mark(value) for name, value in plain.items()})
        except ChatTemplateError as error:
            assert expected is None or "asks for a width" in str(error), (source, expected, error)
            continue
        assert expected is not None, (source, rendered.text)
        assert rendered.text == expected or " AT 0X" in expected.upper(), (source, rendered.text, expected)
        check_runs(rendered)
        for character, is_trusted in zip(rendered.text, rendered.mask(), strict=True):
            assert not (is_trusted and character in OF_DATA), (source, rendered)
    assert plain == DATA
    return expected is not None
