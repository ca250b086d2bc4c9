"""From files to tables, by way of a cache on disk.

An entry's name is a hash of all that its tables depend on, and its content is those tables and then that name.
Entries appear by rename, so processes need no lock. One that is damaged or misnamed is rebuilt, and a cache that
cannot be written is no error.
"""

import gc
import hashlib
import mmap
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from streamtok.errors import LoadError
from streamtok.formats.files import Source, blame
from streamtok.formats.options import Options
from streamtok.packing import unpack
from streamtok.spec import Spec
from streamtok.tables import LAYOUT_VERSION, Tables
from streamtok.version import VERSION

MAX_CACHE_BYTES = 1 << 30

_OUR_FILE = re.compile(r"[0-9a-f]{64}\.tables(\.\w+\.tmp)?")


def load_source(source: Source, options: Options) -> Tables:
    """The tables of a tokenizer's files."""

    def build() -> Tables:
        from streamtok.formats.reading import read_spec

        spec = read_spec(source, options)
        with blame(source.main.name):
            return _compiled(spec)

    names = [Path(source.main.name).suffix, *source.companions]
    files = [source.main, *source.companions.values()]
    return _cached([ascii((names, options)).encode(), *(file.data for file in files)], build)


def load_packed(outline: bytes, model: bytes) -> Tables:
    """The tables of a spec that was packed in two parts."""
    return _cached([outline, model], lambda: _compiled(replace(unpack(outline), model=unpack(model))))


def _compiled(spec: Spec) -> Tables:
    from streamtok.compiling import compile_spec

    try:
        return compile_spec(spec)
    except UnicodeEncodeError as error:
        around = error.object[max(error.start - 20, 0) : error.end + 20]
        raise LoadError(f"has half of a surrogate pair, which is not text, in {around!r}") from None


def _cached(inputs: Iterable[bytes], build: Callable[[], Tables]) -> Tables:
    folder = _cache_folder()
    entry = folder and folder / f"{_key(inputs)}.tables"
    if entry and (tables := _mapped(entry)):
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


def _mapped(entry: Path) -> Tables | None:
    name = entry.name.encode()
    try:
        with entry.open("rb") as file:
            size = file.seek(-len(name), os.SEEK_END)
            if file.read() != name:
                return None
            tables = Tables(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        os.utime(entry)
    return tables


def _store(entry: Path, tables: Tables) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = entry.with_name(f"{entry.name}.{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines([tables.image, entry.name.encode()])
        draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    """Keep the entries that were used last. Processes that have mapped another go on using it."""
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
