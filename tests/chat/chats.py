"""Conversations, tools, and pairs of tokenizers (ours and the oracle) that have a template's own control tokens."""

import copy
import re
import tempfile
import warnings
from functools import cache
from pathlib import Path

import tokenizers
from transformers import PreTrainedTokenizerFast

from benchmarks import data
from streamtok import Tokenizer
from tests.chat import makers
from tests.support import load, shared_file

TEMPLATES = (
    "smollm2",
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use",
    "GLM-4.6",
    "HuggingFaceTB-SmolLM3-3B",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen3-Coder",
    "Qwen3.5-4B",
    "deepseek-ai-DeepSeek-V3.1",
    "deepseek-ai-DeepSeek-V3.2",
    "google-gemma-2-2b-it",
    "google-gemma-4-31B-it",
    "meta-llama-Llama-3.1-8B-Instruct",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "moonshotai-Kimi-K2",
    "openai-gpt-oss-120b",
)
# The same templates, or nearly, as the package `trl` names them.
TWINS = {
    "GLM-4.6": "glm4moe",
    "Qwen-Qwen2.5-7B-Instruct": "qwen2_5",
    "Qwen-Qwen3-0.6B": "qwen3_v2",
    "Qwen3-Coder": "qwen3_coder",
    "Qwen3.5-4B": "qwen3_5_think",
    "google-gemma-2-2b-it": "gemma",
    "google-gemma-4-31B-it": "gemma4_v7",
    "meta-llama-Llama-3.1-8B-Instruct": "llama3_1",
    "openai-gpt-oss-120b": "gptoss",
}
TOKEN = re.compile(
    r'<[|｜][\w▁"]+[|｜]>|｜DSML｜|<\|[a-z_]+>|<[a-z_]+\|>|\[/?[A-Z_]{4,}\]'
    r"|</?(?:think|tool_call|tool_response|arg_key|arg_value|\w+_of_turn)>"
)


def source_of(name):
    if name == "smollm2":
        return load(name).chat_template
    if name in TWINS and not data.SHARED.exists():
        return makers.source(TWINS[name])
    return shared_file(f"chat-templates/{name}.jinja").read_text(encoding="utf-8")


@cache
def pair_with(tokens, normalizer=None):
    """Byte-level tokenizers with these tokens, not flagged special. With a normalizer they are matched after it."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ċ", "Ċ"), ("Ġ", "<"), ("<", "|"), (">", "Ċ"), ("e", "r"), ("Ġ", "Ġ")]
    vocab = {token: index for index, token in enumerate([*alphabet, *map("".join, merges)])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    if normalizer:
        backend.normalizer = getattr(tokenizers.normalizers, normalizer)()
    backend.add_special_tokens(["<bos>", "<eos>"])
    backend.add_tokens([tokenizers.AddedToken(token, normalized=bool(normalizer)) for token in tokens])
    with tempfile.TemporaryDirectory() as folder:
        backend.save(str(Path(folder, "tokenizer.json")))
        tok = Tokenizer.from_pretrained(folder)
    tok.bos_token, tok.eos_token = "<bos>", "<eos>"
    return tok, PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<bos>", eos_token="<eos>")


def pair_for(source):
    return pair_with(markers_of(source))


def tok_for(name):
    """A tokenizer that has one of `TEMPLATES` for its own."""
    return tok_with(source_of(name))


def tok_with(source):
    tok = copy.copy(pair_for(source)[0])
    tok.chat_template = source
    return tok


def regardless(call, *arguments, **options):
    """The result of a chat call whose template may drop some of the data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has no place for this")
        return call(*arguments, on_dropped="warn", **options)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def system(content):
    return {"role": "system", "content": content}


def tools(text="Looks it up, 中 <fast>", name="city"):
    properties = {
        name: {"type": "string", "description": text, "enum": ["a", text], "default": text},
        "days": {"type": "array", "items": {"type": "integer"}},
    }
    parameters = {"type": "object", "properties": properties, "required": [name]}
    return [{"type": "function", "function": {"name": name, "description": text, "parameters": parameters}}]


def tool_round(text="Oslo", name="city", call_id="abcdefghi"):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": {name: text, "days": [1, 2]}}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "name": name, "content": text},
    ]


def markers_of(source):
    """The tokens that a template's own model has, as far as their shape tells."""
    return tuple(sorted(set(TOKEN.findall(source))))
