"""Fuzz the readers and the table cache: python -m fuzz.loaders -max_total_time=60

A file either loads, and then encodes and decodes, or is a `LoadError`. A damaged cache entry never changes the ids.
Random bytes seldom pass a parser, so each input is a list of edits to a sound sample.
"""

import io
import json
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from streamtok import LoadError, Tokenizer

from tests.formats import samples

TEXT = "Hello,  wörld 中 12 <s>[CLS]<|im_end|>\n"
VALUES = (None, True, -1, 0, 1, 300, 2**21, 2**70, 0.5, float("nan"), "", "a", "\ud800", "(", [], [[]], ["a", 1], {})

SETTINGS = {
    "tokenizer_class": "Qwen2Tokenizer",
    "auto_map": {"AutoTokenizer": ["own.Own", None]},
    "model_specific_special_tokens": {"image_token": "<img>"},
    "chat_control_tokens": ["<img>"],
    "response_template": {"fields": {}},
    "fast_tokenizer_files": [],
    "fix_mistral_regex": True,
    "streamtok": {"stop_token_ids": [1], "former_stop_token_ids": [2], "truncation_length": 9, "set_aside": {"a": 1}},
}
METASPACE = {"type": "Metaspace", "replacement": "Ġ", "prepend": "first", "whitespace_match": "any_unicode"}
TEMPLATE = {"type": "TemplateProcessing", "single": [{"ids": [1]}, {"seq": "A"}], "pair": [{"seq": "A"}, {"seq": "B"}]}
VERSION_2 = samples.version_2_document() | {"post_processor": TEMPLATE, "role_to_token": {"eos_token": "<|im_end|>"}}
OUR_MODEL = VERSION_2["model"] | {
    "byte_level": False,
    "streamtok": {"only_listed": ["?!"], "second_names": {"<b>": 855}},
}
JSON_FILES = (
    {"tokenizer.json": VERSION_2 | {"piece_normalizer": {"type": "PrefixSpace"}}},
    {"tokenizer.json": VERSION_2 | {"piece_normalizer": METASPACE, "model": OUR_MODEL}},
    {
        "tokenizer.json": samples.builtin_document(),
        "tokenizer_config.json": SETTINGS,
        "generation_config.json": {"eos_token_id": [853, 855]},
        "tekken.json": {"config": {"pattern": r"\w+|\W"}},
    },
)
SMALL_GGUF = {
    "tokens": ["<unk>", "<s>", "a", "▁", "▁a", "  ", "<0x0A>"],
    "token_type": [2, 3, 1, 1, 1, 4, 6],
    "scores": [0.0, 0.0, -1.0, -2.0, -3.0, 0.0, 0.0],
    "merges": ["▁ a"],
    "unknown_token_id": 0,
    "bos_token_id": 1,
    "eot_token_id": 1,
    "tokenizer.ggml.normalizer.nfc": True,
    "tokenizer.ggml.normalizer.lowercase": True,
    "tokenizer.ggml.metaspace.prepend_scheme": "first",
    "general.nested": [[1], [2]],
}


def sound_files(folder: Path) -> list[dict[str, bytes]]:
    """One small tokenizer in each format, as its files by name."""
    spm = [
        samples.train_sentencepiece(model_type=kind, vocab_size=420, normalization_rule_name="identity")
        for kind in ("bpe", "unigram")
    ]
    metadata = samples.gguf_metadata(samples.builtin_document(), "qwen2")
    sets = [
        {"vocab.txt": "\n".join(samples.WORDPIECES).encode()},
        {"ranks.tiktoken": samples.rank_file()},
        {"tekken.json": json.dumps(samples.tekken_document()).encode()},
        {"model.gguf": samples.write_gguf(folder / "model.gguf", "qwen2", metadata).read_bytes()},
        *({"tokenizer.model": data} for data in spm),
    ]
    for model in ("gemma4", "whitespace", "llama", "t5", "bert"):
        file = samples.write_gguf(folder / "model.gguf", "llama", SMALL_GGUF | {"model": model})
        sets.append({"model.gguf": file.read_bytes()[:1500]})  # Without most of the weights, edits hit the keys.
    listed = {"added_tokens_decoder": {"900": {"content": "<s>", "special": True}}}
    sets.append({"ranks.tiktoken": samples.rank_file(), "tokenizer_config.json": json.dumps(listed).encode()})
    sets += [{name: json.dumps(content).encode() for name, content in files.items()} for files in JSON_FILES]
    loaded = [Tokenizer.from_file(io.BytesIO(data)) for data in (sets[0]["vocab.txt"], *spm)]
    for tok in (*loaded, Tokenizer.builtin()):
        saved = {path.name: path.read_bytes() for path in map(Path, tok.save_pretrained(folder))}
        sets.append({name: saved[name] for name in ("tokenizer.json", "tokenizer_config.json")})
    sets.append({name: data for name, data in saved.items() if name != "tokenizer.json"})
    return sets


def with_bytes_edited(data: bytes, choices: atheris.FuzzedDataProvider) -> bytes:
    """Replace a short stretch, half of the time near the start, where the headers are."""
    start = choices.ConsumeIntInRange(0, min(len(data), 300) if choices.ConsumeBool() else len(data))
    new = choices.ConsumeBytes(choices.ConsumeIntInRange(0, 8))
    return data[:start] + new + data[start + (len(new) if choices.ConsumeBool() else choices.ConsumeIntInRange(0, 8)) :]


def with_value_edited(value: object, choices: atheris.FuzzedDataProvider) -> object:
    """Replace one value somewhere in a JSON document."""
    if isinstance(value, dict | list) and value and choices.ConsumeIntInRange(0, 7):
        key = choices.PickValueInList(list(value) if isinstance(value, dict) else list(range(len(value))))
        value[key] = with_value_edited(value[key], choices)
        return value
    return choices.PickValueInList(list(VALUES))


def check_reader(files: dict[str, bytes], choices: atheris.FuzzedDataProvider, folder: Path) -> None:
    """Damage one file, and load."""
    name = choices.PickValueInList(list(files))
    if name.endswith(".json") and choices.ConsumeIntInRange(0, 3):
        document = with_value_edited(json.loads(files[name]), choices)
        # Merges take another way through the reader if they have escapes.
        damaged = json.dumps(document, ensure_ascii=choices.ConsumeBool()).encode(errors="backslashreplace")
    else:
        damaged = with_bytes_edited(files[name], choices)
    options = {"pattern": r"\w+|\s+|.", "special_tokens": {"<a>": 853, "<b>": 853}} if "ranks.tiktoken" in files else {}
    os.environ["STREAMTOK_CACHE"] = "off"
    try:
        tok = Tokenizer.from_pretrained(samples.write_files(folder, files | {name: damaged}), **options)
    except LoadError:
        return
    tok.decode(tok.encode(TEXT, TEXT, truncation=False))
    if name != "tokenizer.json":  # Settings are kept for saving without being understood.
        tok.save_pretrained(folder)


def check_cache(choices: atheris.FuzzedDataProvider, folder: Path) -> None:
    """Damage an entry, and load again."""
    os.environ["STREAMTOK_CACHE"] = str(folder)
    expected = Tokenizer.builtin().encode(TEXT)
    [entry] = folder.iterdir()
    entry.write_bytes(with_bytes_edited(entry.read_bytes(), choices))
    assert Tokenizer.builtin().encode(TEXT) == expected


def main() -> None:
    """Run until libFuzzer's options say to stop."""
    os.environ["STREAMTOK_CACHE"] = "off"
    with tempfile.TemporaryDirectory() as scratch:
        sets = sound_files(Path(scratch))

    def check(data: bytes) -> None:
        choices = atheris.FuzzedDataProvider(data)
        index = choices.ConsumeIntInRange(0, len(sets))
        with tempfile.TemporaryDirectory() as folder:
            if index < len(sets):
                check_reader(sets[index], choices, Path(folder))
            else:
                check_cache(choices, Path(folder))

    atheris.Setup([sys.argv[0], "-max_total_time=60", "-max_len=64", "-len_control=0", *sys.argv[1:]], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
