"""A prepared request: its members, its async calls, and its way through the pool."""

import json
import logging

import pydantic
import pytest
import pytest_asyncio
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient

from streamtok import AsyncTokenizer, ChatTemplateError, RequestError
from streamtok.chat.apis.parcels import packed, unpacked
from streamtok.slicing import at_once
from tests.chat.apis.exchanges import APIS, CALLS, body_of, events_of, reply_ids, respond, said, streamed_text
from tests.chat.apis.test_reading import IMAGE, IMAGES, with_parts
from tests.chat.speakers import encode, model, speaking

TOK = model("json")
LONG = [{"role": "user", "content": "word " * 20_000}]


class Engine:
    def __init__(self, text, error=None):
        self.ids, self.error, self.is_closed = encode(TOK, text), error, False

    def __aiter__(self):
        return self

    async def __anext__(self):
        if not self.ids:
            raise self.error or StopAsyncIteration
        return self.ids.pop(0)

    async def aclose(self):
        self.is_closed = True


def test_the_members_say_what_the_client_asked_for():
    body = body_of("chat", n=2, stream=True, logprobs=True, temperature=0.2, max_tokens=9, max_completion_tokens=5)
    for given in (body, json.dumps(body).encode(), pydantic.RootModel[dict](body)):
        request = TOK.prepare_request(given)
        assert (request.n, request.stream, request.top_logprobs, request.max_tokens) == (2, True, 0, 5)
        assert (request.body, request.prompt_ids) == (body, TOK.encode_chat_request(body))
    request = TOK.prepare_request(body_of("chat"))
    assert (request.n, request.stream, request.top_logprobs, request.max_tokens) == (1, False, None, None)
    assert (request.structural_tag(), request.media) == (None, [])
    assert TOK.get_vocab()["<|over|>"] in request.stop_token_ids


@pytest.mark.parametrize("api", APIS)
def test_a_prompt_must_leave_room_for_a_token(api):
    length = len(TOK.prepare_request(body_of(api), api=api).prompt_ids)
    assert TOK.prepare_request(body_of(api), api=api, max_model_len=length + 1).max_tokens == 1
    with pytest.raises(RequestError, match=f"prompt is too long: {length} tokens > {length - 1} maximum") as refusal:
        TOK.prepare_request(body_of(api), api=api, max_model_len=length)
    assert refusal.value.body["error"].get("code") == (None if api == "messages" else "context_length_exceeded")


def test_each_api_gives_the_same_tag_and_names_its_own_field_in_an_error():
    def tags(chat, messages, responses):
        bodies = zip(APIS, (chat, messages, responses), strict=True)
        return [TOK.prepare_request(body_of(api, **fields), api=api).structural_tag() for api, fields in bodies]

    def formats(schema):
        output = {"type": "json_schema", "schema": schema}
        chat = {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}
        return chat, {"output_config": {"format": output}}, {"text": {"format": output}}

    forced = tags({"tool_choice": "required"}, {"tool_choice": {"type": "any"}}, {"tool_choice": "required"})
    shaped = tags(*formats({"type": "integer"}))
    assert forced[0] == forced[1] == forced[2] != shaped[0] == shaped[1] == shaped[2]
    assert forced[0]["type"] == shaped[0]["type"] == "structural_tag"
    names = "response_format", "output_config.format", "text.format"
    for api, fields, name in zip(APIS, formats({"$ref": "#/nowhere"}), names, strict=True):
        with pytest.raises(RequestError) as refusal:
            TOK.prepare_request(body_of(api, **fields), api=api)
        assert refusal.value.param.startswith(name)


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"messages": 1}', b"[" * 10_000])
@pytest.mark.parametrize("api", APIS)
def test_what_is_no_body_is_the_clients_error(api, body):
    with pytest.raises(RequestError) as refusal:
        TOK.prepare_request(body, api=api)
    assert refusal.value.body["error"]["message"] == str(refusal.value)


def test_what_the_template_refuses_is_the_clients_error_and_what_the_caller_gets_wrong_is_not():
    with pytest.raises(RequestError, match="tools") as refusal:
        speaking("{{ messages[0].content }}").prepare_request(body_of("chat"))
    assert refusal.value.body["error"]["param"] == "tools"
    with pytest.raises(RequestError, match="tool calls"):
        speaking("{{ tools | tojson }}{{ messages[0].content }}").prepare_request(body_of("chat"))
    for wrong, kind in [({"api": "rest"}, ValueError), ({"max_model_len": -1}, ValueError), ({"x": 1}, TypeError)]:
        with pytest.raises(kind) as mistake:
            TOK.prepare_request(body_of("chat"), **wrong)
        assert not isinstance(mistake.value, RequestError)
    with pytest.raises(ChatTemplateError, match="no chat template named"):
        TOK.prepare_request(body_of("chat"), chat_template="gone")


def test_a_backend_can_refuse_in_the_shape_of_the_api():
    error = TOK.prepare_request(body_of("messages"), api="messages").error("is too high", "temperature")
    assert error.body["error"] == {"type": "invalid_request_error", "message": "temperature: is too high"}


@pytest.mark.asyncio
@pytest.mark.parametrize("api", APIS)
async def test_a_source_is_read_to_the_end_of_the_turn_and_closed(api):
    request = TOK.prepare_request(body_of(api), api=api)
    streamed, whole = Engine("Dry.<|over|>no"), Engine("Dry.<|over|>no")
    chunks = [chunk async for chunk in request.aiter_sse(streamed)]
    assert all(chunks)
    assert streamed_text(api, events_of(b"".join(chunks))) == said(api, await request.collect(whole))[0] == "Dry."
    assert [(engine.is_closed, len(engine.ids)) for engine in (streamed, whole)] == [(True, 2)] * 2


@pytest.mark.asyncio
@pytest.mark.parametrize("reads", [0, 1, 3])
async def test_a_client_that_leaves_closes_the_source(reads):
    engine = Engine("Dry and warm.")
    events = TOK.prepare_request(body_of("chat")).aiter_sse(engine)
    for _ in range(reads):
        await anext(events)
    await events.aclose()
    assert engine.is_closed


@pytest.mark.asyncio
@pytest.mark.parametrize("api", APIS)
async def test_an_engines_error_is_logged_and_the_client_gets_none_of_it(api, caplog):
    request, engine = TOK.prepare_request(body_of(api), api=api), Engine("Dr", OSError("/secret/path"))
    with caplog.at_level(logging.ERROR, "streamtok"):
        data = b"".join([chunk async for chunk in request.aiter_sse(engine)])
    assert b"secret" not in data
    assert any("error" in event or event["type"] == "error" for event in events_of(data)[-2:] if event != "[DONE]")
    assert engine.is_closed and "/secret/path" in caplog.text
    with pytest.raises(OSError, match="secret"):
        await request.collect(Engine("Dr", OSError("/secret/path")))


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"n": 2}),
        ("chat", {"logprobs": True}),
        ("responses", {"top_logprobs": 1}),
        ("responses", {"include": ["message.output_text.logprobs"]}),
    ],
)
async def test_a_source_of_plain_ids_refuses_what_it_cannot_give_as_the_clients_error(api, fields):
    request, engines = TOK.prepare_request(body_of(api, **fields), api=api), [Engine("Dry."), Engine("Dry.")]
    with pytest.raises(RequestError) as refusal:
        await request.collect(engines[0])
    error = refusal.value.body["error"]
    assert (refusal.value.status, error["param"], error["message"]) == (400, *fields, str(refusal.value))
    event = events_of(b"".join([chunk async for chunk in request.aiter_sse(engines[1])]))[-2]
    if api == "chat":
        assert event == refusal.value.body
    else:
        assert (event["code"], event["param"], event["message"]) == ("invalid_prompt", *fields, error["message"])
    assert [(engine.is_closed, engine.ids) for engine in engines] == [(True, encode(TOK, "Dry."))] * 2


def test_a_backend_that_collects_outside_its_try_answers_with_400():
    app = FastAPI()

    @app.post("/")
    async def chat(http: Request):
        return await TOK.prepare_request(await http.body()).collect(Engine("Dry."))

    answer = TestClient(app).post("/", json=body_of("chat", n=2))
    assert (answer.status_code, answer.json()) == (400, {"detail": "n: this server gives only one choice"})


def test_a_response_names_a_schema_that_the_client_left_unnamed():
    body = body_of("responses", text={"format": {"type": "json_schema", "schema": {}}})
    response = respond(TOK.prepare_request(body, api="responses"), encode(TOK, "1"))[1]
    assert response["text"] == {"format": {"type": "json_schema", "schema": {}, "name": "response"}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pool():
    async with AsyncTokenizer(TOK, workers=1, max_input_chars=200_000) as pool:
        yield pool


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("api", APIS)
async def test_the_pool_gives_the_same_request_from_the_loop_and_from_a_worker(pool, api):
    forced = {"tool_choice": {"type": "any"} if api == "messages" else "required"}
    for body, in_workers in [(body_of(api, tools=None), 0), (body_of(api, LONG, **forced), 1)]:
        await pool.prepare_request(json.dumps(body).encode(), api=api)  # The first use also learns the template.
        before, own = pool.stats().in_workers, TOK.prepare_request(body, api=api, max_model_len=150_000)
        request = await pool.prepare_request(json.dumps(body).encode(), api=api, max_model_len=150_000)
        assert pool.stats().in_workers - before == in_workers
        for name in ("prompt_ids", "stop_token_ids", "max_tokens", "body", "message_spans"):
            assert getattr(request, name) == getattr(own, name)
        assert request.structural_tag() == own.structural_tag()
        ids = reply_ids(TOK, "So.", "Hm", CALLS)
        assert said(api, respond(request, ids)[1]) == said(api, respond(own, ids)[1])


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("api", APIS)
async def test_an_error_arrives_whole_from_a_worker(pool, api):
    body = json.dumps(body_of(api, LONG, stream="yes")).encode()
    with pytest.raises(RequestError) as own:
        TOK.prepare_request(body, api=api)
    with pytest.raises(RequestError) as refusal:
        await pool.prepare_request(body, api=api)
    assert (refusal.value.param, refusal.value.status, refusal.value.body) == ("stream", 400, own.value.body)
    with pytest.raises(RequestError, match="200,000") as refusal:
        await pool.prepare_request(json.dumps(body_of(api, LONG * 3)).encode(), api=api)
    assert refusal.value.body["error"]["message"]


@pytest.mark.asyncio
async def test_an_image_counts_for_nothing_in_the_pool():
    async with AsyncTokenizer(IMAGES, workers=1, max_input_chars=90_000) as pool:
        for api in APIS:
            body = json.dumps(with_parts(api, "word " * 10_000, IMAGE[api])).encode()
            request = await pool.prepare_request(body, api=api, allow_media=True)
            assert request.media == [(IMAGE[api], len(request.prompt_ids) - 1, len(request.prompt_ids))]
        assert pool.stats().in_workers >= 3


@pytest.mark.asyncio
async def test_a_long_body_is_not_parsed_again_on_the_loop(monkeypatch):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"{n} é\ud83d " * 300} for n in range(201)]
    monkeypatch.delattr("streamtok.chat.apis.prepared.parse_body")
    async with AsyncTokenizer(TOK, workers=1) as pool:
        for api in APIS:
            body = body_of(api, turns, temperature=0.5, unknown=[], cache_salt="a")
            request = await pool.prepare_request(json.dumps(body).encode(), api=api)
            assert json.dumps(request.body) == json.dumps(body)


def test_parcels_are_small_however_the_text_is_spread():
    body = {"messages": ["a"] * 5000 + ["b" * 30_000 + str(n) for n in range(40)], "n": 1}
    parcels = packed(json.dumps(body).encode(), body)
    assert max(map(len, parcels)) <= 2**17
    assert at_once(unpacked(parcels)) == body
    junk = {"unknown": [0] * 2**20}
    assert packed(json.dumps(junk).encode(), junk) == []
