"""The type of a bare value follows from all of JSON Schema."""

import json

import pytest

from tests.chat.parse.test_calls import reply_of
from tests.chat.speakers import model, read

STRING = {"type": "string"}


def value_of(parameters, text):
    reply = reply_of("tags", ("f", {"x": text}))
    ((_, arguments),) = read(model("tags"), reply, tools=[{"name": "f", "parameters": parameters}])[2]
    return json.dumps(arguments.get("x", "left out"))


@pytest.mark.parametrize(
    "parameters",
    [
        {"additionalProperties": STRING},
        {"properties": {"y": {"type": "integer"}}, "unevaluatedProperties": STRING},
        {"patternProperties": {"^x": STRING, "^y": {"type": "integer"}}, "additionalProperties": {"type": "integer"}},
        {"allOf": [{"properties": {"y": {}}}, {"properties": {"x": STRING}}]},
        {
            "oneOf": [{"properties": {"y": {}}}, {"$ref": "#/definitions/a"}],
            "definitions": {"a": {"properties": {"x": STRING}}},
        },
        {"if": {}, "then": {"properties": {"x": STRING}}},
        {"properties": {"y": {"anyOf": [{"type": "null"}, STRING]}, "x": {"$ref": "#/properties/y/anyOf/1"}}},
        {"properties": {"x": {"$ref": "#/$defs/a~1b~0c%20d"}}, "$defs": {"a/b~c d": STRING}},
        {"properties": {"x": {"$ref": "urn:code"}}, "$defs": {"a": {"$id": "urn:code", **STRING}}},
        {"properties": {"x": {"$ref": "#code"}}, "$defs": {"a": {"$anchor": "code", **STRING}}},
        {"$id": "https://example.com/a", "properties": {"x": {"$ref": "b"}}, "$defs": {"b": {"$id": "b", **STRING}}},
        {"properties": {"x": {"$id": "urn:x", "$ref": "#/$defs/a", "$defs": {"a": STRING}}}},
        {"properties": {"x": {"type": ["string", "integer"], "allOf": [STRING]}}},
        {"properties": {"x": {"$ref": "#/$defs/a"}}, "$defs": {"a": STRING, "b": {"allOf": 5, "properties": "c"}}},
    ],
)
def test_a_string_may_be_declared_in_any_way(parameters):
    assert value_of(parameters, "8001") == '"8001"'


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"enum": ["None", "Low", None]}, "None", "None"),
        ({"enum": ["None", "Low", None]}, "null", None),
        ({"type": "boolean"}, "1", True),
        ({"type": "boolean"}, "0", False),
        ({"type": "integer"}, "3.0", 3),
        ({"type": "number"}, "3.0", 3.0),
        ({"type": "integer"}, "3.5", 3.5),
        ({"type": "integer"}, "", "left out"),
        ({"type": ["integer", "string"]}, "1.10", "1.10"),
        ({"type": "string"}, "", ""),
    ],
)
def test_a_value_is_spelled_as_its_type_wants(schema, text, value):
    assert value_of({"properties": {"x": schema}}, text) == json.dumps(value)


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": "a" * 2000},
        {"$ref": "urn:elsewhere"},
        {"$ref": "#/properties/x"},
        {"$ref": "#/required/a/b"},
        {"$id": 5, "$ref": "http://["},
        {"type": {}, "enum": 5, "allOf": [5, None]},
    ],
)
def test_a_schema_that_is_wrong_leaves_the_type_unknown(schema):
    assert value_of({"properties": {"x": schema}, "required": ["x"]}, "8001") == "8001"


def test_a_clients_patterns_and_chains_of_references_are_bounded():
    patterns = dict.fromkeys(("(", "((a{9999}){9999}){9999}"), STRING)
    chain = {f"d{number}": {"$ref": f"#/$defs/d{number + 1}"} for number in range(5000)}
    assert value_of({"patternProperties": patterns, "properties": {"x": chain["d0"]}, "$defs": chain}, "1") == "1"


def test_a_huge_integer_is_never_converted():
    digits = "9" * 4000
    assert value_of({"properties": {"x": {"type": "integer", "enum": [10**4000] * 70}}}, digits) == digits


def test_nested_tags_get_their_types_from_the_schema():
    point = {"type": "object", "properties": {"zip": STRING, "item": {"type": "integer"}}}
    pair = {"type": "array", "prefixItems": [STRING, {"type": "integer"}]}
    properties = {"a": {"type": "array", "items": point}, "b": pair, "c": point, "d": pair, "e": point}
    arguments = {"a": [{"zip": "1", "item": 2}, {"item": 3}], "b": ["1", 1], "c": {}, "d": [], "e": {"item": 4}}
    tools = [{"name": "f", "parameters": {"properties": properties}}]
    assert read(model("nested tags"), reply_of("nested tags", ("f", arguments)), tools=tools)[2] == [("f", arguments)]
