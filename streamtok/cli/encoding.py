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
from streamtok.cli.writing import (
    Format,
    mask_path,
    output_file,
    with_bounds_written,
    with_mask_written,
    write_ids,
    write_masked_records,
)
from streamtok.formats.file_names import is_read_by_loaders, names_in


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
    mask: Annotated[
        bool,
        typer.Option(
            "--mask",
            help="For chats, also write 1 for each id of the assistant's and 0 for the others: in each record of JSON "
            "Lines, or beside ids.npy as ids.mask.npy.",
        ),
    ] = False,
    add_special_tokens: options.AddSpecial = False,
    split_special_tokens: options.SplitSpecial = False,
    eos: Annotated[bool, typer.Option("--eos", help="End each document with the EOS token.")] = False,
    add_generation_prompt: options.GenerationPrompt = False,
    skip_bad_lines: options.SkipBadLines = False,
    workers: options.Workers = None,
) -> None:
    """Turn text into ids. Each document gives one line, and no special tokens unless asked."""
    inputs = sources(text, files)
    output = None if str(output) in ("-", "/dev/stdout") else output
    if as_json and form not in (None, Format.JSONL):
        raise typer.BadParameter(f"--json contradicts --format {form}")
    is_jsonl = as_json or (mask and form is None and output is None)
    form = Format.JSONL if is_jsonl else form or Format.of(output)
    masks = mask_path(output) if mask and output and form in (Format.NPY, Format.BIN) else None
    if mask and (field is None or not (masks or form is Format.JSONL)):
        raise typer.BadParameter("--mask needs chats from --field, and JSON Lines or an --output in npy or bin")
    for flag, target in (("--output", output), ("--output", masks), ("--bounds", bounds)):
        is_read = target and text is None and any(_is_same_file(path, target) for path in files or [Path("-")])
        if target and (is_read or _is_of_model(target, model)):
            raise CommandError(f"{target} is also an input, and would be lost; choose another {flag}")
    if bounds and (
        bounds.suffix != ".npy" or any(bounds.resolve() == each.resolve() for each in (output, masks) if each)
    ):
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
        add_generation_prompt=add_generation_prompt,
        skips_bad_lines=skip_bad_lines,
        with_mask=mask,
    )
    with (
        output_file(output) as file,
        output_file(masks) if masks else nullcontext() as masks_file,
        output_file(bounds) if bounds else nullcontext() as bounds_file,
        _progress(inputs, prints=output is None),
    ):
        stretches: Iterable[Stretch] = chain.from_iterable(map(documents.of, inputs))
        if eos and (eos_id := tokenizer.eos_token_id) is not None:
            stretches = map(partial(ending_with, eos_id), stretches)
        if bounds_file:
            stretches = with_bounds_written(stretches, bounds_file)
        if masks_file:
            stretches = with_mask_written(stretches, masks_file, form)
        if mask and form is Format.JSONL:
            write_masked_records(stretches, file)
        else:
            write_ids(stretches, file, form)


def count(
    model: options.Model,
    text: options.Text = None,
    files: options.Files = None,
    field: options.Field = None,
    lines: options.Lines = False,
    as_json: options.Json = False,
    add_special_tokens: options.AddSpecial = False,
    split_special_tokens: options.SplitSpecial = False,
    add_generation_prompt: options.GenerationPrompt = False,
    skip_bad_lines: options.SkipBadLines = False,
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
        add_generation_prompt=add_generation_prompt,
        skips_bad_lines=skip_bad_lines,
    )
    with _progress(inputs, prints=False):
        counts = [(source.name, sum(len(stretch.ids) for stretch in documents.of(source))) for source in inputs]
    total = sum(tokens for _, tokens in counts)
    if as_json:
        listed = [
            {"name": name, "count": tokens} | ({"skipped_lines": source.skipped} if skip_bad_lines else {})
            for (name, tokens), source in zip(counts, inputs, strict=True)
        ]
        print(json.dumps({"count": total, "inputs": listed}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, tokens in [*counts, ("total", total)]:
            print(f"{tokens:>{len(str(total))}} {printable(name)}")


def _is_same_file(source: Path, output: Path) -> bool:
    return output.is_file() and os.path.samestat(output.stat(), os.fstat(0) if str(source) == "-" else source.stat())


def _is_of_model(output: Path, model: str) -> bool:
    """Whether the file is, or would become, one of those from which the model's tokenizer is loaded."""
    place, target = Path(model).expanduser(), output.resolve()
    if not place.exists():
        return f"models--{model.replace('/', '--')}" in target.parts  # Its folder in the hub's cache.
    folder = place if place.is_dir() else place.parent
    names = {*names_in(folder), output.name, target.name}
    return target in {place.resolve(), *((folder / name).resolve() for name in names if is_read_by_loaders(name))}


def _progress(inputs: list[Input], *, prints: bool) -> AbstractContextManager[None]:
    """A bar, on a terminal that is not being used for the input or the output."""
    typed = os.isatty(0) and any(source.size is None for source in inputs)
    if not sys.stderr.isatty() or typed or (prints and sys.stdout.isatty()) or all(s.size == 0 for s in inputs):
        return nullcontext()
    from streamtok.cli.terminal import progress_bar

    return progress_bar(inputs)
