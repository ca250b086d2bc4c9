"""`streamtok decode` turns ids into text. It reads what `encode` writes, and lists of ids as programs print them."""

import json
import re
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import typer

from streamtok import DecodeError, StreamDecoder
from streamtok.cli import options
from streamtok.cli.escaping import without_controls
from streamtok.cli.reading import Input, sources

_SEPARATORS = str.maketrans(",[]{}", "     ")
_KEY = '"ids":'
_ID = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
_IDS = re.compile(rf"\s*+(?:{_ID.pattern}(?:\s++|\Z))*+")
_LONGEST_WORD = 64

Run = tuple[int, list[int]]
"""Some ids, and the number of the line that they are on."""


class Errors(StrEnum):
    """What becomes of unknown ids and of bytes that are not UTF-8."""

    REPLACE = "replace"
    IGNORE = "ignore"
    STRICT = "strict"


def decode(
    model: options.Model,
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="The ids. Without them or --file, standard input is read.", show_default=False),
    ] = None,
    files: options.Files = None,
    lines: options.Lines = False,
    stop: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="End before this text. Repeatable.")] = None,
    skip_special_tokens: Annotated[bool, typer.Option("--skip-special-tokens", help="Leave them out.")] = False,
    errors: Annotated[Errors, typer.Option(help="For unknown ids and bytes that are not UTF-8.")] = Errors.REPLACE,
    as_json: options.Json = False,
) -> None:
    """Turn ids into text, as they arrive. Spaces, commas and brackets may part the ids."""
    inputs = sources(" ".join(ids) if ids else None, files)
    open_stream = partial(options.load(model).stream, stop=stop, skip_special_tokens=skip_special_tokens)
    for source in inputs:
        runs = _runs(source)
        for document in (group for _, group in groupby(runs, itemgetter(0))) if lines else [runs]:
            stream = open_stream(errors=errors.value)
            deltas = _deltas(stream, document, source)
            if as_json:
                _print_json(deltas, stream)
            else:
                _print_text(deltas, end_line=lines)


def _runs(source: Input) -> Iterator[Run]:
    """At least one run for each line. An id counts once what follows shows that it is complete."""
    line, held = 1, ""
    for chunk in source.chunks("utf-8-sig"):
        *ended, rest = (held + chunk).translate(_SEPARATORS).split("\n")
        for text in ended:
            yield line, _parse(text, source, line)
            line += 1
        held = rest.rsplit(maxsplit=1)[-1] if rest[-1:].strip() else ""
        if len(held) > _LONGEST_WORD:
            held = ""
        if complete := rest[: len(rest) - len(held)]:
            yield line, _parse(complete, source, line)
    if held:
        yield line, _parse(held, source, line)


def _parse(text: str, source: Input, line: int) -> list[int]:
    text = text.replace(_KEY, " ")
    if not _IDS.fullmatch(text):
        word = next(word for word in text.split() if not _ID.fullmatch(word))
        raise source.error(line, f"{reprlib.repr(word)} is not an id; give whole numbers, parted by spaces or commas")
    return list(map(int, text.split()))


def _deltas(stream: StreamDecoder, runs: Iterable[Run], source: Input) -> Iterator[str]:
    line = 1
    try:
        for line, ids in runs:  # noqa: B007 (for the error)
            yield stream.push_many(ids)
            if stream.finish_reason:
                return
        yield stream.finish()
    except DecodeError as error:
        raise source.error(line, str(error)) from None


def _print_text(deltas: Iterable[str], *, end_line: bool) -> None:
    """A pipe or a file gets the text exactly. A terminal gets no control characters, and its prompt on a new line."""
    on_terminal = sys.stdout.isatty()
    shown: Callable[[str], str] = without_controls if on_terminal else str
    last = "\n"
    for last in filter(None, deltas):
        _write(shown(last))
    if end_line or (on_terminal and not last.endswith("\n")):
        _write("\n")


def _print_json(deltas: Iterable[str], stream: StreamDecoder) -> None:
    _write('{"text": "')
    for delta in deltas:
        _write(json.dumps(delta)[1:-1])
    end = {"finish_reason": stream.finish_reason, "matched_stop": stream.matched_stop, "count": stream.token_count}
    _write(f'", {json.dumps(end)[1:]}\n')


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
