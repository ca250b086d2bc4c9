"""Record what a release offers and what it saves: python tests/released/pin.py FOLDER.

Run it in a checkout of that release, with its streamtok. The tests beside it then hold every later version to what it
wrote.
"""

import inspect
import json
import pickle
import re
import sys
import typing
from pathlib import Path

import typer

import streamtok
import streamtok.cli
import streamtok.server

TEXT = "Hello, 世界 🌶 streamtokenize <|im_end|><|tool|>"
CHAT = [{"role": "user", "content": "Hi <|im_end|>"}]
REPLY_DELTA = streamtok.ReplyDelta(
    token_ids=[1, 2],
    tool_call=streamtok.ToolCallDelta(index=0, arguments='{"a": 1}', id="abcdefghi", name="f"),
    finish_reason="tool_calls",
    matched_stop=855,
)
MADE_BY_THE_LIBRARY = {
    "Tokenizer",
    "DeltaDecoder",
    "StreamDecoder",
    "ReplyDecoder",
    "VocabularyEditor",
    "BatchEncoding",
}
SPECIAL_METHODS = {"__init__", "__call__", "__len__", "__contains__", "__aenter__", "__aexit__", "__copy__"}


def parameters(name, function):
    """One line for each way to pass an argument, with its default."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    for place, given in enumerate(signature.parameters.values()):
        default = "" if given.default is given.empty else f" = {given.default!r}"
        if given.kind in (given.POSITIONAL_ONLY, given.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes argument {place}{default}"
        if given.kind in (given.KEYWORD_ONLY, given.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {given.name}{default}"
        if given.kind is given.VAR_KEYWORD:
            for options in typing.get_args(given.annotation):
                yield from (f"{name} takes {option}" for option in options.__optional_keys__)


def python_api():
    for module in (streamtok, streamtok.server):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if not inspect.isclass(value):
                yield from parameters(path, value)
                continue
            yield from (f"{path} is a {base.__name__}" for base in value.__mro__ if issubclass(base, Exception))
            for member in dir(value):
                if member == "__init__" and name in MADE_BY_THE_LIBRARY:
                    continue
                if not member.startswith("_") or member in SPECIAL_METHODS:
                    yield f"{path}.{member}"
                    if "streamtok" in (getattr(getattr(value, member), "__module__", None) or ""):
                        yield from parameters(f"{path}.{member}", getattr(value, member))
            yield from (f"{path}.{field}" for field in getattr(value, "__dataclass_fields__", ()))


def flags(command, path):
    yield path
    for option in command.params:
        yield from (f"{path} {flag}" for flag in [*option.opts, *option.secondary_opts] if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(subcommand, f"{path} {name}")


def fields(schema, schemas):
    """The names of a body's fields, in any of its forms."""
    if "$ref" in schema:
        yield from fields(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    for form in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from fields(form, schemas)
    yield from schema.get("properties", ())


def routes():
    document = streamtok.server.create_app(streamtok.Tokenizer.builtin()).openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route
            for verb, body in ("takes", operation.get("requestBody", {})), ("gives", operation["responses"]["200"]):
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from (f"{route} {verb} {name}" for name in fields(schema, document["components"]["schemas"]))


def surface():
    """All that programs may use, a line each."""
    return {*python_api(), *flags(typer.main.get_command(streamtok.cli._app), "streamtok"), *routes()}


def documented(lines, pages):
    """The lines of `surface` whose every name the pages show as code."""
    code = " ".join(span for page in pages for span in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text("utf-8")))
    shown = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code), *SPECIAL_METHODS, "takes", "gives"}
    names = {line: re.findall(r"[\w-]+", re.split(r" = | is a | takes argument ", line)[0]) for line in lines}
    return {line for line in lines if shown.issuperset(names[line])}


def write_programs(pages, folder):
    """Copy each page's Python blocks, without its prose."""
    folder.mkdir()
    for page in pages:
        if blocks := re.findall(r"(?ms)^```python\n.*?^```\n", page.read_text("utf-8")):
            (folder / page.name).write_text("\n".join(blocks), "utf-8")


def behaviour(tok):
    """What a stored tokenizer must still do once it is opened."""
    return {
        "ids": tok.encode(TEXT),
        "batch": dict(tok([TEXT, "Hi"], padding=True)),
        "chat": tok.apply_chat_template(CHAT, add_generation_prompt=True),
        "text": tok.decode(tok.encode(TEXT)),
        "size": len(tok),
        "roles": tok.special_tokens_map,
        "limit": tok.model_max_length,
    }


def rows(batch):
    return {"fields": dict(batch), "tokens": batch.tokens(1), "sequence_ids": batch.sequence_ids(1)}


def main(folder):
    tok = streamtok.Tokenizer.builtin()
    tok.pad_token, tok.padding_side = "<|endoftext|>", "left"
    editor = tok.edit()
    editor.remove_token(" the")
    editor.add_token("streamtokenize")
    editor.add_token("<|tool|>", special=True)
    edited = editor.build()
    batch = tok([TEXT, "Hi"], ["a", "b"], padding=True)
    stored = {
        "tokenizer": tok.with_truncation(12),
        "edited": edited,
        "batch": batch,
        "delta": streamtok.Delta("Hi", [1, 2], "reasoning", 1, "stop", "END"),
        "error": streamtok.InputTooLongError("too long"),
        "stats": streamtok.AsyncTokenizer(tok, workers=3).stats(),
        "reply_delta": REPLY_DELTA,
        "tiktoken": tok.as_tiktoken(),
        "transformers": tok.as_transformers(),
    }
    folder.mkdir(parents=True)
    for name, value in stored.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    edited.save_pretrained(folder / "saved")
    expected = {"tokenizer": behaviour(stored["tokenizer"]), "edited": behaviour(edited), "batch": rows(batch)}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    pages = [Path("README.md"), *Path("docs").glob("*.md")]
    (folder / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(documented(surface(), pages))))
    write_programs(pages, folder / "programs")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
