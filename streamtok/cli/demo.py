"""`streamtok demo` encodes texts in the pool, and streams them back beside what each token alone would print."""

import json
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import typer

import streamtok
from streamtok.cli import options
from streamtok.cli.escaping import printable, quoted

_TEXTS = ("Streaming, naïvely? 🌶", "你好，世界", "Привет 🚀")


class _Step(NamedTuple):
    id: int
    data: bytes
    delta: str
    alone: str


def demo(
    texts: Annotated[list[str] | None, typer.Argument(help="Texts of your own.", show_default=False)] = None,
    model: options.Model = options.BUILTIN,
    as_json: options.Json = False,
) -> None:
    """See streamed decoding at work. It runs offline."""
    import anyio

    tokenizer, chosen = options.load(model), texts or _TEXTS
    for text, ids in zip(
        chosen, anyio.run(_encode, tokenizer, chosen, backend_options={"use_uvloop": True}), strict=True
    ):
        stream = tokenizer.stream()
        steps = [_Step(i, tokenizer.token_bytes(i), stream.push(i), tokenizer.decode([i])) for i in ids]
        streamed = "".join(step.delta for step in steps) + stream.finish()
        if as_json:
            listed = [{"id": i, "bytes": list(data), "delta": delta, "alone": alone} for i, data, delta, alone in steps]
            print(json.dumps({"text": text, "streamed": streamed, "tokens": listed}))
        else:
            _show(text, steps, streamed)


async def _encode(tokenizer: streamtok.Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    async with streamtok.AsyncTokenizer(tokenizer, workers=2) as pool:
        return await pool.encode_batch(texts, add_special_tokens=False)


def _show(text: str, steps: list[_Step], streamed: str) -> None:
    from streamtok.cli.terminal import Terminal

    terminal, naive = Terminal(), "".join(step.alone for step in steps)
    rows = [
        [
            (str(step.id), ""),
            (step.data.hex(" "), "dim"),
            (quoted(step.delta), "green") if step.delta else ("(held)", "dim"),
            (quoted(step.alone), "" if step.alone == step.delta else "red"),
        ]
        for step in steps
    ]
    terminal.show((printable(text), "bold"))
    terminal.table(["id", "bytes", "delta", "decoded alone"], rows)
    terminal.show(("streamed:   ", ""), (printable(streamed), "green"))
    terminal.show(("each alone: ", ""), (printable(naive) + "\n", "" if naive == streamed else "red"))
