"""Several commands share these options, so that each is spelled and explained in one way."""

from pathlib import Path
from typing import Annotated

import typer

from streamtok import Tokenizer

BUILTIN = "builtin"

Model = Annotated[
    str,
    typer.Option(
        "--model",
        "-m",
        envvar="STREAMTOK_MODEL",
        metavar="MODEL",
        help=f'A hub id, a folder or a file; or "{BUILTIN}", a small vocabulary for trying things out.',
    ),
]
Text = Annotated[
    str | None,
    typer.Argument(help="The text itself. Without it or --file, standard input is read.", show_default=False),
]
Files = Annotated[
    list[Path] | None,
    typer.Option("--file", "-f", metavar="FILE", help="Read this file, or - for standard input. Repeatable."),
]
Field = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Read JSON Lines: this field of each record is a text or a list of messages."),
]
Lines = Annotated[bool, typer.Option("--lines", help="Each line is a document.")]
AddSpecial = Annotated[bool, typer.Option("--add-special-tokens", help="Add the model's BOS, [CLS] and the like.")]
SplitSpecial = Annotated[
    bool, typer.Option("--split-special-tokens", help="Encode special tokens in the text as plain text.")
]
GenerationPrompt = Annotated[
    bool,
    typer.Option("--add-generation-prompt", help="Open the assistant's turn after a chat that does not end with one."),
]
SkipBadLines = Annotated[
    bool, typer.Option("--skip-bad-lines", help="Go on after a bad line, and report which and how many there were.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads for --field and --lines; by default one a CPU.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def load(model: str) -> Tokenizer:
    """The tokenizer that `--model` names."""
    return Tokenizer.builtin() if model == BUILTIN else Tokenizer.from_pretrained(model)
