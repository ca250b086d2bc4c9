"""Commands read an argument, files or standard input here, in bounded memory and as soon as the text arrives.

All input is UTF-8, and a file whose name ends in `.gz` is decompressed first. A whole text is taken byte for byte.
Where lines are records, a byte order mark and line ends are not part of them. An error names the file and the line.
"""

import codecs
import gzip
import io
import json
import os
import re
import reprlib
import zlib
from collections.abc import Callable, Iterable, Iterator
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
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_parse_json = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < _MAX_DIGITS else float(text)).decode


class ChatRecord(NamedTuple):
    """A record whose field holds a conversation, with that field named `messages`, as in a request."""

    body: dict[str, Any]
    line: int


@dataclass
class Input:
    """One input. `on_read` is told the size of each part that is read.

    `skipped` has the numbers of the bad lines so far, or is None if a bad line ends the command.
    """

    name: str
    open: Callable[[], io.BufferedIOBase]
    size: int | None = None
    on_read: Callable[[int], object] = lambda size: None
    skipped: list[int] | None = None

    def error(self, line: int, problem: str) -> CommandError:
        """The error for a problem on a line."""
        return CommandError(f"{self.name}:{line}: {problem}")

    def reject(self, line: int, problem: str) -> None:
        """Skip a bad line and say so, or else raise its error."""
        if self.skipped is None:
            raise self.error(line, problem) from None
        self.skipped.append(line)
        note(f"skipped {self.error(line, problem)}")

    def chunks(self, encoding: str = "utf-8", errors: str = "strict") -> Iterator[str]:
        """The text in parts of any size."""
        decoder, line, head, read = codecs.getincrementaldecoder(encoding)(errors), 1, b"", 0
        try:
            with self.open() as stored:
                file = gzip.GzipFile(fileobj=stored) if self.name.lower().endswith(".gz") else stored
                while data := file.read1(_CHUNK_BYTES):
                    head = head or data[:8]
                    text = decoder.decode(data)
                    if errors != "strict" and _BAD_BYTE.search(text):
                        self._refuse_other_formats(head, data if line == 1 else b"")
                    yield text
                    line += data.count(b"\n")
                    self.on_read(size := stored.tell() - read if self.size else len(data))
                    read += size
            yield decoder.decode(b"", final=True)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise CommandError(f"{self.name} is cut off, damaged or not compressed with gzip: {error}") from None
        except UnicodeDecodeError as error:
            self._refuse_other_formats(head, error.object)
            line += error.object.count(b"\n", 0, error.start)
            raise self.error(line, _not_utf8(error.object[error.start])) from None

    def _refuse_other_formats(self, head: bytes, data: bytes) -> None:
        """Some bytes are not UTF-8, which may mean that the file is not text at all."""
        for signature, kind in _SIGNATURES.items():
            if head.startswith(signature):
                raise CommandError(f"{self.name} is {kind}") from None
        if b"\0" in data:
            raise CommandError(f"{self.name} is a binary file, and not text in UTF-8") from None

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Batches of lines without their ends, each with the number of its first."""
        number, held, held_size, is_overlong = 1, [""], 0, False
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for chunk in self.chunks("utf-8-sig", "strict" if self.skipped is None else "surrogateescape"):
            *ended, rest = newlines.decode(chunk).split("\n")
            if not is_overlong and held_size + len(ended[0] if ended else rest) > _MAX_LINE_CHARS:
                self.reject(number, f"the line has over {_MAX_LINE_CHARS:,} characters; divide it")
                is_overlong = True
            if ended:
                ended[0] = "".join([*held, ended[0]])
                yield (number + 1, ended[1:]) if is_overlong else (number, ended)
                number, held, held_size, is_overlong = number + len(ended), [], 0, False
            if not is_overlong:
                held.append(rest)
                held_size += len(rest)
        if not is_overlong and (newlines.decode("", final=True) or held_size):
            yield number, ["".join(held)]

    def records(self, field: str | None, *, only_chats: bool) -> Iterator[Iterable[str | ChatRecord]]:
        """Batches of documents: each line, or a field of each line of JSON that is not blank."""
        for first, lines in self.lines():
            is_plain = field is None and self.skipped is None
            yield lines if is_plain else self._good_records(first, lines, field, only_chats)

    def _good_records(
        self, first: int, lines: list[str], field: str | None, only_chats: bool
    ) -> Iterator[str | ChatRecord]:
        for number, line in enumerate(lines, first):
            try:
                if self.skipped is not None and (escaped := _BAD_BYTE.search(line)):
                    raise ValueError(_not_utf8(ord(escaped[0]) & 0xFF))
                if field is None:
                    yield line
                elif line.strip():
                    yield _document(line, number, field, only_chats)
            except ValueError as error:
                self.reject(number, str(error))


def _document(line: str, number: int, field: str, only_chats: bool) -> str | ChatRecord:
    """What a field of a line of JSON holds; a `ValueError` if that is no document."""
    try:
        record = _parse_json(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise ValueError(f"not JSON ({problem}); {_advice(line)}") from None
    except RecursionError:
        raise ValueError("the record is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError(f"the line is {_kind(record)}; {_advice(line)}")
    if field not in record:
        raise ValueError(f"the record has no field {field!r}, only {reprlib.repr(list(record))}")
    if isinstance(value := record.pop(field), str) and not only_chats:
        return value
    if not isinstance(value, list):
        wanted = "a list of messages, which a mask needs" if only_chats else "a string or a list of messages"
        raise ValueError(f"the field {field!r} is {_kind(value)}, not {wanted}")
    return ChatRecord(record | {"messages": value}, number)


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


def _not_utf8(byte: int) -> str:
    return f"byte 0x{byte:02X} is not UTF-8; convert it first"


def _kind(value: object) -> str:
    return _JSON_TYPES.get(type(value), "a number")


def _advice(line: str) -> str:
    hint = ", which `jq -c '.[]'` makes of an array" if line.lstrip().startswith("[") else ""
    return f"each line must be one object{hint}"
