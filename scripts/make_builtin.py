"""Train the vocabulary of `Tokenizer.builtin()` on builtin_text.txt: python scripts/make_builtin.py

Only pairs that occur twice are merged. So rare characters stay split across tokens, as they do in real vocabularies.
"""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import regex

from streamtok.formats.settings.write import config_document
from streamtok.formats.tokenizer_json.write import tokenizer_document
from streamtok.formats.vocab_files import byte_level_spec
from streamtok.patterns.known import QWEN
from streamtok.spec import BPE, AddedToken, Config
from streamtok.spelling import ALPHABET, spell

TEXT = Path(__file__).with_name("builtin_text.txt")
FOLDER = Path(__file__).parent.parent / "streamtok" / "data" / "builtin"
SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

Word = tuple[str, ...]


def merged(word: Word, pair: Word) -> Word:
    parts: list[str] = []
    for part in word:
        if parts and (parts[-1], part) == pair:
            parts[-1] += part
        else:
            parts.append(part)
    return tuple(parts)


def train(text: str) -> list[Word]:
    """Merge the most frequent pair, the first in sorted order among equals, until none occurs twice."""
    words = Counter(tuple(spell(piece.encode())) for piece in regex.findall(QWEN, text))
    merges = []
    while True:
        pairs: Counter[Word] = Counter()
        for word, count in words.items():
            for pair in pairwise(word):
                pairs[pair] += count
        best = min(pairs, key=lambda pair: (-pairs[pair], pair))
        if pairs[best] < 2:
            return merges
        merges.append(best)
        words = Counter({merged(word, best): count for word, count in words.items()})


def files() -> dict[str, str]:
    merges = train(TEXT.read_text(encoding="utf-8"))
    tokens = dict.fromkeys([*ALPHABET, *map("".join, merges)])
    spec = byte_level_spec(
        BPE({token: i for i, token in enumerate(tokens)}, merges),
        QWEN,
        added_tokens=tuple(AddedToken(len(tokens) + i, token, special=True) for i, token in enumerate(SPECIAL)),
        config=Config(special_tokens={"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}),
    )
    return {
        "tokenizer.json": json.dumps(tokenizer_document(spec), ensure_ascii=False) + "\n",
        "tokenizer_config.json": json.dumps(config_document(spec) | {"chat_template": CHATML}, indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, content in files().items():
        (FOLDER / name).write_bytes(content.encode())
