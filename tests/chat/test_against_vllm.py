"""Tests with a real vLLM: the ids of its `/tokenize`, and its prefix cache. One server takes all the templates."""

import json
import re

import pytest
import tokenizers

from benchmarks import data
from streamtok import Tokenizer
from tests.chat.bodies import BODIES, QUESTION, body
from tests.chat.chats import TEMPLATES, markers_of, regardless, source_of, user
from tests.support import model_path
from tests.vllm_cpu.host import vllm_server

pytestmark = pytest.mark.heavy

BLOCK = 16  # The cache keeps whole blocks of this many ids.
PRINTED = re.compile(r"\[\{'type': 'text'|\bNone\b")
AS_JSON = "{{ [messages, tools, documents, reasoning_effort or 0, enable_thinking or 0]|tojson }}"
OWN_TEMPLATES = {
    "strings as JSON": "{# A prefill needs a template that names its field, content. #}" + AS_JSON,
    "parts as JSON": "{# 'developer' #}{% for m in messages %}{% for p in m.content %}{% endfor %}{% endfor %}"
    + AS_JSON,
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Our tokenizer and vLLM, on SmolLM2's vocabulary with the tokens of all the templates."""
    folder = tmp_path_factory.mktemp("vocabulary")
    sources = [file.read_text(encoding="utf-8") for file in data.SHARED.glob("chat-templates/*.jinja")]
    backend = tokenizers.Tokenizer.from_file(str(model_path("smollm2") / "tokenizer.json"))
    backend.add_special_tokens(["<s>", "</s>", *markers_of("".join(sources))])
    backend.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": source_of("smollm2")}))
    with vllm_server(
        "--tokenizer", folder, "--trust-request-chat-template", "--enable-prompt-tokens-details"
    ) as client:
        yield Tokenizer.from_pretrained(folder), client


# In these, vLLM loses or moves something under every template, or under those whose names hold one of these words.
LOSSY = {
    "other parts": [""],  # Reasoning becomes a part of the answer.
    "a late developer": [""],
    "arguments that are not JSON": [""],
    "arguments that are no object": [""],
    "an empty list of tools": ["JSON", "istral", "llama"],  # The template offers tools, and lists none.
    "foreign fields": ["JSON"],  # The field `thinking` is dropped.
    "empty content": ["parts as JSON"],
    "parts": ["Mistral-Small"],  # Only a system message's first part is written.
    "two calls": ["gpt-oss"],
    "developer": ["V3.2"],
    "developer and system": ["V3.2", "gpt-oss"],
}


@pytest.mark.parametrize("name", [*OWN_TEMPLATES, *TEMPLATES])
def test_the_ids_are_those_of_vllm_where_it_loses_nothing(pair, name):
    (tok, client), source = pair, OWN_TEMPLATES.get(name) or source_of(name)
    compared = 0
    for case, request in BODIES.items():
        ours = regardless(tok.encode_chat_request, request, chat_template=source)
        response = client.post("/tokenize", json=request | {"chat_template": source})
        if response.is_success and not any(word in name for word in LOSSY.get(case, ())):
            theirs = response.json()["tokens"]
            if not PRINTED.search(tok.decode(theirs)):
                assert ours == theirs, case
                compared += 1
    assert compared >= 18  # Gemma 2 takes the fewest, as it refuses system messages and tools' results.


def test_the_prefix_cache_keeps_an_extended_chat(pair):
    tok, client = pair

    def complete(prompt, **fields):
        given = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "return_token_ids": True, **fields}
        answer = client.post("/v1/completions", json=given).raise_for_status().json()
        return answer["choices"][0]["token_ids"], answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    prompt, text = tok.encode_chat_request(body(QUESTION)), "It is sunny in the city today. " * 3
    letters = [number for letter in text for number in tok.encode(letter)]  # No encoder would spell it so.
    reply, _ = complete(prompt, max_tokens=len(letters), vllm_xargs={"script": ",".join(map(str, letters))})
    assert reply == letters

    following = [user("Say hello.")]
    _, kept_anew = complete(tok.encode_chat_request(body(QUESTION, {"role": "assistant", "content": text}, *following)))
    _, kept = complete(tok.extend_chat(prompt, reply, following))
    assert kept_anew <= len(prompt) < len(prompt + reply) - BLOCK <= kept
