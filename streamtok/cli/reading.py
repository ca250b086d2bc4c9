"""Commands read an argument, files or standard input here, in bounded memory and as soon as the text arrives.

All input is UTF-8, and a file whose name ends in `.gz` is decompressed first. A whole text is taken byte for byte.
Where lines are records, a byte order mark and line ends are not part of them. An error names the file and the line.
"""

import codecs
import gzip
import io
import json
import os
import reprlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import typer

from streamtok.cli.errors import CommandError, note

_MAX_LINE_CHARS = 2**26
_CHUNK_BYTES = 2**19
_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_MAX_DIGITS = 640  # Python may refuse to make an int of more.
_SIGNATURES = {
    b"\x1f\x8b": "compressed with gzip; give it a name that ends in .gz, or pipe it through `gzip -dc`",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; pipe it through `zstd -dc`",
    b"\xfd7zXZ": "compressed with xz; pipe it through `xz -dc`",
    b"BZh": "compressed with bzip2; pipe it through `bzip2 -dc`",
    b"PK\x03\x04": "a zip archive, or an office document; unpack it or export its text",
    b"PAR1": "a Parquet file; export it as JSON Lines",
    b"ARROW1": "an Arrow file; export it as JSON Lines",
    b"\xff\xff\xff\xff": "an Arrow stream; export it as JSON Lines",
    b"\x93NUMPY": "a NumPy array, and not text",
    b"%PDF": "a PDF document; extract its text first",
    b"\xff\xfe": "UTF-16, not UTF-8; convert it first",
    b"\xfe\xff": "UTF-16, not UTF-8; convert it first",
}
_parse_json = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < _MAX_DIGITS else float(text)).decode


class ChatRecord(NamedTuple):
    """A record whose field holds a conversation."""

    messages: list[Any]
    tools: Any
    line: int


@dataclass
class Input:
    """One input. `on_read` is told the size of each part that is read."""

    name: str
    open: Callable[[], io.BufferedIOBase]
    size: int | None = None
    on_read: Callable[[int], object] = lambda size: None

    def error(self, line: int, problem: str) -> CommandError:
        """The error for a problem on a line."""
        return CommandError(f"{self.name}:{line}: {problem}")

    def chunks(self, encoding: str = "utf-8") -> Iterator[str]:
        """The text in parts of any size."""
        decoder, line, head, read = codecs.getincrementaldecoder(encoding)(), 1, b"", 0
        try:
            with self.open() as stored:
                file = gzip.GzipFile(fileobj=stored) if self.name.lower().endswith(".gz") else stored
                while data := file.read1(_CHUNK_BYTES):
                    head = head or data[:8]
                    yield decoder.decode(data)
                    line += data.count(b"\n")
                    self.on_read(size := stored.tell() - read if self.size else len(data))
                    read += size
            yield decoder.decode(b"", final=True)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise CommandError(f"{self.name} is cut off, damaged or not compressed with gzip: {error}") from None
        except UnicodeDecodeError as error:
            for signature, kind in _SIGNATURES.items():
                if head.startswith(signature):
                    raise CommandError(f"{self.name} is {kind}") from None
            if b"\0" in error.object:
                raise CommandError(f"{self.name} is a binary file, and not text in UTF-8") from None
            line += error.object.count(b"\n", 0, error.start)
            raise self.error(line, f"byte 0x{error.object[error.start]:02X} is not UTF-8; convert it first") from None

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Batches of lines without their ends, each with the number of its first."""
        number, held, held_size = 1, [""], 0
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for chunk in self.chunks("utf-8-sig"):
            *ended, rest = newlines.decode(chunk).split("\n")
            if held_size + len(ended[0] if ended else rest) > _MAX_LINE_CHARS:
                raise self.error(number, f"the line has over {_MAX_LINE_CHARS:,} characters; divide it")
            if ended:
                ended[0] = "".join([*held, ended[0]])
                held, held_size = [], 0
                yield number, ended
                number += len(ended)
            held.append(rest)
            held_size += len(rest)
        if newlines.decode("", final=True) or held_size:
            yield number, ["".join(held)]

    def records(self, field: str | None) -> Iterator[Sequence[str | ChatRecord]]:
        """Batches of documents: each line, or a field of each line of JSON that is not blank."""
        for first, lines in self.lines():
            if field is None:
                yield lines
            else:
                yield [self._field(line, number, field) for number, line in enumerate(lines, first) if line.strip()]

    def _field(self, line: str, number: int, field: str) -> str | ChatRecord:
        try:
            record = _parse_json(line)
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise self.error(number, f"not JSON ({problem}); {_advice(line)}") from None
        except RecursionError:
            raise self.error(number, "the record is nested too deeply") from None
        if not isinstance(record, dict):
            raise self.error(number, f"the line is {_kind(record)}; {_advice(line)}")
        if field not in record:
            raise self.error(number, f"the record has no field {field!r}, only {reprlib.repr(list(record))}")
        if isinstance(value := record[field], str):
            return value
        if not isinstance(value, list):
            raise self.error(number, f"the field {field!r} is {_kind(value)}, not a string or a list of messages")
        for index, message in enumerate(value):
            if not isinstance(message, dict) or not isinstance(message.get("role"), str):
                raise self.error(number, f'{field}[{index}] is not a message, such as {{"role": ..., "content": ...}}')
        return ChatRecord(value, record.get("tools") or None, number)


def sources(text: str | None, files: list[Path] | None) -> list[Input]:
    """The inputs of a command. A file that is missing is an error now, not after the others are done."""
    if text is None:
        return [_file(path) for path in files or [Path("-")]]
    if files:
        raise typer.BadParameter("give an argument or --file, not both")
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises for a long text)
        note("the argument is taken as it is; to read that file, use --file")
    return [Input("<argument>", lambda: io.BytesIO(os.fsencode(text)), 0)]


def _file(path: Path) -> Input:
    if str(path) == "-":
        return Input("<stdin>", lambda: open(0, "rb", closefd=False))
    size = path.stat().st_size
    return Input(str(path), lambda: path.open("rb"), size if path.is_file() else None)


def _kind(value: object) -> str:
    return _JSON_TYPES.get(type(value), "a number")


def _advice(line: str) -> str:
    hint = ", which `jq -c '.[]'` makes of an array" if line.lstrip().startswith("[") else ""
    return f"each line must be one object{hint}"
