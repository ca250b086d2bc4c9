"""The events and the whole response that each API makes of a reply."""

import json
import math

import pytest

from streamtok.chat.apis import messages
from tests.chat.apis.exchanges import APIS, CALLS, body_of, events_of, reply_ids, respond, said, streamed_text
from tests.chat.speakers import encode, model
from tests.support import load

TOK = model("json")
LIMIT = {"chat": "max_completion_tokens", "messages": "max_tokens", "responses": "max_output_tokens"}
BROKEN = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "New'


def prepared(api, tok=TOK, **fields):
    return tok.prepare_request(body_of(api, **fields), api=api)


def kinds(events):
    """The types of the events, with each run of one type once."""
    types = [event["type"].removeprefix("response.") for event in events]
    return [kind for kind, previous in zip(types, [None, *types], strict=False) if kind != previous]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("kind", ["json", "tags", "quote token"])
def test_the_events_and_the_response_hold_the_reply_however_ids_are_grouped(api, kind):
    tok, content, thought = model(kind), 'So "x"\\\n\t\x01\x85\u2028 é🌶.', "Hm,\n中"
    request, ids = prepared(api, tok), reply_ids(tok, content, thought, CALLS)
    responses = []
    for sizes in ((1,), (0, 1, 2, 7), (len(ids),)):
        events, response = respond(request, ids, sizes)
        *texts, calls = said(api, response)
        assert texts == [content, thought]
        assert [(name, json.loads(arguments)) for _, name, arguments in calls] == CALLS
        assert streamed_text(api, events) == thought + content + "".join(call[2] for call in calls)
        responses.append({name: value for name, value in response.items() if not name.startswith("created")})
    assert responses[0] == responses[1] == responses[2]


def test_a_chat_completion():
    request, ids = prepared("chat", stream_options={"include_usage": True}), reply_ids(TOK, "", "Hm", CALLS[1:])[:-1]
    (*chunks, last, done), response = respond(request, ids + ids, cached_tokens=5)
    prompt = len(request.prompt_ids)
    usage = {"prompt_tokens": prompt, "completion_tokens": len(ids), "total_tokens": prompt + len(ids)}
    usage |= {"prompt_tokens_details": {"cached_tokens": 5}, "completion_tokens_details": {"reasoning_tokens": 2}}
    assert (last["choices"], last["usage"], response["usage"], done) == ([], usage, usage, "[DONE]")
    assert {(chunk["id"], chunk["model"], chunk["usage"]) for chunk in chunks} == {(response["id"], "m", None)}
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    assert choices[0]["delta"] == {"role": "assistant", "content": ""}
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["tool_calls"]
    assert response["choices"][0]["message"]["content"] is None


def test_the_events_of_a_message():
    request = prepared("messages")
    events, response = respond(request, reply_ids(TOK, "So.", "Hm", CALLS[1:]), cached_tokens=5)
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert kinds(events) == ["message_start", *block * 3, "message_delta", "message_stop"]
    assert [event["index"] for event in events if event["type"] == "content_block_stop"] == [0, 1, 2]
    assert (events[0]["message"]["content"], events[0]["message"]["stop_reason"]) == ([], None)
    assert events[-2]["delta"] == {"stop_reason": "tool_use", "stop_sequence": None}
    usage = events[-2]["usage"]
    assert usage == response["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (len(request.prompt_ids) - 5, 5)


def test_the_events_of_a_response():
    events, response = respond(prepared("responses", temperature=0.5), reply_ids(TOK, "So.", "Hm", CALLS[1:]))

    def item(*inner):
        return ["output_item.added", *inner, "output_item.done"]

    def text(name):
        return item("content_part.added", f"{name}.delta", f"{name}.done", "content_part.done")

    call = item("function_call_arguments.delta", "function_call_arguments.done")
    assert kinds(events) == [
        "created",
        "in_progress",
        *text("reasoning_text"),
        *text("output_text"),
        *call,
        "completed",
    ]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["response"]["output"], events[-1]["response"], response["temperature"]) == ([], response, 0.5)
    assert [event["item"] for event in events if event["type"].endswith("item.done")] == response["output"]
    assert all(response["output"][e["output_index"]]["id"] == e["item_id"] for e in events if "item_id" in e)


def ending(api, response):
    if api == "chat":
        return response["choices"][0]["finish_reason"]
    return response["stop_reason"] if api == "messages" else (response["status"], response["incomplete_details"])


@pytest.mark.parametrize(
    ("api", "cut"),
    [("chat", "length"), ("messages", "max_tokens"), ("responses", ("incomplete", {"reason": "max_output_tokens"}))],
)
def test_a_reply_that_is_cut_at_either_limit_says_so(api, cut):
    limited, room = prepared(api, **{LIMIT[api]: 3}), len(prepared(api).prompt_ids) + 3
    for request in (limited, TOK.prepare_request(body_of(api, **{LIMIT[api]: 9}), api=api, max_model_len=room)):
        response = respond(request, encode(TOK, "abcdef"))[1]
        assert (request.max_tokens, said(api, response)[0], ending(api, response)) == (3, "abc", cut)


def test_a_stop_string_ends_the_reply():
    ids = encode(TOK, "one two three")
    chat = respond(prepared("chat", stop=" tw"), ids)[1]
    assert (said("chat", chat)[0], ending("chat", chat), chat["usage"]["completion_tokens"]) == ("one", "stop", 6)
    message = respond(prepared("messages", stop_sequences=["\ud83d", " tw"]), ids)[1]
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", " tw")
    message = respond(prepared("messages", stop_sequences=["x"]), encode(TOK, "a<|over|>"))[1]
    assert (message["stop_reason"], message["stop_sequence"]) == ("end_turn", None)


@pytest.mark.parametrize("end", ["", "<|over|>", '"York"}}\n</tool_call><|over|>'])
def test_a_broken_call_is_never_a_tool_use_or_a_completed_item(end):
    ids = encode(TOK, BROKEN + end)
    events, message = respond(prepared("messages"), ids)
    assert "tool_use" not in json.dumps([events, message])
    assert '"city": "New' in said("messages", message)[0]
    call = respond(prepared("responses"), ids)[1]["output"][0]
    assert (call["type"], call["status"]) == ("function_call", "incomplete")


def test_a_held_call_pings(monkeypatch):
    monkeypatch.setattr(messages, "_PING_SECONDS", 0)
    assert kinds(events_of(prepared("messages").writer().push(encode(TOK, BROKEN)))) == ["message_start", "ping"]


@pytest.mark.parametrize(
    ("api", "fields", "names"),
    [
        ("chat", {"tool_choice": "none"}, []),
        ("chat", {"parallel_tool_calls": False}, ["get_weather"]),
        ("messages", {"tool_choice": {"type": "none"}}, []),
        ("messages", {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}, ["get_weather"]),
        ("messages", {"tool_choice": {"type": "tool", "name": "find_events"}}, ["find_events"]),
        ("responses", {"parallel_tool_calls": False}, ["get_weather"]),
        ("responses", {"tool_choice": {"type": "function", "name": "find_events"}}, ["find_events"]),
        (
            "responses",
            {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": "find_events"}]}},
            ["find_events"],
        ),
    ],
)
def test_only_the_allowed_calls_are_made(api, fields, names):
    content, _, calls = said(api, respond(prepared(api, **fields), reply_ids(TOK, calls=CALLS))[1])
    assert [call[1] for call in calls] == names
    assert all(name in content for name, _ in CALLS if name not in names)


def test_the_older_functions_get_the_older_answer():
    request = prepared("chat", tools=None, functions=[{"name": "find_events"}])
    events, response = respond(request, reply_ids(TOK, calls=CALLS[1:]))
    (choice,) = response["choices"]
    assert choice["message"]["function_call"] == {"name": "find_events", "arguments": '{"city": "Lima"}'}
    assert choice["finish_reason"] == events[-2]["choices"][0]["finish_reason"] == "function_call"
    assert "tool_calls" not in json.dumps([events, response])


def test_custom_tools_and_namespaces_get_their_own_form_back():
    member = {"type": "function", "name": "find"}
    tools = [{"type": "custom", "name": "patch"}, {"type": "namespace", "name": "docs", "tools": [member]}]
    request = TOK.prepare_request({"input": "Fix", "tools": tools}, api="responses")
    calls = [("patch", {"input": '+ "a"\n'}), ("docs__find", {}), ("patch", {"text": "x"})]
    events, response = respond(request, reply_ids(TOK, calls=calls))
    custom, function, broken = response["output"]
    assert (custom["type"], custom["name"], custom["input"]) == ("custom_tool_call", "patch", '+ "a"\n')
    assert kinds(events)[3:5] == ["custom_tool_call_input.delta", "custom_tool_call_input.done"]
    assert (function["type"], function["namespace"], function["name"]) == ("function_call", "docs", "find")
    assert (broken["type"], broken["content"][0]["text"]) == ("message", 'patch({"text": "x"})')


def test_choices_are_written_side_by_side():
    writer, data = prepared("chat", n=3).writer(seed=1), b""
    ids = reply_ids(TOK, calls=CALLS[1:])
    for token_id in ids:
        data += writer.push(token_id, index=2) + writer.push([token_id], index=0)
    assert [writer.is_finished(index) for index in range(3)] == [True, False, True]
    with pytest.raises(ValueError, match="index"):
        writer.push(0, index=3)
    events = events_of(data + writer.push(encode(TOK, "Hi"), index=1) + writer.finish())
    ends = [(c["index"], c["finish_reason"]) for event in events[:-1] for c in event["choices"] if c["finish_reason"]]
    assert ends == [(2, "tool_calls"), (0, "tool_calls"), (1, "stop")]
    first, second, third = (choice["message"] for choice in writer.response()["choices"])
    assert second["content"] == "Hi"
    assert first["tool_calls"][0]["id"] != third["tool_calls"][0]["id"]
    assert writer.response()["usage"]["completion_tokens"] == 2 * (len(ids) - 1) + 1


@pytest.mark.parametrize("api", APIS)
def test_ids_are_random_unless_there_is_a_seed(api):
    request = prepared(api)

    def ids(seed):
        writer = request.writer(seed=seed)
        writer.push(reply_ids(TOK, calls=CALLS[1:]))
        writer.finish()
        return writer.response()["id"], said(api, writer.response())[2][0][0]

    assert ids(7) == ids(7)
    assert len({*ids(7), *ids(8), *ids(None), *ids(None)}) == 8


@pytest.mark.parametrize(("api", "fields"), [("chat", {"logprobs": True}), ("responses", {})])
def test_logprobs_cover_the_tokens_of_the_content(api, fields):
    request, ids = prepared(api, top_logprobs=2, **fields), reply_ids(TOK, "Hi é🌶", "Hm", CALLS[1:])
    first, second = encode(TOK, "#@")
    logprobs = [{second: -math.inf, token_id: -at - 1.0, first: -0.5} for at, token_id in enumerate(ids)]
    results = []
    for sizes in ((1,), (0, 2, 5), (len(ids),)):
        events, response = respond(request, ids, sizes, logprobs)
        if api == "chat":
            whole = response["choices"][0]["logprobs"]["content"]
            lists = [(event["choices"][0]["logprobs"] or {}).get("content", ()) for event in events[:-1]]
        else:
            whole = response["output"][1]["content"][0]["logprobs"]
            lists = [event["logprobs"] for event in events if event["type"] == "response.output_text.delta"]
        assert [entry for entries in lists for entry in entries] == whole
        results.append(whole)
    assert results[0] == results[1] == results[2]
    assert bytes(byte for entry in whole for byte in entry["bytes"]).decode().strip() == "Hi é🌶"
    for entry in whole:
        assert TOK.token_bytes(ids[int(-entry["logprob"]) - 1]) == bytes(entry["bytes"])
        own = {name: entry[name] for name in ("token", "logprob", "bytes")}
        assert entry["top_logprobs"] == [{"token": "#", "logprob": -0.5, "bytes": [35]}, own]


def test_logprobs_that_json_or_the_vocabulary_lacks():
    writer, (a,) = prepared("chat", logprobs=True, top_logprobs=2).writer(), encode(TOK, "a")
    for wrong in (None, [], [{0: -1.0}]):
        with pytest.raises(ValueError, match="logprobs"):
            writer.push([a], logprobs=wrong)
    (entry,) = events_of(writer.push([a], logprobs=[{a: -math.inf, 10**6: -1.0}]))[-1]["choices"][0]["logprobs"][
        "content"
    ]
    assert (entry["logprob"], entry["top_logprobs"][0]) == (-9999, {"token": "", "logprob": -1, "bytes": []})


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("before", ["", "Hel"])
def test_a_failure_is_the_error_event_of_its_api_and_the_end(api, before):
    writer = prepared(api).writer()
    data = writer.push(encode(TOK, before)) if before else b""
    events = events_of(data + writer.fail("No\n\ndata: x"))
    error = events[-1]["error"] if api == "messages" else events[-2]["error"] if api == "chat" else events[-2]
    assert error["message"] == "No\n\ndata: x"
    if api == "responses":
        assert (events[0]["type"], *kinds(events)[-2:]) == ("response.created", "error", "failed")
    assert writer.is_finished()
    assert writer.push(encode(TOK, "l")) == writer.finish() == writer.fail("Again") == b""
    with pytest.raises(RuntimeError, match="failed"):
        writer.response()


@pytest.mark.parametrize("api", APIS)
def test_a_clients_text_stays_text_in_the_events(api):
    name = 'm"\n\ndata: \0\u2028'
    events, response = respond(prepared(api, model=f"{name}\ud83d"), encode(TOK, "Hi there"))
    assert (response["model"], streamed_text(api, events)) == (f"{name}?", "Hi there")


def test_a_real_vocabulary_hides_its_control_tokens_and_ids_that_it_lacks():
    tok = load("smollm2")
    request = tok.prepare_request(body_of("chat", tools=None))
    ids = [*encode(tok, "Paris<|im_start|>"), len(tok) + 5, *encode(tok, " 🦜<|im_end|>no")]
    assert said("chat", respond(request, ids)[1])[0] == "Paris 🦜"
    assert request.stop_token_ids == tok.stop_token_ids
