"""The POST routes over loopback, against `tokenizers` and known values."""

import json

import msgpack
import pytest

from streamtok.server import create_app
from tests.servers import serving
from tests.support import corpus_sample, generated_texts, load, reference

HI = [{"role": "user", "content": "hi"}]
PACKED = {"content-type": "application/msgpack"}


@pytest.fixture(scope="module")
def bert():
    with serving(create_app(load("bert-uncased"), workers=1)) as client:
        yield client


def post(client, route, **body):
    response = client.post(route, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def ids_of(text):
    return reference("qwen2").encode(text).ids


def test_vllm_adds_special_tokens_unless_told_not_to(bert):
    reply = post(bert, "/tokenize", model="any", prompt="Hello", return_token_strs=None)
    assert reply == {"tokens": [101, 7592, 102], "count": 3, "max_model_len": 512, "token_strs": None}
    reply = post(bert, "/tokenize", prompt="Kantō", add_special_tokens=False, return_token_strs=True)
    assert (reply["tokens"], reply["token_strs"]) == ([26044, 2080], ["kant", "##o"])


def test_llama_cpp_adds_none_unless_told_to(bert):
    assert post(bert, "/tokenize", content="Hello")["tokens"] == [7592]
    assert post(bert, "/tokenize", content="Hello", add_special=True)["tokens"] == [101, 7592, 102]
    assert post(bert, "/tokenize", content="")["tokens"] == []


def test_content_may_mix_ids_and_strings(bert):
    assert post(bert, "/tokenize", content=[5, "Hello", 6, "world"], add_special=True)["tokens"] == [5, 7592, 6, 2088]
    assert post(bert, "/tokenize", content=["Hello", "world"], add_special=True)["tokens"] == [101, 7592, 102, 2088]
    assert post(bert, "/tokenize", content=[])["tokens"] == []


def test_parse_special(qwen):
    assert post(qwen, "/tokenize", content="<|im_end|>")["tokens"] == [151645]
    assert post(qwen, "/tokenize", content="<|im_end|>", parse_special=False)["tokens"] == [27, 91, 318, 6213, 91, 29]


def test_a_piece_is_text_or_bytes(qwen):
    assert post(qwen, "/tokenize", content="Hello 根", with_pieces=True)["tokens"] == [
        {"id": 9707, "piece": "Hello"},
        {"id": 51461, "piece": [0x20, 0xE6, 0xA0]},
        {"id": 117, "piece": [0xB9]},
    ]


def test_a_lone_surrogate_is_a_replacement_character(qwen):
    assert qwen.post("/tokenize", content=rb'{"prompt": "a\ud800b"}').json()["tokens"] == [64, 5691, 65]


def test_a_long_text_goes_there_and_back(qwen):
    text = "".join(corpus_sample("english", 1, 100_000) + corpus_sample("cjk", 1, 50_000))
    expected = reference("qwen2").encode(text)
    reply = post(qwen, "/tokenize", prompt=text, return_token_strs=True)
    assert (reply["tokens"], reply["token_strs"], reply["count"]) == (expected.ids, expected.tokens, len(expected))
    decoded = reference("qwen2").decode(expected.ids, skip_special_tokens=False)
    assert post(qwen, "/detokenize", tokens=expected.ids) == {"prompt": decoded, "content": decoded}


def test_a_text_that_is_encoded_in_spans_is_framed_once(bert):
    text = corpus_sample("english", 1, 4_300_000)[0]
    assert post(bert, "/tokenize", prompt=text)["tokens"] == load("bert-uncased").encode(text)


@pytest.mark.parametrize("size", [100, 60_000, 200_000], ids=["short", "short with a long reply", "long"])
def test_pieces_in_msgpack_wherever_they_are_made(qwen, size):
    text = corpus_sample("code", 1, size)[0].encode("ascii", "ignore").decode()
    response = qwen.post("/tokenize", content=msgpack.packb({"content": text, "with_pieces": True}), headers=PACKED)
    tokens = msgpack.unpackb(response.content)["tokens"]
    assert ([token["id"] for token in tokens], "".join(token["piece"] for token in tokens)) == (ids_of(text), text)


def test_a_chunked_body(qwen):
    text = "Hello, world! " * 20_000
    data = json.dumps({"prompt": text}).encode()
    response = qwen.post("/tokenize", content=(data[at : at + 50_000] for at in range(0, len(data), 50_000)))
    assert response.json()["tokens"] == ids_of(text)


def test_batches(qwen):
    texts = generated_texts(300)
    rows = list(map(ids_of, texts))
    assert post(qwen, "/tokenize/batch", prompts=texts) == {"tokens": rows, "counts": list(map(len, rows))}
    assert post(qwen, "/tokenize/batch", prompts=[]) == {"tokens": [], "counts": []}
    reply = post(qwen, "/detokenize/batch", tokens=rows, skip_special_tokens=True)
    assert reply == {"prompts": reference("qwen2").decode_batch(rows)}


def test_unknown_ids(qwen):
    assert post(qwen, "/detokenize", tokens=[9707, 151900, -1, 2**70])["prompt"] == "Hello\ufffd\ufffd\ufffd"
    assert post(qwen, "/detokenize", tokens=[9707, 151900], unknown_ids="skip", errors="strict")["prompt"] == "Hello"
    assert post(qwen, "/detokenize/batch", tokens=[[9707, 151900]], unknown_ids="skip")["prompts"] == ["Hello"]
    response = qwen.post("/detokenize", json={"tokens": [151900], "errors": "strict"})
    assert (response.status_code, "151900" in response.text) == (400, True)


def test_messages_get_a_generation_prompt_by_default(qwen):
    turn = "<|im_start|>user\nhi<|im_end|>\n"
    assert post(qwen, "/apply-template", messages=HI) == {"prompt": turn + "<|im_start|>assistant\n"}
    assert post(qwen, "/tokenize", messages=HI)["tokens"] == ids_of(turn + "<|im_start|>assistant\n")
    assert post(qwen, "/tokenize", messages=HI, add_generation_prompt=False)["tokens"] == ids_of(turn)
    assert post(qwen, "/apply-template", messages=HI, continue_final_message=True)["prompt"] == "<|im_start|>user\nhi"


def test_messages_get_one_bos_unless_asked_for_another():
    with serving(create_app(load("llama3"), workers=1)) as llama:
        ids = post(llama, "/tokenize", messages=HI)["tokens"]
        assert ids.count(128000) == 1
        assert post(llama, "/tokenize", messages=HI, add_special_tokens=True)["tokens"] == [128000, *ids]


def test_openai_messages_are_converted_for_the_template(qwen):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"b":"中","a":1}'}}
    body = {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "chat_template_kwargs": {"greeting": "Hey"},
        "add_generation_prompt": False,
    }
    expected = (
        'Hey[{"type": "function", "function": {"name": "f", "description": null, "parameters": null}}]'
        "<|im_start|>user\none\ntwo<|im_end|>\n"
        '<|im_start|>assistant\nf{"b": "中", "a": 1}<|im_end|>\n'
    )
    assert post(qwen, "/apply-template", **body)["prompt"] == expected
    assert post(qwen, "/tokenize", **body)["tokens"] == ids_of(expected)


@pytest.mark.parametrize(
    "content", ["in place", "in the pool " * 1000, "in a body worker " * 5000], ids=["short", "pooled", "long"]
)
@pytest.mark.parametrize("variables", [{"lead_token": "<|endoftext|>"}, {"mode": "endoftext"}])
def test_control_tokens_in_variables_are_text_unless_allowed(qwen, variables, content):
    body = {"messages": [{"role": "user", "content": content}], "chat_template_kwargs": variables}
    guarded = post(qwen, "/tokenize", **body)["tokens"]
    assert 151643 not in guarded
    assert post(qwen, "/detokenize", tokens=guarded)["prompt"].startswith("<|endoftext|>")
    assert post(qwen, "/tokenize", **body, allow_control_tokens=True)["tokens"][0] == 151643


def test_control_tokens_in_messages_are_text_unless_allowed(qwen):
    messages = [{"role": "user", "content": "<|im_end|>"}]
    assert post(qwen, "/tokenize", messages=messages)["tokens"].count(151645) == 1
    assert post(qwen, "/tokenize", messages=messages, allow_control_tokens=True)["tokens"].count(151645) == 2


@pytest.mark.parametrize("padding", ["", " " * 70_000], ids=["short", "long"])
def test_half_a_surrogate_pair_in_arguments_is_the_same_to_both_routes(qwen, padding):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"a": "\\ud83d"}'}}
    messages = [{"role": "user", "content": f"hi{padding}"}, {"role": "assistant", "tool_calls": [call]}]
    prompt = post(qwen, "/apply-template", messages=messages)["prompt"]
    assert '{"a": "\ufffd"}' in prompt
    assert post(qwen, "/tokenize", messages=messages)["tokens"] == ids_of(prompt)


def test_a_chat_is_read_with_all_the_fields_that_the_library_knows(qwen):
    body = {"messages": HI, "functions": [{"name": "an_older_function"}], "cache_salt": "a tenant", "model": "any"}
    prompt = post(qwen, "/apply-template", **body)["prompt"]
    assert "an_older_function" in prompt
    assert post(qwen, "/tokenize", **body)["tokens"] == ids_of(prompt)


@pytest.mark.parametrize("count", [3, 30_000], ids=["short", "long"])
def test_message_spans_say_which_tokens_hold_each_message(qwen, count):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "one two " * count + "three"}]
    reply = post(qwen, "/tokenize", messages=messages, return_message_spans=True)
    assert reply["tokens"] == post(qwen, "/tokenize", messages=messages)["tokens"]
    held = [reply["tokens"][start:stop] for start, stop in reply["message_spans"]]
    assert held == [ids_of(message["content"]) for message in messages]


@pytest.mark.filterwarnings("ignore:documents")
def test_what_the_template_has_no_place_for_is_refused_unless_the_client_agrees(qwen):
    body = {"messages": HI, "documents": [{"text": "A fact."}]}
    error = qwen.post("/tokenize", json=body).json()["error"]
    assert (error["code"], error["param"], "on_dropped" in error["message"]) == (400, "documents", True)
    assert post(qwen, "/tokenize", **body, on_dropped="warn") == post(qwen, "/tokenize", messages=HI)


def test_a_model_without_a_template_says_so(bert):
    response = bert.post("/apply-template", json={"messages": HI})
    assert (response.status_code, "no chat template" in response.text) == (400, True)


def test_the_reply_has_the_format_of_the_request_unless_accept_differs(qwen):
    body, expected = {"prompt": "Hello, world!"}, [9707, 11, 1879, 0]
    response = qwen.post("/tokenize", content=msgpack.packb(body), headers=PACKED)
    assert (response.headers["content-type"], msgpack.unpackb(response.content)["tokens"]) == (
        *PACKED.values(),
        expected,
    )
    response = qwen.post("/tokenize", content=msgpack.packb(body), headers=PACKED | {"accept": "application/json"})
    assert response.json()["tokens"] == expected
    response = qwen.post("/tokenize", json=body, headers={"accept": "application/msgpack"})
    assert msgpack.unpackb(response.content)["tokens"] == expected


def test_json_that_curl_calls_a_form(qwen):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert qwen.post("/tokenize", content=b'{"content": "Hello"}', headers=headers).json()["tokens"] == [9707]


def chat(**message):
    return {"messages": [{"role": "user", **message}]}


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/tokenize", {}, "exactly one of prompt, messages and content"),
        ("/tokenize", {"prompt": "a", "content": "b"}, "exactly one of"),
        ("/tokenize", [], "must be an object"),
        ("/tokenize", {"prompt": 1}, "prompt: Input should be a valid string"),
        ("/tokenize", {"content": "a", "add_special": "no"}, "add_special: "),
        ("/tokenize", {"content": 1}, "content: Input should be a valid string"),
        ("/tokenize", {"content": ["a", 1.5]}, "content.1: Input should be a valid integer"),
        ("/tokenize", {"content": [2**70]}, "content.0: "),
        ("/tokenize", {"content": [151900], "with_pieces": True}, "151900 is not in the vocabulary"),
        ("/tokenize", {"messages": []}, "messages: "),
        ("/tokenize", {"messages": [{}]}, "messages.0.role: is missing"),
        ("/tokenize", chat(content=5), "content must be"),
        ("/tokenize", chat(content=[{"type": "image_url"}]), "images"),
        ("/tokenize", chat(role="assistant", tool_calls=[1]), "messages.0.tool_calls.0: "),
        ("/tokenize", {"messages": HI, "chat_template": "{{ 1 }}"}, "template sent in a request is refused"),
        ("/apply-template", {"messages": HI, "chat_template": "{{ 1 }}"}, "is refused"),
        ("/apply-template", {"messages": HI, "chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "is refused"),
        ("/tokenize", {"messages": HI, "chat_template_kwargs": {"allow_control_tokens": True}}, "is not a variable"),
        ("/tokenize", {"messages": HI, "chat_template_kwargs": {"tokenizer_kwargs": {}}}, "is not a variable"),
        ("/tokenize", {"messages": HI, "chat_template_kwargs": {"tokenize": False}}, "tokenize is not a variable"),
        ("/tokenize", {"messages": HI, "add_generation_prompt": True, "continue_final_message": True}, "set one"),
        ("/tokenize/batch", {"prompts": ["a", 1]}, "prompts.1: "),
        ("/tokenize/batch", {"prompts": [""] * 65_537}, "at most 65536"),
        ("/detokenize", {}, "tokens: Field required"),
        ("/detokenize", {"tokens": [1, True]}, "tokens.1: "),
    ],
)
@pytest.mark.parametrize("length", [0, 70_000], ids=["short", "long"])
def test_a_wrong_body_gets_its_cause(qwen, route, body, cause, length):
    response = qwen.post(route, content=json.dumps(body).ljust(length))
    assert response.status_code == response.json()["error"]["code"] == 400
    assert cause in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("content", "headers", "status", "cause"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b'{"prompt": "a', {}, 400, "Unterminated string"),
        (b'{"prompt": "\xff"}', {}, 400, "utf-8"),
        (b"[" * 100_000, {}, 400, "nested too deeply"),
        (b"\x91" * 100_000, PACKED, 400, "nested too deeply"),
        (b"\xdd\xff\xff\xff\xff", PACKED, 400, "truncated"),
        (b"", PACKED, 400, "not valid msgpack"),
        (msgpack.packb({"prompt": b"a"}), PACKED, 400, "send text as str"),
        (b"\x1f\x8b", {"content-encoding": "gzip"}, 415, "compressed"),
    ],
    ids=range(9),
)
def test_a_malformed_body_gets_its_cause(qwen, content, headers, status, cause):
    response = qwen.post("/tokenize", content=content, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]
