"""The neutral events: blocks start, grow and end in order, and each id belongs to one part."""

import pickle
import random

import pytest

from streamtok.chat.parse.options import read_calls
from streamtok.chat.parse.parser import ReplyParser
from streamtok.decode.options import check_options
from tests.chat.speakers import KINDS, TOOLS, damaged, encode, model, parsed, prompt_of

CALL = "<tool_call>\n<function=get_weather>\n<parameter=city>\nLima\n</parameter>\n</function>\n</tool_call>"


def blocks_of(tok, ids, size=None, parser=None, **options):
    """Each block as its part, text, ids and wholeness; then the finish. Without a `size`, the ids go by `grow`."""
    parser = parser or tok._pipeline.reply_model(None, True).parser
    stream = parser.events(check_options(prompt_ids=prompt_of(tok), **options), *read_calls(TOOLS, None, True))
    blocks, read, finishes = [], [], []

    def take(events):
        for event in events:
            is_open = bool(blocks) and blocks[-1][3] is None
            assert not finishes
            assert event.kind == "grow" or not (event.text or event.token_ids)
            read.extend(event.token_ids)
            if event.kind == "finish":
                assert not is_open
                finishes.append(event.finish_reason)
            elif event.kind == "start":
                assert not is_open and bool(event.name) == bool(event.call_id) == (event.part == "call")
                blocks.append([event.part, "", [], None])
            elif event.part == "markup":
                assert event.kind == "grow" and not event.text
            else:
                assert is_open and blocks[-1][0] == event.part
                grow(event.text, event.token_ids)
                blocks[-1][3] = event.is_whole if event.kind == "end" else None

    def grow(text, token_ids):
        assert blocks[-1][3] is None
        blocks[-1][1] += text
        blocks[-1][2] += token_ids

    for at in range(0, len(ids), size or 1):
        if size is None and (text := stream.grow(ids[at])) is not None:
            grow(text, [ids[at]])
            read.append(ids[at])
        else:
            take(stream.push_many(ids[at : at + (size or 1)]))
    take(stream.finish())
    assert read == ids[: stream.token_count]
    return blocks, *finishes


def test_an_id_belongs_to_the_first_block_that_has_any_of_its_text():
    tok = model("tags")
    ids = encode(tok, "<think>\nHm\n</think>\n") + encode(tok, f"\nHi a<b>\n{CALL}") + encode(tok, " Done<|over|>")
    blocks, reason = blocks_of(tok, ids)
    assert [(part, text, is_whole) for part, text, _, is_whole in blocks] == [
        ("reasoning", "Hm", True),
        ("content", "Hi a<b>\n", True),
        ("call", '{"city": "Lima"}', True),
        ("content", " Done", True),
    ]
    assert [tok.decode(block[2]) for block in blocks if block[0] != "call"] == ["Hm", "\nHi a<b>\n", " Done"]
    assert reason == "tool_calls"


def test_text_that_is_handed_back_keeps_its_ids_and_a_stop_string_has_none():
    tok = model("json")
    text = '<tool_call>\n{"name": 5} and '
    blocks, _ = blocks_of(tok, encode(tok, f"<think>\na\n</think>\n\n{text}STOP more"), stop="STOP")
    assert blocks[1] == ["content", text, encode(tok, text), True]


def test_a_limit_breaks_the_open_block():
    tok = model("json")
    assert blocks_of(tok, encode(tok, "abc"), max_tokens=2) == ([["content", "ab", encode(tok, "ab"), False]], "length")


@pytest.mark.parametrize("kind", KINDS)
def test_events_keep_their_rules_for_any_ids_however_they_are_grouped(kind):
    tok = model(kind)
    for seed in range(20):
        ids = damaged(kind, random.Random(seed))
        blocks, reason = blocks_of(tok, ids)
        assert (blocks, reason) == blocks_of(tok, ids, size=1 + seed)
        for part, text, _, is_whole in blocks:
            assert text and (part != "call" or is_whole == isinstance(parsed(text), dict))


def test_a_format_can_be_pickled():
    tok = model("tags")
    parser = ReplyParser(pickle.loads(pickle.dumps(tok._pipeline.reply_model(None, True).reply_format)), tok._decoder)
    assert blocks_of(tok, encode(tok, CALL), parser=parser)[0][0][1] == '{"city": "Lima"}'
