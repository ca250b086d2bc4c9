"""Keeps compiled tables on disk, so that a tokenizer's files are parsed only once.

An entry's name is a hash of all that its tables depend on. Its content is those tables and then a seal, which ties
their checksum to that name. An entry is copied into the process's own memory and checked there, so nothing that happens
to the file afterwards can reach a running tokenizer. Entries appear by rename, so processes need no lock. One that is
damaged or misnamed is rebuilt, and a cache that cannot be written is no error.
"""

import gc
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamtok.atomic import replacing
from streamtok.tables.image import HEADER_BYTES, LAYOUT_VERSION, Tables, new_image
from streamtok.version import VERSION

MAX_CACHE_BYTES = 1 << 30

_SEAL_BYTES = 32
_OUR_FILE = re.compile(r"[0-9a-f]{64}\.tables(\.\w+\.tmp)?|\.streamtok-\w+\.tmp")


def cached(inputs: Iterable[bytes], build: Callable[[], Tables]) -> Tables:
    """Return the tables that were stored for these inputs, or else build and store them."""
    folder = _cache_folder()
    entry = folder and folder / f"{_key(inputs)}.tables"
    if entry and (tables := _read(entry)):
        return tables
    with _collector_paused():
        tables = build()
    if entry:
        with suppress(OSError):
            _store(entry, tables)
            _evict(entry.parent)
    return tables


def _cache_folder() -> Path | None:
    chosen = os.environ.get("STREAMTOK_CACHE", "")
    if chosen.lower() == "off":
        return None
    try:
        return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "streamtok")).expanduser()
    except RuntimeError:  # The user has no home folder.
        return None


def _key(inputs: Iterable[bytes]) -> str:
    digest = hashlib.sha256(f"{VERSION} {LAYOUT_VERSION}".encode())
    for part in inputs:
        digest.update(b" %d " % len(part))
        digest.update(part)
    return digest.hexdigest()


def _read(entry: Path) -> Tables | None:
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        with open(entry, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            size = os.fstat(file.fileno()).st_size - _SEAL_BYTES
            if not 0 < size <= MAX_CACHE_BYTES:
                return None
            image = new_image(size)
            if file.readinto(image) != size or file.read(_SEAL_BYTES) != _seal(entry, image):
                return None
        tables = Tables(image)
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        os.utime(entry)
    return tables


def _seal(entry: Path, image: memoryview) -> bytes:
    return hashlib.sha256(entry.name.encode() + image[:HEADER_BYTES]).digest()


def _store(entry: Path, tables: Tables) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(entry) as file:
        file.writelines([tables.image, _seal(entry, tables.image)])


def _evict(folder: Path) -> None:
    """Keep the entries that were used last."""
    entries = [(path.stat(), path) for path in folder.iterdir() if _OUR_FILE.fullmatch(path.name)]
    size = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        size += status.st_size
        if size > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes a list for every merge and no cycles, so collections would only double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
