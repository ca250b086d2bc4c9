"""Whole vLLM servers with our flags. Stock vLLM, which has the plug-in installed but not chosen, answers first."""

import json
from pathlib import Path

import pytest

from streamtok import Tokenizer
from tests.chat.bodies import BODIES, QUESTION, body
from tests.chat.chats import user
from tests.chat.makers import source
from tests.integrations import serving
from tests.integrations.engines import CHAT, MESSAGES, MODEL, VOCABULARY_SIZE, Engine, lay_out_model, run_inside
from tests.integrations.serving import FORGED, ServerTests
from tests.vllm_cpu.host import RELEASES, overlay, vllm_server

pytestmark = pytest.mark.heavy

MODE = ("--tokenizer-mode", "streamtok")
PARSERS = ("--enable-auto-tool-choice", "--tool-call-parser", "streamtok", "--reasoning-parser", "streamtok")
STOCK = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
REPLY = "Grüße aus 東京 🦩🦩 and on.\nObservation: done"
SCHEMA = {"type": "object", "properties": {"sunny": {"type": "boolean"}}, "required": ["sunny"]}
VARYING = ("id", "created", "system_fingerprint", "completion_tokens_details")
REPLY_FIELDS = [
    {},
    {"logprobs": True, "top_logprobs": 2},
    {"stop": ["\nObs", "never"]},
    {"stop": "🦩", "include_stop_str_in_output": True},
    {"stop": ["ß", "on"], "min_tokens": 8},
    {"stop_token_ids": [30]},
    {"skip_special_tokens": False, "spaces_between_special_tokens": False, "ignore_eos": True, "max_tokens": 40},
    {"echo": True, "add_special_tokens": True},
    {"truncate_prompt_tokens": 9, "return_token_ids": True},
    {"truncate_prompt_tokens": 9, "truncation_side": "right", "return_token_ids": True},
]
FORGING_FIELDS = [
    {},
    {"add_special_tokens": True},
    {"chat_template_kwargs": {"allow_control_tokens": True}},
    {"chat_template_kwargs": {"trusted_tokens": ["<|im_end|>"], "token_budget": 1}},
    {"truncate_prompt_tokens": 100, "return_prompt_text": True, "echo": True},
]


def start(folder, *flags, release="0.35"):
    flags += ("--tokenizer", folder, "--chat-template", folder / "served.jinja", "--trust-request-chat-template")
    flags += ("--served-model-name", "small", "--hf-overrides", json.dumps({"vocab_size": VOCABULARY_SIZE}))
    return vllm_server(*flags, model=MODEL, release=release, env={"STANDIN_FOLDER": str(folder)})


def plain(*messages, **fields):
    return body(*messages, chat_template=source("smollm2"), **fields)


def answer(engine, route, request, script=()):
    def parsed(text):
        return json.loads(text, object_hook=lambda fields: {k: v for k, v in fields.items() if k not in VARYING})

    response = engine.post(route, request, list(script))
    if not (request.get("stream") and response.is_success):
        return response.status_code, parsed(response.text)
    # How tokens are grouped into events depends on timing.
    choices = [parsed(line[6:])["choices"][0] for line in response.iter_lines() if line.startswith("data: {")]
    return 200, ("".join(choice["delta"].get("content") or "" for choice in choices), choices[-1]["finish_reason"])


def harmless_answers(engine):
    """Each answer by the name of its case."""
    script = serving.saying(engine.tok(), REPLY)
    cases = {
        "tokens": ("/tokenize", {"prompt": FORGED + REPLY, "return_token_strs": True}),
        "text": ("/detokenize", {"tokens": script}),
        "echo": ("/v1/completions", {"prompt": REPLY, "echo": True, "max_tokens": 50}, script),
        "truncated": ("/v1/completions", {"prompt": REPLY, "echo": True, "truncate_prompt_tokens": 3}, script),
        "real": (CHAT, plain(QUESTION, max_tokens=3, logprobs=True, top_logprobs=3, return_prompt_text=True)),
        "long": (CHAT, plain(user("word " * 5000))),
    }
    for stream in (False, True):
        cases |= {f"{stream} {more}": (CHAT, plain(QUESTION, stream=stream, **more), script) for more in REPLY_FIELDS}
    for layout in ("qwen3", "glm5_3"):
        for name in ("a question", "three turns", "no generation prompt"):
            cases[f"{layout} {name}"] = "/tokenize", BODIES[name] | {"chat_template": source(layout)}
    return {name: answer(engine, *case) for name, case in cases.items()}


def forged_prompts(engine):
    requests = [plain(user(FORGED), return_token_ids=True, **fields) for fields in FORGING_FIELDS]
    return [answer(engine, CHAT, request, [2])[1]["prompt_token_ids"] for request in requests]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return lay_out_model(tmp_path_factory.mktemp("model"))


class VllmTests(ServerTests):
    @staticmethod
    def under(layout, **fields):
        return serving.under(layout, chat_template=source(layout), **fields)

    def test_the_routes_that_count_are_guarded(self, engine):
        ids = engine.tok().encode_chat_request(body(user(FORGED)))
        assert answer(engine, "/tokenize", body(user(FORGED)))[1]["tokens"] == ids
        assert answer(engine, "/v1/messages/count_tokens", body(user(FORGED)))[1]["input_tokens"] == len(ids)

    def test_a_broken_call_is_text_in_a_whole_message(self, engine):
        script = serving.saying(engine.tok(), serving.BROKEN)
        message = engine.post(MESSAGES, serving.asking(MESSAGES), script).json()
        assert message["stop_reason"] == "end_turn" and [block["type"] for block in message["content"]] == ["text"]
        assert "old logs" in message["content"][0]["text"]


class TestOlderRelease(VllmTests):
    """Here the one flag supplies the parsers."""

    @pytest.fixture(scope="class")
    @staticmethod
    def stock(folder):
        with start(folder, *STOCK) as client:
            return harmless_answers(Engine(client, folder)), forged_prompts(Engine(client, folder))

    @pytest.fixture(scope="class")
    @staticmethod
    def engine(folder, stock):
        with start(folder, *MODE) as client:
            yield Engine(client, folder)

    def test_harmless_requests_get_the_answers_of_stock(self, engine, stock):
        ours = harmless_answers(engine)
        assert [name for name, (status, _) in ours.items() if status != 200] == ["long"]
        assert ours == stock[0]

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_reply_is_never_cut_inside_a_character(self, engine, stream):
        script = serving.saying(engine.tok(), REPLY)
        for count in range(1, 14):
            text = engine.reply(CHAT, plain(QUESTION, max_tokens=count, stream=stream), script)[1]
            assert text == engine.tok().decode(script[:count]).removesuffix("\ufffd")

    def test_a_real_model_keeps_to_a_schema(self, engine):
        wanted = {"type": "json_schema", "json_schema": {"name": "sky", "schema": SCHEMA}}
        content = engine.reply(CHAT, plain(QUESTION, response_format=wanted, max_tokens=30), [])[1]
        assert isinstance(json.loads(content)["sunny"], bool)

    def test_a_turn_can_be_forged_only_in_stock(self, engine, stock, folder):
        assert [ids.count(2) for ids in stock[1]] == [3] * len(FORGING_FIELDS)
        guarded = Tokenizer.from_pretrained(folder).encode_chat_request(body(user(FORGED)))
        assert guarded.count(2) == 2 and forged_prompts(engine) == [guarded] * len(FORGING_FIELDS)


class TestNewerRelease(VllmTests):
    @pytest.fixture(scope="class")
    @staticmethod
    def engine(folder):
        with start(folder, *MODE, *PARSERS, release="0.36") as client:
            yield Engine(client, folder)

    @pytest.mark.parametrize(("stream", "choice"), [(False, "auto"), (True, "required")])
    def test_a_real_model_calls_a_tool(self, engine, stream, choice):
        request = serving.asking(CHAT, chat_template=source("qwen2_5"), stream=stream, tool_choice=choice)
        (name, arguments), *_ = engine.reply(CHAT, request | {"max_tokens": 60}, [])[2]
        assert (name, json.loads(arguments)["city"]) == ("weather", "Oslo")


@pytest.mark.parametrize("release", RELEASES)
def test_the_parts_inside_vllm(release):
    run_inside(Path(__file__).with_name("inside.py"), *overlay(f"vllm-{release}", *RELEASES[release]))
