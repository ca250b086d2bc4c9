"""`streamtok inspect` shows how a text is divided into tokens, with the id and the bytes of each."""

import json
from typing import Annotated, Any, NamedTuple

import typer

from streamtok import Tokenizer
from streamtok.cli import options
from streamtok.cli.errors import CommandError
from streamtok.cli.escaping import printable, quoted
from streamtok.cli.reading import Input, sources

_MAX_CHARS = 2**21
_ReplyFormat = Annotated[
    bool, typer.Option("--reply-format", help="Show how the model writes reasoning and tool calls, in place of tokens.")
]


class _Token(NamedTuple):
    id: int
    spelling: str
    start: int
    stop: int
    data: bytes


def inspect(
    model: options.Model,
    text: options.Text = None,
    files: options.Files = None,
    as_json: options.Json = False,
    add_special_tokens: options.AddSpecial = False,
    split_special_tokens: options.SplitSpecial = False,
    reply_format: _ReplyFormat = False,
) -> None:
    """Show each token with its id, offsets and bytes."""
    if reply_format:
        if text is not None or files:
            raise typer.BadParameter("--reply-format takes no text")
        _show_format(options.load(model).reply_format(), as_json)
        return
    inputs = sources(text, files)
    tokenizer = options.load(model)
    tokenizer.split_special_tokens |= split_special_tokens
    for source in inputs:
        content = _read(source)
        tokens = _tokens(tokenizer, content, add_special_tokens)
        if as_json:
            listed = [{**describe(t.id, t.spelling, t.data), "offsets": [t.start, t.stop]} for t in tokens]
            print(json.dumps({"count": len(tokens), "tokens": listed}))
        else:
            _show(content, tokens)


def describe(token_id: int, spelling: str, data: bytes) -> dict[str, object]:
    """A token as JSON."""
    return {"id": token_id, "token": spelling, "text": data.decode(errors="replace"), "bytes": list(data)}


def _show_format(described: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(described))
        return
    for name, value in described.items():
        for detail, shown in value.items() if isinstance(value, dict) else [("", value)]:
            label = f"{name} {detail}".replace("_", " ")
            print(f"{label:22}{printable(json.dumps(shown, ensure_ascii=False))}")


def _read(source: Input) -> str:
    text = ""
    for chunk in source.chunks():
        text += chunk
        if len(text) > _MAX_CHARS:
            raise CommandError(f"{source.name} has over {_MAX_CHARS:,} characters; inspect a part of it")
    return text


def _tokens(tokenizer: Tokenizer, text: str, add_special_tokens: bool) -> list[_Token]:
    encoded = tokenizer(text, add_special_tokens=add_special_tokens, return_offsets_mapping=True)
    columns = zip(encoded["input_ids"], encoded.tokens(), encoded["offset_mapping"], strict=True)
    return [_Token(i, spelling, start, stop, tokenizer.token_bytes(i)) for i, spelling, (start, stop) in columns]


def _show(text: str, tokens: list[_Token]) -> None:
    """The text in its tokens' colours, then a table. A character of several tokens has the colour of the first."""
    from streamtok.cli.terminal import Terminal, token_style

    terminal, cells, rows, done = Terminal(), [], [], 0
    for index, token in enumerate(tokens):
        style, start = token_style(index), max(done, token.start)
        cells += [(printable(text[done:start]), ""), (printable(text[start : token.stop]), style)]
        done = max(start, token.stop)
        place = (str(token.id), ""), (f"{token.start}-{token.stop}", "dim")
        rows.append(
            [*place, (quoted(token.data), style), (printable(token.spelling), ""), (token.data.hex(" "), "dim")]
        )
    terminal.show(*cells, (printable(text[done:]) + "\n", ""))
    terminal.table(["id", "offsets", "text", "token", "bytes"], rows)
    terminal.show((f"\ntokens: {len(tokens):,}  characters: {len(text):,}", "dim"))
