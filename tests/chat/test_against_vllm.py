"""`encode_chat_request` gives the ids of a real vLLM's `/tokenize`. One server takes each template with the request."""

import json
import warnings

import pytest
import tokenizers

from benchmarks import data
from streamtok import ChatTemplateError, Tokenizer
from tests.chat.bodies import BODIES
from tests.chat.chats import TEMPLATES, markers_of, source_of
from tests.support import model_path
from tests.vllm_cpu.host import vllm_server

pytestmark = pytest.mark.heavy

AS_JSON = "{{ [messages, tools, documents, reasoning_effort or 0, enable_thinking or 0]|tojson }}"
OWN_TEMPLATES = {
    "strings as JSON": AS_JSON,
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
    with vllm_server("--tokenizer", folder, "--trust-request-chat-template") as client:
        yield Tokenizer.from_pretrained(folder), client


@pytest.mark.parametrize("name", [*OWN_TEMPLATES, *TEMPLATES])
def test_the_ids_are_those_of_vllm(pair, name):
    (tok, client), source = pair, OWN_TEMPLATES.get(name) or source_of(name)
    compared = 0
    for case, body in BODIES.items():
        response = client.post("/tokenize", json=body | {"chat_template": source})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*drops the text")  # vLLM drops it too.
            if response.is_success:
                assert tok.encode_chat_request(body, chat_template=source) == response.json()["tokens"], case
                compared += 1
            else:
                with pytest.raises(ChatTemplateError):
                    tok.encode_chat_request(body, chat_template=source)
    assert compared >= 0.7 * len(BODIES)
