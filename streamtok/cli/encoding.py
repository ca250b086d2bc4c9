"""`streamtok encode` writes the ids of texts and files, and `streamtok count` says how many there are."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from streamtok.cli import options
from streamtok.cli.documents import Documents, Stretch, ending_with
from streamtok.cli.errors import CommandError
from streamtok.cli.escaping import printable
from streamtok.cli.reading import Input, sources
from streamtok.cli.writing import Format, output_file, with_bounds_written, write_ids


def encode(
    model: options.Model,
    text: options.Text = None,
    files: options.Files = None,
    field: options.Field = None,
    lines: options.Lines = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here: the whole file, or nothing.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, as the name of --output says, or text.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help='Write JSON Lines: {"ids": [...]} for each document.')
    ] = False,
    bounds: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npy", help="Also write where each document starts and ends among the ids."),
    ] = None,
    add_special_tokens: options.AddSpecial = False,
    split_special_tokens: options.SplitSpecial = False,
    eos: Annotated[bool, typer.Option("--eos", help="End each document with the EOS token.")] = False,
    workers: options.Workers = None,
) -> None:
    """Turn text into ids. Each document gives one line, and no special tokens unless asked."""
    inputs = sources(text, files)
    output = None if str(output) in ("-", "/dev/stdout") else output
    if as_json and form not in (None, Format.JSONL):
        raise typer.BadParameter(f"--json contradicts --format {form}")
    for flag, target in (("--output", output), ("--bounds", bounds)):
        if target and text is None and any(_is_same_file(path, target) for path in files or [Path("-")]):
            raise CommandError(f"{target} is also an input, and would be lost; choose another {flag}")
    if bounds and (bounds.suffix != ".npy" or (output and bounds.resolve() == output.resolve())):
        raise typer.BadParameter("--bounds takes a .npy file of its own")
    tokenizer = options.load(model)
    if eos and tokenizer.eos_token_id is None:
        raise CommandError(f"{model} names no EOS token; leave out --eos")
    documents = Documents(
        tokenizer,
        field=field,
        lines=lines,
        threads=workers,
        add_special_tokens=add_special_tokens,
        split_special_tokens=split_special_tokens,
    )
    form = Format.JSONL if as_json else form or Format.of(output)
    with (
        output_file(output) as file,
        output_file(bounds) if bounds else nullcontext() as bounds_file,
        _progress(inputs, prints=output is None),
    ):
        stretches: Iterable[Stretch] = chain.from_iterable(map(documents.of, inputs))
        if eos and (eos_id := tokenizer.eos_token_id) is not None:
            stretches = map(partial(ending_with, eos_id), stretches)
        write_ids(with_bounds_written(stretches, bounds_file) if bounds_file else stretches, file, form)


def count(
    model: options.Model,
    text: options.Text = None,
    files: options.Files = None,
    field: options.Field = None,
    lines: options.Lines = False,
    as_json: options.Json = False,
    add_special_tokens: options.AddSpecial = False,
    split_special_tokens: options.SplitSpecial = False,
    workers: options.Workers = None,
) -> None:
    """Count tokens. Several files get a line each, and a total."""
    inputs = sources(text, files)
    documents = Documents(
        options.load(model),
        field=field,
        lines=lines,
        threads=workers,
        add_special_tokens=add_special_tokens,
        split_special_tokens=split_special_tokens,
    )
    with _progress(inputs, prints=False):
        counts = [(source.name, sum(len(ids) for ids, _ in documents.of(source))) for source in inputs]
    total = sum(tokens for _, tokens in counts)
    if as_json:
        print(json.dumps({"count": total, "inputs": [{"name": name, "count": tokens} for name, tokens in counts]}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, tokens in [*counts, ("total", total)]:
            print(f"{tokens:>{len(str(total))}} {printable(name)}")


def _is_same_file(source: Path, output: Path) -> bool:
    return output.is_file() and os.path.samestat(output.stat(), os.fstat(0) if str(source) == "-" else source.stat())


def _progress(inputs: list[Input], *, prints: bool) -> AbstractContextManager[None]:
    """A bar, on a terminal that is not being used for the input or the output."""
    typed = os.isatty(0) and any(source.size is None for source in inputs)
    if not sys.stderr.isatty() or typed or (prints and sys.stdout.isatty()) or all(s.size == 0 for s in inputs):
        return nullcontext()
    from streamtok.cli.terminal import progress_bar

    return progress_bar(inputs)
