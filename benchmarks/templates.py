"""Real chat templates, and a tokenizer for any of them: a real vocabulary with the template's markers added."""

import io
import re
from functools import cache
from pathlib import Path

import tokenizers

from benchmarks import data
from streamtok import Tokenizer

ROLES = {"bos_token": "<s>", "eos_token": "</s>"}
MARKER = re.compile(
    r"<\|[\w\"/ .:-]{1,40}\|>|<｜[\w▁]+｜>|｜DSML｜|\[/?[A-Z_]{3,30}\]|<\|[a-z_]+>|<[a-z_]+\|>|<SPECIAL_\d+>"
    r"|\]<\]minimax\[>\[|\]~!?b\[|\]~b\]|\[e~\["
    r"|</?(?:(?:seed|minimax|mm):\w+|think|tool_call|tool_response|arg_key|arg_value|start_of_turn|end_of_turn)>"
)


@cache
def paths() -> dict[str, Path]:
    """Every template at hand by name, TRL's copies for training included. Some are there only beside `data.SHARED`."""
    folders = data.SHARED / "chat-templates", data.SHARED / "more-templates", data.templates_path()
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.jinja"))}


def source(name: str) -> str:
    return paths()[name].read_text("utf-8")


def vocabulary(template: str, base: str = "smollm2", more=()) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_file(str(data.model_path(base) / "tokenizer.json"))
    backend.add_special_tokens(sorted({*MARKER.findall(template), *ROLES.values(), *more}))
    return backend


def tokenizer(template: str, base: str = "smollm2", more=(), **options) -> Tokenizer:
    file = io.BytesIO(vocabulary(template, base, more).to_str().encode())
    return Tokenizer.from_file(file, chat_template=template, **ROLES | options)
