import copy
import random
import re

import numpy as np
import pytest

from streamtok import DecodeError, Delta, Tokenizer
from tests.decode.spelled import grouped, ids_of, random_ids, random_options, special_id
from tests.support import load

# Qwen 2 has a token for each marker of TOOL and TURN, special for TURN alone, and none for those of THINK.
THINK = {"reasoning": ("[think]", "[/think]")}
TOOL = {"tool": ("<tool_call>", "</tool_call>")}
TURN = {"turn": ("<|im_start|>", "<|im_end|>")}
EACH_KIND = pytest.mark.parametrize("channels", [THINK, TOOL, TURN])


def encoded(*texts):
    return [token_id for text in texts for token_id in load("qwen2").encode(text)]


def segments(deltas):
    """The text and channel of each segment that has text."""
    joined = {}
    for delta in deltas:
        joined[delta.segment, delta.channel] = joined.get((delta.segment, delta.channel), "") + delta.text
    return [(channel, text) for (_, channel), text in joined.items() if text]


def routed(ids, **options):
    whole, single = (segments(load("qwen2").iter_deltas(source, **options)) for source in ([ids], ids))
    assert whole == single
    return whole


def test_an_id_is_in_the_delta_that_completes_its_text():
    a, angle, end = ids_of("qwen2", "a", "<", "<|im_end|>")
    deltas = load("qwen2").iter_deltas([51461, 117, end, a, angle, a, angle], stop="<end>", skip_special_tokens=True)
    assert list(deltas) == [
        Delta(" ", []),
        Delta("根", [51461, 117]),
        Delta("a", [end, a]),
        Delta("<a", [angle, a]),
        Delta("<", [angle], finish_reason="end"),
    ]


def test_the_last_delta_tells_why():
    tok, (a, end) = load("qwen2"), ids_of("qwen2", "a", "<|im_end|>")
    assert list(tok.iter_deltas([a, end, a], stop_token_ids=[end]))[1:] == [Delta("", [end], "content", 0, "stop", end)]
    assert list(tok.iter_deltas([a, a], max_tokens=1)) == [Delta("a", [a], finish_reason="length")]
    assert list(tok.iter_deltas([a], max_tokens=0)) == [Delta("", [], finish_reason="length")]
    assert list(tok.iter_deltas([])) == [Delta("", [], finish_reason="end")]


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_deltas_agree_with_the_plain_stream(name):
    tok, rng = load(name), random.Random(name)
    for _ in range(2000):
        ids = random_ids(rng, name, 14)
        options = random_options(rng, name) | {"skip_special_tokens": rng.random() < 0.5}
        stream, decoder, deltas = tok.stream(**options), tok.delta_stream(**options), []
        for group in grouped(rng, ids):
            step = decoder.push_many(group)
            assert "".join(delta.text for delta in step) == stream.push_many(group)
            deltas += step
        step = decoder.finish()
        assert "".join(delta.text for delta in step) == stream.finish()
        *most, last = deltas + step
        assert all(delta.text and delta.finish_reason is None for delta in most)
        assert (last.finish_reason, last.matched_stop) == (stream.finish_reason, stream.matched_stop)
        assert [token_id for delta in (*most, last) for token_id in delta.token_ids] == ids[: stream.token_count]


def split_by_markers(text, opener, closer, stop):
    parts, channel = [], "content"
    for part in re.split(f"({re.escape(opener)}|{re.escape(closer)})", text):
        if part in (opener, closer):
            channel = "inner" if part == opener else "content"
            continue
        stopped = channel == "content" and stop in part
        parts.append((channel, part.partition(stop)[0] if stopped else part))
        if stopped:
            break
    return [(channel, text) for channel, text in parts if text]


@pytest.mark.parametrize(
    ("name", "opener", "closer"),
    [("qwen2", *TOOL["tool"]), ("qwen2", "<a", "\nb"), ("mistral", "[INST]", "[/INST]"), ("mistral", "aab", "中")],
)
def test_the_law_with_channels(name, opener, closer):
    tok, rng = load(name), random.Random(opener)
    markers = ids_of(name, opener, closer) if len(opener) > 3 else []
    for _ in range(700):
        ids = random_ids(rng, name, 20)
        for marker in rng.choices(markers, k=4) if markers else ():
            ids.insert(rng.randint(0, len(ids)), marker)
        stop = "".join(rng.choices("ab ", k=rng.randint(2, 4)))
        deltas = list(tok.iter_deltas(grouped(rng, ids), channels={"inner": (opener, closer)}, stop=stop))
        assert segments(deltas) == split_by_markers(tok.decode(ids), opener, closer, stop)
        consumed = [token_id for delta in deltas for token_id in delta.token_ids]
        assert consumed == (ids if deltas[-1].finish_reason == "end" else ids[: len(consumed)])
        assert all(delta.text for delta in deltas[:-1])


@EACH_KIND
@pytest.mark.parametrize("skip", [False, True])
def test_a_prompt_may_open_a_channel_and_stops_apply_to_content_alone(channels, skip):
    ((name, (opener, closer)),) = channels.items()
    options = {"channels": channels, "skip_special_tokens": skip, "stop": ["Q:", "an unrelated long stop"]}
    ids = encoded("Q:", closer, "42", "Q:", "more")
    for prompt in encoded("Hi", opener), encoded("Hi", opener, "\n", " \n"):
        assert routed(ids, prompt_ids=prompt, **options) == [(name, "Q:"), ("content", "42")]
        assert routed(ids, prompt_ids=prompt, start_channel="content", **options) == []
    assert routed(ids, start_channel=name, **options) == [(name, "Q:"), ("content", "42")]
    assert routed(encoded("a"), prompt_ids=encoded("Is ", opener, " a tag?"), **options) == [("content", "a")]


@EACH_KIND
def test_two_calls_in_a_row_stay_apart(channels):
    ((name, (opener, closer)),) = channels.items()
    ids = encoded("so", opener, "f", closer, opener, "g", closer, closer, "ok")
    assert routed(ids, channels=channels) == [("content", "so"), (name, "f"), (name, "g"), ("content", "ok")]


def test_a_marker_with_a_token_is_text_when_spelled_out():
    spelled = encoded("<tool", "_call>")
    assert routed([*spelled, *encoded("a")], channels=TOOL, prompt_ids=spelled) == [("content", "<tool_call>a")]


def test_channels_do_not_nest():
    ids = encoded("<tool_call>", "[think]", "a", "</tool_call>", "b")
    assert routed(ids, channels=THINK | TOOL) == [("tool", "[think]a"), ("content", "b")]


@pytest.mark.parametrize("skip", [False, True])
def test_a_marker_may_mix_special_tokens_and_text(skip):
    channels = {"notes": ("<|im_start|>notes\n", "<|im_end|>")}
    ids = encoded("<|im_start|>", "no", "<|im_start|>", "notes", "\n", "a", "<|im_end|>", "b")
    first = "no" if skip else "<|im_start|>no"
    assert routed(ids, channels=channels, skip_special_tokens=skip) == [
        ("content", first),
        ("notes", "a"),
        ("content", "b"),
    ]


def test_half_a_marker_is_text_at_the_end():
    assert routed(encoded("a", "[th"), channels=THINK) == [("content", "a[th")]


def test_a_broken_character_stays_in_its_channel():
    ids = ids_of("qwen2", 0xF0, "<|im_end|>", "a")
    options = {"channels": TURN, "start_channel": "turn", "skip_special_tokens": True}
    assert routed(ids, **options) == [("turn", "\ufffd"), ("content", "a")]


def test_forks_and_failed_calls_leave_a_stream_alone():
    stream = load("qwen2").delta_stream(channels=THINK, errors="strict")
    assert stream.push_many(encoded("[th")) == []
    with pytest.raises(DecodeError):
        stream.push_many([*encoded("in"), -1])
    fork = copy.copy(stream)
    assert segments(stream.push_many(encoded("ink]a"))) == [("reasoning", "a")]
    assert fork.push_many(encoded("at")) == [Delta("[that", encoded("[th", "at"))]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"channels": {"a": ("", "x")}}, ValueError),
        ({"channels": {"content": ("x", "y")}}, ValueError),
        ({"channels": {"a": ("x", "y"), "b": ("x", "z")}}, ValueError),
        ({"channels": {"a": "xy"}}, TypeError),
        ({"channels": [("x", "y")]}, TypeError),
        ({"channels": THINK, "start_channel": "tool"}, ValueError),
    ],
)
def test_wrong_channels_are_refused_before_any_id_is_read(options, error):
    with pytest.raises(error):
        load("qwen2").iter_deltas([], **options)


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_the_short_way_for_a_plain_int_gives_the_same_deltas(name):
    tok, rng = load(name), random.Random(name)
    special = tok.decode(special_id(name))
    for _ in range(1500):
        options = random_options(rng, name) | {"skip_special_tokens": rng.random() < 0.5}
        options["channels"] = rng.choice([None, {"inner": ("a<", "b b")}, {"inner": (special, "\n")}])
        short, long = tok.delta_stream(**options), tok.delta_stream(**options)
        for token_id in random_ids(rng, name, 20):
            assert short.push(token_id) == long.push_many((token_id,))
        assert (short.finish(), short.token_count) == (long.finish(), long.token_count)


def test_a_stop_id_given_as_a_stop_string_is_refused():
    with pytest.raises(TypeError, match="must be a str, not int"):
        load("qwen2").delta_stream(stop=151645)


REASONING = {"reasoning": ("<think>", "</think>")}
TURNS = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}"


@pytest.mark.parametrize(
    ("prompt", "channel"),
    [
        (TURNS.format("Hi", "<think>\nLet me see"), "reasoning"),
        (TURNS.format("Hi", "<think>\n" + "Let me see. " * 2000), "reasoning"),
        (TURNS.format("Hi", "<think>\nHm</think>\nSo <tool_call>{"), "tool"),
        (TURNS.format("Hi", "<think>\nA <tool_call> would do"), "reasoning"),
        (TURNS.format("Hi", "<think>\nHm</think>So"), "content"),
        (TURNS.format("<think>\nHm", ""), "content"),
        (TURNS.format("Hi", "<think>\nCut off<|im_end|>\n") + TURNS.format("Go on", "Well"), "content"),
        ("assistant\n<think>\nLet me see", "reasoning"),
        ("A: Hello<|im_end|>Q: Is <think> a tag? A:", "content"),
    ],
    ids=range(9),
)
def test_a_stream_starts_in_the_channel_that_the_last_turn_leaves_open(prompt, channel):
    for prompt_ids in encoded(prompt), np.array(encoded(prompt)):
        assert routed(encoded(" more"), prompt_ids=prompt_ids, channels=REASONING | TOOL) == [(channel, " more")]


def test_a_prefill_is_closed_by_the_reply():
    prompt = encoded(TURNS.format("Hi", "<think>\nLet me see"))
    expected = [("reasoning", " more"), ("content", "42")]
    assert routed(encoded(" more</think>42"), prompt_ids=prompt, channels=REASONING) == expected


@pytest.mark.parametrize("skip", [False, True])
def test_the_added_tokens_within_a_marker_match_by_id(skip):
    plain = Tokenizer.builtin()
    editor = plain.edit()
    for token in "<|channel|>", "<|message|>", "<|end|>":
        editor.add_token(token, special=True)
    tok, opener = editor.build(), "<|channel|>analysis<|message|>"
    options = {"channels": {"reasoning": (opener, "<|end|>")}, "skip_special_tokens": skip}
    real, quoted, word = tok.encode(opener), plain.encode(opener), tok.encode("Hm")
    assert segments(tok.iter_deltas(real + word, **options)) == [("reasoning", "Hm")]
    assert segments(tok.iter_deltas(quoted + word, **options)) == [("content", opener + "Hm")]
    for prompt, channel in (real, "reasoning"), (real + word, "reasoning"), (quoted, "content"):
        assert segments(tok.iter_deltas(word, prompt_ids=prompt, **options)) == [(channel, "Hm")]


@pytest.mark.parametrize("keep", [lambda step: step, lambda step: step[0], lambda step: step[0].token_ids])
def test_what_a_reader_keeps_is_not_changed_by_later_steps(keep):
    stream, ids = load("qwen2").delta_stream(), encoded("one two three four five")
    kept = [keep(stream.push(token_id)) for token_id in ids]
    assert kept == [keep([Delta(load("qwen2").decode(token_id), [token_id])]) for token_id in ids]


def test_what_a_reader_changes_does_not_show_in_later_steps():
    stream, rng = load("qwen2").delta_stream(), random.Random(0)
    changes = [
        lambda step: step.clear(),
        lambda step: step.append(None),
        lambda step: step.__setitem__(0, None),
        lambda step: step[0].token_ids.append(1),
        lambda step: setattr(step[0], "token_ids", (1,)),
        lambda step: setattr(step[0], "channel", "other"),
        lambda step: setattr(step[0], "finish_reason", "stop"),
        lambda step: delattr(step[0], "token_ids"),
        lambda step: delattr(step[0], "text"),
    ]
    for _ in range(200):
        step = stream.push(9707)
        assert step == [Delta("Hello", [9707])]
        rng.choice(changes)(step)
