"""A rendering stops at its limits while it runs, and nothing that a template does can crash the interpreter."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamtok import ChatTemplateError, InputTooLongError
from streamtok.chat.template import Template, TemplateLimitError, TooDear, allowance, attributed
from tests.chat import makers

FOREVER = "{% for i in range(99999) %}{% for j in range(99999) %}BODY{% endfor %}{% endfor %}"
LINEAR = "{% for m in messages %}<{{ m.role }}>{{ m.content|trim }}{% endfor %}"


def render(source, **options):
    return Template(source).render({"text": attributed("word " * 200, 1)}, **options).text


def nesting(start, step, times=99999):
    return f"{{% set n = namespace(v={start}) %}}{{% for i in range({times}) %}}{{% set n.v = {step} %}}{{% endfor %}}"


def calls_and_results(name, calls, results):
    call = {"id": "a", "type": "function", "function": {"name": name, "arguments": {}}}
    turn = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    turn += [{"role": "tool", "tool_call_id": "a", "content": "b"}] * results
    return {"messages": [{"role": "user", "content": "Go"}, *turn * calls]}


def test_max_chars_is_exact_for_the_prompt():
    assert len(render("{{ text }}{{ (text + text)|length }}", max_chars=1004)) == 1004
    with pytest.raises(InputTooLongError, match="1,003 characters"):
        render("{{ text }}{{ (text + text)|length }}", max_chars=1003)


@pytest.mark.parametrize(
    "source",
    [
        FOREVER.replace("BODY", "{{ text }}"),
        "{% set x %}" + FOREVER.replace("BODY", "{{ text }}") + "{% endset %}",
        nesting("text", "n.v ~ n.v"),
        nesting("[]", "n.v + [text ~ i]"),
        "{% macro f() %}{% set x %}{{ text * 30 }}{{ f() }}{% endset %}{% endmacro %}{{ f() }}",
        "{% set x = text * 9999 %}",
        "{% set x = text.replace('o', text) %}",
        "{% set x = ([text] * 9999)|join %}",
        "{% set x = ([text] * 9999)|tojson %}",
        "{% set x = ('%(a)s' * 999) % {'a': text} %}",
        "{% set x = text.translate({111: text}) %}",
    ],
)
def test_max_chars_stops_what_grows(source):
    with pytest.raises(InputTooLongError):
        render(source, max_chars=10_000, max_steps=10**6)


def test_a_long_name_that_every_result_repeats_is_refused_early():
    with pytest.raises(InputTooLongError):
        Template(makers.source("gptoss")).render(
            calls_and_results("f" * 60_000, 1, 1000), max_chars=200_000, max_steps=50_000
        )


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{% for c in value %}{% endfor %}", "x" * 20_000),
        ("{{ value }}", "x" * 10**6),
        ("{{ value|tojson }}", [10**4299] * 70),
        ("{{ value }}", [10**4299] * 70),
        ("{{ value|wordwrap }}", "x " * 2000),
        ("{{ value|sort|length }}", list(range(5000))),
        ("{{ value == value|list }}", [[0] * 100] * 100),
    ],
    ids=range(7),
)
def test_max_steps_counts_what_is_done(source, value):
    template = Template(source)
    with pytest.raises(TooDear):
        template.render({"value": attributed(value, 1)}, max_steps=10_000)
    assert template.render({"value": attributed(value[:1], 1)}, max_steps=10**6)


def test_the_clock_does_not_depend_on_the_number_of_messages(monkeypatch):
    monkeypatch.setattr(allowance, "MAX_CPU_SECONDS", 0.05)
    source = "{% for m in messages %}{% for n in messages %}{% if n.role %}{% endif %}{% endfor %}{% endfor %}"
    with pytest.raises(TemplateLimitError, match="too long"):
        Template(source).render(calls_and_results("f", 50_000, 1))


def test_a_large_chat_renders_under_a_linear_template():
    messages = [{"role": "user", "content": attributed("x" * 100, 1)}] * 100_000
    assert Template(LINEAR).render({"messages": messages}).sizes(2)[1] == 10**7


@pytest.mark.parametrize(
    "source",
    [
        "{% macro f() %}{{ [f()]|map('string')|join }}{% endmacro %}{{ f() }}",
        "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        nesting("[1]", "n.v|map('string')") + "{{ n.v|list }}",
        nesting("[1]", "n.v|batch(1)", 30_000) + "{{ n.v|list }}",
        nesting("1", "(n.v,)") + "{{ {n.v: 1} }}",
        nesting("1", "[n.v]") + "{{ n.v|tojson }}",
        nesting("1", "namespace(v=n.v)") + "{{ n.v }}",
        nesting("1", "(n.v, n.v)", 60) + "{{ {}.get(n.v) }}",
        nesting("1", "[n.v, n.v]", 60) + "{{ n.v == n.v|list }}",
        nesting("1", "[n.v, n.v]", 60) + "{{ raise_exception(n.v) }}",
        "{% set n = namespace() %}{% set n.n = n %}{{ n }}",
        "{{ ('x' * 10**7)|list }}",
        "{{ ('x' * 10**7)|wordwrap(1) }}",
    ],
)
def test_deep_and_huge_values_are_refused(source):
    with pytest.raises(TemplateLimitError):
        render(source)


@pytest.mark.parametrize("source", ["value * 10**10", "value + value", "value.center(10**10)"])
def test_bytes_are_only_printed(source):
    assert Template("{{ data.value }}").render({"data": attributed({"value": b"a"}, 1)}).sizes(2).tolist() == [0, 4]
    with pytest.raises(ChatTemplateError, match="bytes"):
        Template("{{ " + source + " }}").render({"value": b"a"})


def test_data_that_holds_itself_is_refused():
    value = []
    value.append(value)
    with pytest.raises(TemplateLimitError, match="nested too deeply"):
        Template("{{ value|tojson }}").render({"value": attributed(value, 1)})


def test_macros_may_recurse_through_the_deepest_data():
    source = "{% macro f(v) %}{% for x in v %}{% if x %}{{ g(x)|trim }}{% else %}.{% endif %}{% endfor %}{% endmacro %}"
    source += "{% macro g(v) %}{{ f(v) }}{% endmacro %}" + nesting("[0]", "[n.v]", 100) + "{{ f(n.v) }}"
    assert render(source) == "."


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% macro f() %}\n\n{{ [].append(1) }}{% endmacro %}\n{{ f() }}", "line 3: .* 'append' of 'list' .* unsafe"),
        ("{% macro f() %}\n{{ 1 }}{% endmacro %}\n{{ f() + 1 }}", "line 3: TypeError"),
        ("{% if false %}\n{% elif nope.a %}{% endif %}", "line 2: .*'nope' is undefined"),
        ("\n{% for i in [1, 'a'] if i > 0 %}\n{{ i }}{% endfor %}", "line 2: TypeError"),
        ("{% for i in [1] %}{{ nope.a }}{% endfor %}{% set nope = 1 %}", "'nope' is not set yet"),
    ],
)
def test_an_error_names_its_line_and_cause(source, reason):
    with pytest.raises(ChatTemplateError, match=reason):
        render(source)


def test_other_threads_run_during_a_rendering():
    """A Python thread can stop the rendering only if it gets to run."""
    template, started = Template(FOREVER.replace("BODY", "{{ started() if not i and not j }}")), threading.Event()
    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        rendering = pool.submit(template.render, {"started": started.set})
        started.wait()
        patch.setattr(allowance, "MAX_STEPS", 1)
        with pytest.raises(TemplateLimitError, match="more than 1 steps"):
            rendering.result()


def test_threads_share_a_template_and_its_data():
    template = Template(makers.source("qwen3"))
    chats = [calls_and_results(attributed("f中😀"[: 1 + size % 3] * 99, 1), 100 * size, 2) for size in range(1, 7)]
    expected, interval = [template.render(chat) for chat in chats], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(template.render, chats * 8)) == expected * 8
    finally:
        sys.setswitchinterval(interval)
