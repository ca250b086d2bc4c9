"""The rule for a host's version: one that we have not tested either works, or fails with a message that names ours.

An integration leans on parts of its host that may change in any release. So it imports and hooks into the host within
`Host.adapting`, and under an untested version it also tries itself out there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import NamedTuple


class Host(NamedTuple):
    """A library that we run inside: the name of its distribution, and the releases that we test, such as `"5.27"`."""

    name: str
    tested: tuple[str, ...]

    @property
    def version(self) -> str | None:
        """The installed version; `None` if there is none."""
        try:
            return metadata.version(self.name)
        except metadata.PackageNotFoundError:
            return None

    @property
    def is_tested(self) -> bool:
        """Whether the installed version is a tested release, or a patch or a local build of one."""
        version = f"{self.version}.".replace("+", ".")
        return any(version.startswith(f"{release}.") for release in self.tested)

    @contextmanager
    def adapting(self) -> Iterator[None]:
        """Turn a failure under a missing or untested host into an `ImportError` that names the tested releases."""
        try:
            yield
        except Exception as error:
            if self.is_tested:
                raise
            found = f"does not work with {self.name} {self.version} ({error})" if self.version else f"needs {self.name}"
            raise ImportError(
                f"this part of streamtok {found}; install one of the tested releases: {', '.join(self.tested)}",
                name=self.name,
            ) from error
