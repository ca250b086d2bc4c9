"""A client of llama.cpp gets from the service what it gets from the real `llama-server`, both reading one GGUF file.

The differences that docs/server.md lists are tests here too, so that the list stays true.
"""

import json
import subprocess
from typing import NamedTuple

import gguf
import httpx
import numpy as np
import pytest
from sentencepiece import sentencepiece_model_pb2

from benchmarks.data import DATA
from streamtok.server import create_app
from tests.formats.samples import gguf_metadata
from tests.servers import free_port, program, running, serving
from tests.support import corpus_sample, model_path

pytestmark = pytest.mark.heavy

TEMPLATE = (
    "{{ bos_token }}{% if tools is defined and tools is not none %}Tools: "
    "{% for tool in tools %}{{ tool.function.name }} {% endfor %}\n{% endif %}"
    "{% for message in messages %}[{{ message.role }}] {{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant] {% endif %}"
)
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Hello,"}, {"type": "text", "text": "根!"}]},
]
TOOL = {"type": "function", "function": {"name": "f", "description": "Does f.", "parameters": {"type": "object"}}}


class Servers(NamedTuple):
    theirs: httpx.Client
    ours: httpx.Client
    bos: str
    bos_id: int

    def both(self, path, field, **body):
        replies = [client.post(path, json=body).raise_for_status().json() for client in (self.theirs, self.ours)]
        return tuple(reply[field] for reply in replies)

    def agreed(self, path, field, **body):
        theirs, ours = self.both(path, field, **body)
        assert ours == theirs, body
        return ours


def llama_server():
    """conda-forge's build, which is installed beside the other test data on first use."""
    prefix = DATA / "llama-cpp"
    if not (prefix / "bin" / "llama-server").exists():
        command = [program("micromamba"), "create", "-qy", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run(command, check=True)
    return prefix / "bin" / "llama-server"


def vocabulary(name):
    if name == "llama3":
        document = json.loads((model_path(name) / "tokenizer.json").read_text())
        return gguf_metadata(document, "llama-bpe") | {"bos_token_id": 128000, "eos_token_id": 128009}
    pieces = sentencepiece_model_pb2.ModelProto.FromString((model_path(name) / "tokenizer.model").read_bytes()).pieces
    tokens, scores, kinds = map(list, zip(*((piece.piece, piece.score, piece.type) for piece in pieces), strict=True))
    return {
        "model": "llama",
        "tokens": tokens,
        "scores": scores,
        "token_type": kinds,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }


def write_model(path, tokenizer):
    """The smallest Llama that llama.cpp loads: one block of zeros."""
    width, writer = 32, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_block_count(1)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_chat_template(TEMPLATE)
    writer.add_add_bos_token(True)
    for key, value in tokenizer.items():
        add = {str: writer.add_string, int: writer.add_uint32, list: writer.add_array}[type(value)]
        add(f"tokenizer.ggml.{key}", value)
    shapes = {"token_embd": (len(tokenizer["tokens"]), width)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], width)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (width, width)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module", params=["llama3", "mistral-spm"])
def servers(request, tmp_path_factory):
    path, tokenizer, port = tmp_path_factory.mktemp("gguf") / "model.gguf", vocabulary(request.param), free_port()
    write_model(path, tokenizer)
    command = [llama_server(), "-m", path, "--host", "127.0.0.1", "--port", port, "--jinja", "--offline", "--no-warmup"]
    with (
        running([*command, "-t", 1], port, ready="/health") as (_, theirs),
        serving(create_app(path, workers=1)) as ours,
    ):
        yield Servers(theirs, ours, tokenizer["tokens"][tokenizer["bos_token_id"]], tokenizer["bos_token_id"])


@pytest.mark.parametrize("path", ["/health", "/v1/health"])
def test_health(servers, path):
    assert servers.theirs.get(path).json().items() <= servers.ours.get(path).json().items()


@pytest.mark.parametrize(
    "option", [{}, {"add_special": True}, {"parse_special": False}, {"with_pieces": True}], ids=str
)
def test_tokenize(servers, option):
    texts = ["", " ", "Hello 根 🦜", "  two\n\nlines ", f"{servers.bos}Hello", f"a{servers.bos} b"]
    texts += [text for kind in ("english", "code", "cjk") for text in corpus_sample(kind, 5, 500)]
    for content in [*texts, corpus_sample("english", 1, 100_000)[0]]:
        servers.agreed("/tokenize", "tokens", content=content, **option)


@pytest.mark.parametrize("option", [{}, {"add_special": True}, {"with_pieces": True}], ids=str)
def test_content_that_mixes_ids_and_strings(servers, option):
    for content in (["Hello", 1000, " world", "again"], [1000, "Hello"], [1000, servers.bos_id], ["a", "b"], []):
        servers.agreed("/tokenize", "tokens", content=content, **option)


def test_detokenize_differs_only_by_the_space_that_sentencepiece_adds(servers):
    ids = servers.agreed("/tokenize", "tokens", content="Hello, 根!")
    theirs, ours = servers.both("/detokenize", "content", tokens=ids)
    assert (theirs, ours) == ((" " if servers.bos == "<s>" else "") + "Hello, 根!", "Hello, 根!")
    servers.agreed("/detokenize", "content", tokens=ids[1:])
    servers.agreed("/detokenize", "content", tokens=[servers.bos_id, *ids])
    pieces = servers.agreed("/tokenize", "tokens", content=ids[:2], with_pieces=True)
    assert theirs.startswith("".join(token["piece"] for token in pieces))


@pytest.mark.parametrize(
    "options", [{}, {"tools": []}, {"tools": [TOOL]}, {"add_generation_prompt": False}], ids=range(4)
)
def test_apply_template_differs_only_by_the_bos_that_llama_cpp_cuts(servers, options):
    theirs, ours = servers.both("/apply-template", "prompt", messages=MESSAGES, **options)
    assert ours == servers.bos + theirs
    assert ("Tools" in ours) == bool(options.get("tools"))


def test_the_text_of_a_template_has_one_bos_if_add_special_is_left_off(servers):
    theirs, ours = servers.both("/apply-template", "prompt", messages=MESSAGES)
    expected = servers.agreed("/tokenize", "tokens", content=theirs, add_special=True)
    assert expected.count(servers.bos_id) == 1
    assert servers.agreed("/tokenize", "tokens", content=ours) == expected
    assert servers.agreed("/tokenize", "tokens", content=ours, add_special=True) == [servers.bos_id, *expected]


def test_a_final_assistant_message_is_continued_only_when_asked(servers):
    messages = [*MESSAGES, {"role": "assistant", "content": "Well,"}]
    theirs, ours = servers.both("/apply-template", "prompt", messages=messages)
    assert (theirs.endswith("[assistant] Well,"), ours.endswith("[assistant] ")) == (True, True)
    asked = servers.ours.post("/apply-template", json={"messages": messages, "continue_final_message": True})
    assert asked.json()["prompt"] == servers.bos + theirs


@pytest.mark.parametrize("path", ["/tokenize", "/detokenize"])
def test_a_body_without_its_field_is_an_error_here(servers, path):
    assert [client.post(path, json={}).status_code for client in (servers.theirs, servers.ours)] == [200, 400]
