"""Schemas as clients write them, in each notation. `jsonschema` judges all that the real xgrammar lets through."""

import datetime
import json
import random
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

from streamtok.chat.conversation import ToolChoice
from tests.chat.constrain.judge import Judge, made_up, own_reply, taking, tool
from tests.chat.speakers import encode, prompt_of, spell

pytestmark = pytest.mark.heavy


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(ge=1, le=9)] = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    puppy: "Dog | None" = None


class Visit(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    day: datetime.date | None = None
    id: uuid.UUID | None = None
    price: Decimal = Decimal(0)
    where: tuple[float, str] = (0, "")
    notes: dict[str, int] = {}
    needs: set[Literal["food", "walk", "vet"]] = set()


ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
VALUES = {
    "lengths": (STRING | {"minLength": 2, "maxLength": 9}, ["ab", "<b>é🌶</b>"], ["a", "0123456789"]),
    "not empty": (STRING | {"minLength": 1}, ["<table>\n", "x"], [""]),
    "a search": (STRING | {"pattern": r"\d{2}|^x$"}, ["a 12 b", "x"], ["a1", "xx"]),
    "a pattern and lengths": (
        STRING | {"pattern": "^[a-z-]+$", "minLength": 3, "maxLength": 5},
        ["a-b"],
        ["ab", "a" * 6],
    ),
    "classes": (STRING | {"pattern": r'^[^\s,]\S\W\D.["\\]$'}, ['aé!x "', "aa a \\"], [',a!x "']),
    "lookaheads": (STRING | {"format": "email", "pattern": ZOD_EMAIL}, ["a.b@c.de"], [".a@c.de", "a..b@c.de"]),
    "a date": (STRING | {"format": "date"}, ["2024-02-29"], ["2023-02-29", "2024-13-01"]),
    "safe integers": (INTEGER | {"minimum": -(2**53) + 1, "maximum": 2**53 - 1}, [0, -(2**53) + 1], [2**53, 1.5]),
    "an open range": ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0.5, 0.001], [0, 1, 1.0]),
    "multiples": (INTEGER | {"multipleOf": 5, "minimum": -7, "maximum": 20}, [-5, 20], [3, 25]),
    "an enum": ({"enum": ["a", 1, None, [1], {"x": True}]}, ["a", 1, None, [1], {"x": True}], ["b", 2, [2]]),
    "a narrowed enum": (STRING | {"enum": ["a", "bb", 1], "minLength": 2}, ["bb"], ["a", 1]),
    "one or many": ({"anyOf": [STRING, {"type": "array", "items": STRING}]}, ["a", ["a", "b"]], [[1]]),
    "a word or a count": ({"oneOf": [STRING, INTEGER | {"minimum": 100}]}, ["all", 100], [99]),
    "counted items": ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1, 2]], [[1], [1, 2, 3, 4]]),
    "all of": ({"allOf": [taking(a=INTEGER), taking(b=STRING)]}, [{"a": 1, "b": "x"}], [{"a": 1}]),
    "one of by keys": ({"oneOf": [taking(a=INTEGER), taking(b=INTEGER)]}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}]),
    "further keys": (
        taking(a=STRING) | {"additionalProperties": INTEGER},
        [{"a": "x", "ab": 1}],
        [{"a": "x", "b": "y"}],
    ),
    "a record": (
        {
            "type": "object",
            "propertyNames": STRING | {"pattern": "^x"},
            "additionalProperties": INTEGER,
            "minProperties": 1,
        },
        [{"x1": 1, "x2": 2}],
        [{}, {"y": 1}],
    ),
    "keys by pattern": ({"type": "object", "patternProperties": {"^n_": INTEGER}}, [{"n_a": 1}], [{"n_a": "x"}]),
    "zod's optional": ({"anyOf": [{"not": {}}, INTEGER]}, [1], ["x"]),
    "anything": ({"description": "Any value."}, ["x", 1.5, [None, {"a": [True]}]], []),
    "a part that is forbidden": (
        {"type": "object", "properties": {"a": False, "b": INTEGER}},
        [{}, {"b": 1}],
        [{"a": 1}],
    ),
}
KINDS = ("json", "tags", "typed tags", "quote token", "python")


@pytest.mark.parametrize("name", VALUES)
def test_an_answer_is_valid_exactly_if_it_is_taken(name):
    schema, good, bad = VALUES[name]
    judge = Judge(made_up("json"), None, ToolChoice(), schema)
    texts = [json.dumps(value, ensure_ascii=False) for value in good + bad]
    assert list(map(judge.accepts, texts)) == [True] * len(good) + [False] * len(bad)
    for ids in judge.walks(20, texts):
        judge.check(ids)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", VALUES)
def test_an_argument_is_valid_in_each_notation(name, kind):
    (schema, good, bad), tok = VALUES[name], made_up(kind)
    tools = [tool("f", taking(v=schema))]
    replies = [own_reply(tok, tools, "", "", [("f", {"v": value})], thinking=False)[1] for value in good + bad]
    judge = Judge(tok, tools, ToolChoice("required", parallel=False), prompt=prompt_of(tok))
    for reply in replies[: len(good)]:
        assert judge.accepts(reply), reply
    for ids in judge.walks(6, replies):
        judge.check(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_pydantic(kind):
    tok, tools = made_up(kind), [tool("visit", Visit.model_json_schema())]
    arguments = {
        "pet": {"kind": "dog", "puppy": {"kind": "dog"}},
        "day": "2031-05-04",
        "price": "1.50",
        "needs": ["vet"],
    }
    reply = own_reply(tok, tools, "", "", [("visit", arguments)], thinking=False)[1]
    judge = Judge(tok, tools, ToolChoice("required", parallel=False), prompt=prompt_of(tok))
    assert judge.accepts(reply)
    for ids in judge.walks(10, [reply]):
        judge.check(ids)


@pytest.mark.parametrize("seed", range(40))
def test_a_number_is_taken_exactly_if_it_is_within_its_bounds(seed):
    rng = random.Random(seed)
    kind, places = rng.choice([("integer", 0), ("integer", 1), ("number", 0), ("number", 1), ("number", 3)])

    def some():
        return Decimal(rng.choice((0, rng.randint(-20, 20), rng.randint(-12_000, 12_000)))).scaleb(-places)

    least = some()
    most = least + abs(some()) + 2
    keywords = {
        rng.choice(("minimum", "exclusiveMinimum", "")): least,
        rng.choice(("maximum", "exclusiveMaximum", "")): most,
    }
    judge = Judge(made_up("json"), None, ToolChoice(), {"type": kind} | {k: float(v) for k, v in keywords.items() if k})
    tests = {"minimum": Decimal.__ge__, "exclusiveMinimum": Decimal.__gt__, "": lambda *_: True}
    tests |= {"maximum": Decimal.__le__, "exclusiveMaximum": Decimal.__lt__}
    steps = [sign * Decimal(step) for sign in (1, -1) for step in ("0", "0.0001", "0.01", "0.5", "1", "10", "100")]
    for number in (near + step for near in (least, most, some(), some(), 0) for step in steps):
        number = Decimal(int(number)) if kind == "integer" else number
        assert judge.accepts(f"{number:f}") == all(tests[word](number, bound) for word, bound in keywords.items()), (
            number
        )


ODD = ['" | "x', "a\\b", "[^a]*", "x\nroot ::= y", "#", "\0", "é🌶", "Token(1)"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_enum_stays_text(kind):
    tok = made_up(kind)
    values = [*ODD, *tok.get_added_vocab(), "a<|over|>b"]
    judge = Judge(tok, [tool("f", taking(v={"enum": values}))], ToolChoice("required", parallel=False))
    made = {json.loads(arguments)["v"] for ids in judge.walks(400) for _, arguments in judge.read(ids)[1]}
    assert made <= set(values)
    assert made >= {*ODD, "a<|over|>b"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_name_and_a_key_stay_text(kind):
    keys = ["a.b", "$x", "two words", "é", "a*", "ids[0]", "a:b", "x=y", "a\\b"]
    judge = Judge(made_up(kind), [tool("f.*+é", taking(**dict.fromkeys(keys, INTEGER)))])
    for ids in judge.walks(3):
        judge.check(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_a_string_may_spell_the_end_of_the_turn_but_not_hold_it(kind):
    tok, tools = made_up(kind), [tool("f", taking(v=STRING))]
    before, after = own_reply(tok, tools, "", "", [("f", {"v": "@"})], thinking=False)[1].split("@")
    judge = Judge(tok, tools)
    assert not judge.accepts(f"{before}<|over|>{after}")
    ids = encode(tok, before) + spell(tok, "<|over|>") + encode(tok, after)
    assert judge.accepts(ids)
    assert judge.read(ids) == ("", [("f", '{"v": "<|over|>"}')])
