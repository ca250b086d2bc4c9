"""Writes a file so that it appears whole or not at all.

The content goes into a draft in the same folder, which is renamed over the file only when all of it is written.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a draft that takes the place and the permissions of `path` if the block ends without an error."""
    draft = path.with_name(f".streamtok-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def make_durable(file: BinaryIO) -> None:
    """Wait until a draft is on the disk, so that a power cut after the rename cannot leave an empty file."""
    file.flush()
    os.fsync(file.fileno())
