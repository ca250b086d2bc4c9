"""Finds a tokenizer's files, on disk or on the hub, and reads their bytes.

One file holds the vocabulary, and its companions beside it hold settings. A local path never touches the network.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from streamtok.errors import LoadError
from streamtok.formats.file_names import best_vocabulary, companion_patterns, names_in

MAX_FILE_BYTES = 256 << 20

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", ".gguf")
_PATTERN_FIELD = re.compile(rb'"pattern"\s*:\s*"(?:[^"\\]|\\.)*+"')
GGUF_MAGIC = b"GGUF"

StrPath = str | os.PathLike[str]


class File(NamedTuple):
    """What to call a file in messages, and its bytes. Of a GGUF file, only those up to the end of its metadata."""

    name: str
    data: bytes

    def digest(self) -> str:
        """A short name for the content."""
        return hashlib.sha256(self.data).hexdigest()[:12]


class Source(NamedTuple):
    """The file with the vocabulary, and its companions by their standard names."""

    main: File
    companions: Mapping[str, File]


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Put a file's name before the message of any `LoadError`."""
    try:
        yield
    except LoadError as error:
        raise LoadError(f"{name}: {error}") from error.__cause__
    except OSError as error:
        raise LoadError(f"{name}: cannot be read: {error.strerror or error}") from error


def locate(source: StrPath, *, subfolder: str, gguf_file: str | None, hub: Mapping[str, Any]) -> Path:
    """The file that holds the vocabulary of a file, a folder or a hub id."""
    name = os.fspath(source)
    if not name:
        raise LoadError("the source is empty: give a hub id, a folder or a file")
    with blame(name):
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if path.is_dir():
            return path / subfolder / (gguf_file or best_vocabulary(names_in(path / subfolder)))
        if path.exists():
            return path
        if not isinstance(source, str) or not _HUB_ID.fullmatch(name) or name.endswith(_FILE_SUFFIXES):
            raise LoadError("there is no such file or folder")
        from streamtok.formats.hub import Repository

        return Repository(name, subfolder, gguf_file, **hub).fetch()


def gather(file: StrPath | IO[bytes], merges_file: StrPath | IO[bytes] | None = None) -> Source:
    """Read a vocabulary and, if it is a path with a standard name, the companions that lie beside it."""
    main, companions = read_file(file), {}
    if isinstance(file, str | os.PathLike) and not main.data.startswith(GGUF_MAGIC):
        path = Path(file)
        found = (each for pattern in companion_patterns(path.name) for each in sorted(path.parent.glob(pattern)))
        companions = {each.relative_to(path.parent).as_posix(): read_file(each) for each in found}
        if path.name == "tokenizer.json":
            companions |= _tekken_pattern(path.with_name("tekken.json"))
    if merges_file is not None:
        companions["merges.txt"] = read_file(merges_file)
    return Source(main, companions)


def read_file(file: StrPath | IO[bytes]) -> File:
    """The bytes of a path, or of an open file from where it stands."""
    if isinstance(file, str | os.PathLike):
        with blame(os.fspath(file)), Path(file).open("rb") as stream:
            return File(os.fspath(file), _read(stream))
    if not hasattr(file, "read"):
        raise TypeError(f"expected a path or a file opened in binary mode, not {type(file).__name__}")
    name = str(getattr(file, "name", "the open file"))
    with blame(name):
        return File(name, _read(file))


def _read(stream: IO[bytes]) -> bytes:
    start = stream.read(len(GGUF_MAGIC))
    if not isinstance(start, bytes):
        raise TypeError('open the file in binary mode, with "rb"')
    if start == GGUF_MAGIC:
        from streamtok.formats.gguf.metadata import metadata_bytes

        return metadata_bytes(start, stream)
    parts, size = [start], len(start)
    while part := stream.read(16 << 20):
        parts.append(part)
        size += len(part)
        if size > MAX_FILE_BYTES:
            raise LoadError(f"is larger than {MAX_FILE_BYTES >> 20} MB, which no tokenizer is; are these weights?")
    data = b"".join(parts)
    if data.startswith(b"version https://git-lfs"):
        raise LoadError("is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return data


def _tekken_pattern(path: Path) -> dict[str, File]:
    """Of a `tekken.json` beside a `tokenizer.json` only the split pattern counts, so it is cut down to that."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(1 << 16)
        if found := _PATTERN_FIELD.search(head) or _PATTERN_FIELD.search(head + file.read(MAX_FILE_BYTES)):
            return {path.name: File(str(path), b"{%s}" % found[0])}
    return {}
