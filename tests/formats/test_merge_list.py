"""The quick way through a file's merges gives what the general one gives, or leaves them to it."""

import io
import json
import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamtok import LoadError, Tokenizer
from streamtok.formats.checks import checked_merges
from streamtok.formats.tokenizer_json.parse import parsed
from streamtok.tables.merge_list import MergeList
from tests.formats.samples import assert_same_ids, builtin_document

TOKENS = st.text('ab "\\/[],\n\0\x01é▁😊', max_size=3) | st.just("#version")
PAIRS = st.tuples(TOKENS, TOKENS)
ODD = st.recursive(TOKENS | st.none() | st.integers(), lambda inner: st.lists(inner, max_size=3), max_leaves=6)


@given(st.lists(PAIRS) | st.lists(PAIRS.map(" ".join)) | st.lists(PAIRS | ODD) | ODD, st.booleans(), st.booleans())
@example([["a", "b"], []], False, False)
@example([["a", "b"], "a b"], False, False)
@example("a b", False, False)
def test_merges_are_those_of_the_general_reader(merges, indent, ensure_ascii):
    text = json.dumps(
        {"model": {"vocab": {}, "merges": merges}}, indent=2 if indent else None, ensure_ascii=ensure_ascii
    )
    found, expected = (root["model"]["merges"] for root in (parsed(text.encode()).values, json.loads(text)))
    assert found == (checked_merges(expected, "merges") if isinstance(found, MergeList) else expected)
    assert len(found) == len(expected) if isinstance(found, MergeList) else type(found) is type(expected)


@pytest.mark.parametrize("form", [list, " ".join])
def test_both_usual_forms_take_the_quick_way(form):
    document = builtin_document()
    pairs = checked_merges(document["model"]["merges"], "merges")
    document["model"]["merges"] = list(map(form, pairs))
    quick, general = (json.dumps(document, ensure_ascii=flag, indent=1).encode() for flag in (False, True))
    assert [type(parsed(data).values["model"]["merges"]) for data in (quick, general)] == [MergeList, list]
    tok, oracle = (Tokenizer.from_file(io.BytesIO(data)) for data in (quick, general))
    assert_same_ids(pickle.loads(pickle.dumps(tok)), oracle.encode)
    assert tok.to_json() == oracle.to_json()


@pytest.mark.parametrize(
    ("merge", "message"), [(b'["a", "\xe4\xb8\xad"]', "needs the token '中'"), (b'["a", "\xc3"]', "UTF-8")]
)
def test_a_bad_merge_is_named(merge, message):
    data = b'{"model": {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"], %s]}}' % merge
    with pytest.raises(LoadError, match=message):
        Tokenizer.from_file(io.BytesIO(data))


@pytest.mark.parametrize(
    "merges", ['[["a" "a"]]', '[["a", "a"],]', '[["a", "a"]["a", "a"]]', '["a\n a"]', '[["a", "a"]']
)
def test_merges_that_are_not_json_are_refused(merges):
    with pytest.raises(LoadError, match="not valid JSON"):
        parsed(b'{"model": {"merges": %s}}' % merges.encode())


@pytest.mark.parametrize(
    "text",
    [
        '{"merges": ["a b"], "model": {"merges": ["c d"]}}',
        '{"model": {"x\\"merges": ["a b"], "merges": ["c d"]}}',
        '{"model": {"merges": ["a b"], "merges": ["c d"]}}',
    ],
)
def test_another_list_is_not_taken_for_the_merges(text):
    assert parsed(text.encode()).values == json.loads(text)
