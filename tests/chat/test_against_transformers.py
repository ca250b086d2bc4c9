import copy
import dataclasses
import enum
import itertools

import numpy as np
import pytest

from tests.chat.chats import (
    TEMPLATES,
    assistant,
    pair_for,
    pair_with,
    regardless,
    source_of,
    system,
    tool_round,
    tools,
    user,
)
from tests.support import fast_reference, load

CHATS = (
    [user("Hi")],
    [system(" Be brief. /no_think "), user("\nif a < b[0]: 中 😊 "), assistant(" Yes |> \n"), user("<")],
    [user("a"), assistant("<think>\nhm\n</think>\n\nb"), user("c"), assistant("<think>\nso\n</think>\n\nd ")],
    [user("a"), {"role": "assistant", "content": "b", "reasoning": "hm", "tool_calls": None}],
    [user("Weather?"), *tool_round()],
    [system("Rules"), user("Weather?"), *tool_round(), assistant("Cold."), user("Thanks")],
    [user([{"type": "text", "text": "parts"}])],
)
WITHOUT_TOOLS = ("smollm2", "HuggingFaceTB-SmolLM3-3B", "deepseek-ai-DeepSeek-V3.1", "google-gemma-2-2b-it")
OPTIONS = (
    {},
    {"add_generation_prompt": True},
    {"add_generation_prompt": True, "enable_thinking": False, "builtin_tools": ["browser", "city"]},
    {"continue_final_message": True},
)


def assert_same(tok, oracle, messages, **options):
    text = oracle.apply_chat_template(messages, tokenize=False, **options)
    ours = regardless(tok.apply_chat_template, messages, tokenize=False, **options)
    assert (ours, type(ours)) == (text, str)
    ids = oracle.apply_chat_template(messages, **options)["input_ids"]
    assert regardless(tok.apply_chat_template, messages, **options) == ids
    return True


def loses_nothing(oracle, chat, **options):
    """Whether `transformers` takes a chat, and writes its last words, its tools and no printed list of parts."""
    try:
        text = oracle.apply_chat_template(chat, tokenize=False, **options)
    except Exception:
        return False
    wanted = [word for word in ("parts", "Be brief.", "Oslo", "Thanks", "Rules") if word in str(chat)]
    wanted += ["Looks it up"] if options["tools"] else []
    return (
        all(word in text for word in wanted)
        and "'type': 'text'" not in text
        and text.count("Oslo") == str(chat).count("Oslo")
    )


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize("name", TEMPLATES)
def test_real_templates(name, with_tools):
    (tok, oracle), compared = pair_for(source_of(name)), 0
    for chat, options in itertools.product(CHATS, OPTIONS):
        options = options | {"chat_template": source_of(name), "tools": tools() if with_tools else None}
        if loses_nothing(oracle, chat, **options):
            compared += assert_same(tok, oracle, chat, **options)
    assert compared >= 8 or (with_tools and name in WITHOUT_TOOLS)


@pytest.mark.parametrize("model", ["smollm2", "deepseek", "llama2", "mistral", "t5", "xlm-roberta", "bert-uncased"])
def test_real_vocabularies(model):
    tok = load(model)
    end = tok.eos_token or tok.sep_token
    source = "{% for m in messages %}{{ m.role }}: {{ m.content }}" + end + "{% endfor %}"
    for chat in CHATS[:2]:
        assert assert_same(tok, fast_reference(model), chat, chat_template=source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ '<|' + m.role + '|>' + c }}",
        "<|{{ m['role'] }}|>{{ c }}",
        "{{ '<|' ~ m.role|upper|lower ~ '|>' ~ c ~ 1.5 ~ none ~ missing }}",
        "{{ '<|' + m.role.title().lower() + '|>' }}{{ '<|' + mode + '|>' }}",
        "{{ '<|%s|>%s<|a|>' % (m.role, c) }}{{ '<|a|>%(c)r' % {'c': c} }}{{ 7 % 4 }}",
        "{{ '<|{}|>{x:>30}<|a|>'.format(m.role, x=c) }}{{ '{x}<|a|>'.format_map({'x': c}) }}",
        "{{ '<|a|>{0[content]}'.format(m) }}{{ '<|a|>{content}'.format(**m) }}{{ '<|a|>%(content)s' % m }}",
        "{{ '<|%s|>%s'|format(m.role, c) }}",
        "{{ '<|image_' ~ 1 ~ '|>' }}{{ '<|image_' + 1|string + '|>' }}{{ '<|image_%d|>' % 1 }}<|image_{{ 1 }}|>",
        "{{ '<|a|>' * 3 }}{{ 2 * ('<|a|>' + c) }}{{ 2 ** 3 * 2 }}{{ [1] * 2 + [3] }}",
        "{{ [c, c]|join('<|a|>') }}{{ '<|a|>'.join([c, '<|a|>']) }}{{ messages|join('<|a|>', 'content') }}",
        "{{ [c, ' <|a|>']|map('trim')|map('string')|join }}{{ [1, 2]|join(',') }}",
        "{{ c.replace('b', '<|a|>') }}{{ c|replace('b', '<|a|>', 1) }}{{ 'xy'.replace('', '<|a|>') }}",
        "{{ (' <|a|>' + c)|trim }}{{ ('x<|a|>' + c).strip('x') }}{{ (c + '<|a|>\n').rstrip() }}",
        "{{ ('x<|a|>' + c)[1:-1] }}{{ '>|a|<'[::-1] }}{{ '>|a|<'|reverse }}{{ c[1] }}{{ c|length }}",
        "{{ (c + ',<|a|>').split(',')[-1] }}{{ (c + ' <|a|>').rsplit(None, 1)[1] }}{{ 'x-<|a|>'.partition('-')[2] }}",
        "{{ (c + '\n<|a|>').splitlines()|last }}{{ 'x<|a|>y'.removeprefix('x').removesuffix('y') }}",
        "{{ ('<|a|>\n' + c)|indent(2, true) }}{{ '<|A|>'|lower }}{{ '<|a|>'|center(9) }}{{ '<|a|>'.ljust(9) }}",
        "{{ {'k': '<|a|>', 'v': c}|tojson }}{{ ['<|a|>', c] }}{{ ['<|a|>', m]|tojson(indent=2)|safe }}",
        "{{ ['<|a|>', c, '中']|tojson(ensure_ascii=true) }}",
        "{{ '<|a|>'|safe }}{{ '<|a|>' + c|safe }}{{ c|e }}{{ '<|a|>' ~ c|safe }}{{ (' <|a|>'|safe).strip() }}",
        "{% set x %}<|a|>{{ c }}{% endset %}{{ x|trim }}{% filter trim %} <|a|>{{ c }}{% endfilter %}",
        "{% macro f(x, y='<|a|>') %}{{ y }}{{ x }}{{ caller() if caller }}{% endmacro %}{{ f(c) + f('<|a|>') }}"
        "{% call f(c) %}<|a|>{% endcall %}",
        "{% set n = namespace(s='') %}{% for i in range(3) %}{% set n.s = n.s + '<|a|>' + c %}{% endfor %}{{ n.s }}",
        "{{ {'user': '<|a|>'}[m.role] }}{{ m.get('x', '<|a|>') }}{{ m.x|default('<|a|>') }}{{ dict(k='<|a|>').k }}",
        "{% for k, v in {'<|a|>': c}.items() %}{{ k }}{{ v }}{% endfor %}{{ cycler('<|a|>').next() }}",
        "{% for i in range(9) if i != 1 %}{% if i == 2 %}{% continue %}{% elif i > 4 %}{% break %}{% endif %}"
        "{{ loop.index }}{{ loop.length }}{{ loop.cycle('<|a|>', c) }}{% else %}no{% endfor %}",
        "{% for x in [[['<|a|>']], c] recursive %}{{ x if x is string else loop(x) }}{% endfor %}",
        "{% set n = namespace({'a': 1}, self=c) %}{{ n }}{% set n.b %}<|a|>{% endset %}{{ n.b }}{{ n['a'] }}{{ n.x }}",
        "{% generation %}{% set c = 'in' %}<|a|>{{ c }}{% endgeneration %}{{ c }}",
        "{% raw %}<|a|>{{ c }}{% endraw %}{% block b %}<|a|>{% endblock %}{{ self.b() }}",
        "{{ bos_token + eos_token }}{{ pad_token is defined }}{{ strftime_now('%Y') }}{{ tools }}{{ documents }}",
        "{{ m.items is callable }}{{ m['keys'] is callable }}{{ m.__class__ }}{{ 'a'._mask }}{{ m.role|pprint }}",
        "{{ {'b': '中<', 'a': 1}|tojson }}{{ m|tojson(sort_keys=true, separators=(',', ':')) }}{{ 2.55|round(1) }}",
    ],
)
def test_the_templates_tokens_survive_any_operation(source):
    source = "{# <|user|><|image_1|><|a|> #}{% set m = messages[0] %}{% set c = m.content %}" + source
    assert assert_same(*pair_for(source), [user(' b, "c"\n<é ')], chat_template=source, mode="a")


def test_messages_may_be_objects():
    class Role(enum.StrEnum):
        USER = "user"

    @dataclasses.dataclass
    class Message:
        role: Role
        content: object
        name: None = None

    class Model:
        def model_dump(self):
            return assistant("b")

    chat = [Message(Role.USER, [np.zeros(2), np.float32(2), (object(), True)]), Model()]
    assert assert_same(*pair_with(()), chat, chat_template="{{ messages }}{{ documents }}", documents=[{"text": "d"}])


@pytest.mark.parametrize("field", [True, "reasoning_content"])
@pytest.mark.parametrize("trim", ["", "|trim"])
def test_continuing_parts_and_reasoning(field, trim):
    source = "{% for m in messages %}{{ m.reasoning_content }}{% for p in m.content %}{{ p.text" + trim + " }}<eos>"
    last = {"role": "assistant", "thinking": "so ", "content": [{"text": "a"}, {"text": "b "}, {"type": "image"}]}
    before = copy.deepcopy(last)
    options = {"chat_template": source + "{% endfor %}{% endfor %}", "continue_final_message": field}
    assert assert_same(*pair_with(()), [user([{"text": "CONTINUE_FINAL_MESSAGE_TAG"}]), last], **options)
    assert last == before


@pytest.mark.parametrize(
    "options",
    [
        {"padding": True},
        {"padding": True, "return_tensors": "np"},
        {"max_length": 5},
        {"truncation": True, "max_length": 5},
        {"padding": "max_length", "max_length": 90, "tokenizer_kwargs": {"padding_side": "left"}},
    ],
)
@pytest.mark.parametrize("chat", [CHATS[0], list(CHATS[:2])])
def test_model_inputs(chat, options):
    tok = load("smollm2")
    expected = fast_reference("smollm2").apply_chat_template(chat, chat_template=tok.chat_template, **options)
    np.testing.assert_equal(dict(tok.apply_chat_template(chat, return_dict=True, **options)), dict(expected))
    ids = tok.apply_chat_template(chat, **options)
    np.testing.assert_equal(ids, expected["input_ids"])
    assert type(ids) is type(expected["input_ids"])
