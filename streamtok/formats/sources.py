"""Finds a tokenizer's files, on disk or on the hub, and reads their bytes.

One file holds the vocabulary, and its companions beside it hold settings. A local path never touches the network.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from streamtok.errors import LoadError

MAX_FILE_BYTES = 256 << 20

# The first that a folder has is the one that is read.
VOCABULARIES = (
    "tokenizer.json",
    "tekken.json",
    "*.tiktoken",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "tiktoken.model",
    "tokenizer.model.v*",
    "vocab.json",
    "vocab.txt",
    "*.gguf",
)
SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
_COMPANIONS = (*SETTINGS, "config.json", "generation_config.json")
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", ".gguf")
_LATER_SHARD = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")
_PATTERN_FIELD = re.compile(rb'"pattern"\s*:\s*"(?:[^"\\]|\\.)*+"')
GGUF_MAGIC = b"GGUF"

StrPath = str | os.PathLike[str]


class File(NamedTuple):
    """What to call a file in messages, and its bytes. Of a GGUF file: the magic, then its metadata as JSON."""

    name: str
    data: bytes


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


def missing_extra(content: str, package: str) -> LoadError:
    """The error for a format whose library is not installed."""
    return LoadError(f'is {content}, which needs {package}: pip install "streamtok[formats]"')


def locate(source: StrPath, *, subfolder: str, gguf_file: str | None, hub: Mapping[str, Any]) -> Path:
    """The file that holds the vocabulary of a file, a folder or a hub id."""
    name = os.fspath(source)
    if not name:
        raise LoadError("the source is empty: give a hub id, a folder or a file")
    with blame(name):
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if path.is_dir():
            return path / subfolder / (gguf_file or _best_in(path / subfolder))
        if path.exists():
            return path
        if not isinstance(source, str) or not _HUB_ID.fullmatch(name) or name.endswith(_FILE_SUFFIXES):
            raise LoadError("there is no such file or folder")
        folder = _download(name, subfolder, gguf_file, hub)
        return folder / (gguf_file or _best_in(folder))


def gather(file: StrPath | IO[bytes], merges_file: StrPath | IO[bytes] | None = None) -> Source:
    """Read a vocabulary and, if it is a path with a standard name, the companions that lie beside it."""
    main, companions = read_file(file), {}
    if isinstance(file, str | os.PathLike) and not main.data.startswith(GGUF_MAGIC):
        path = Path(file)
        if any(map(path.match, VOCABULARIES)):
            found = (each for pattern in _companions_of(path.name) for each in sorted(path.parent.glob(pattern)))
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
        try:
            from streamtok.formats.gguf.metadata import read_metadata
        except ImportError as error:
            raise missing_extra("a GGUF file", "gguf") from error
        return GGUF_MAGIC + read_metadata(start, stream)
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


def _companions_of(name: str) -> tuple[str, ...]:
    return (*_COMPANIONS, "merges.txt") if name == "vocab.json" else _COMPANIONS


def _best_in(folder: Path) -> str:
    for pattern in VOCABULARIES:
        names = sorted(path.name for path in folder.glob(pattern) if not _LATER_SHARD.search(path.name))
        if len(names) > 1:
            raise LoadError(f"has several vocabularies ({', '.join(names)}); give the path of one")
        if names:
            return names[0]
    raise LoadError(f"has no tokenizer; looked for {', '.join(VOCABULARIES)}")


def _download(repo: str, subfolder: str, gguf_file: str | None, hub: Mapping[str, Any]) -> Path:
    """Fetch the best vocabulary with its companions, and never weights unless `gguf_file` names them."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        """A bar at each start of a server is noise, except for a download as long as that of weights."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | ({} if gguf_file else {"disable": True}))  # type: ignore[no-untyped-call]

    def fetch(*patterns: str) -> Path:
        allowed = [Path(subfolder, pattern).as_posix() for pattern in patterns]
        try:
            return Path(snapshot_download(repo, allow_patterns=allowed, tqdm_class=Progress, **hub), subfolder)
        except Exception as error:  # The client's errors share no base: they come from whichever HTTP library it uses.
            raise LoadError(
                "is not a local path, and could not be fetched from the hub; check the name, `revision` and `token`, "
                f"or, when offline, that it was downloaded before ({type(error).__name__}: {error})"
            ) from error

    if gguf_file:
        return fetch(gguf_file)
    best, *others, _weights = VOCABULARIES
    folder = fetch(best, *_COMPANIONS)
    return folder if (folder / best).exists() else fetch(*others, "merges.txt")
