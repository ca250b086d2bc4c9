"""Real text of four kinds, with no paragraph twice: Python's standard library, and documentation from Debian 12."""

import gzip
import html
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path

Unpack = Callable[[str], Path]
"""Gives the /usr/share of a Debian package."""

_KERNEL = "doc/linux-doc-6.1/html/_sources"
_HANDBOOK = "doc/debian-handbook/html"


def write(kind: str, unpack: Unpack, target: Path) -> None:
    files = sorted(_SOURCES[kind](unpack), key=lambda file: file.as_posix().rpartition("/usr/share/")[2].split("/"))
    paragraphs = dict.fromkeys(part for file in files for part in _read(file).split("\n\n") if part.strip())
    target.write_bytes("\n\n".join(paragraphs).encode())


def _english(unpack: Unpack) -> list[Path]:
    return [
        *(file for file in (unpack("linux-doc-6.1") / _KERNEL).rglob("*.txt") if "translations" not in file.parts),
        *(unpack("python3.11-doc") / "doc/python3.11/html/_sources").rglob("*.txt"),
        *(unpack("debian-handbook") / _HANDBOOK).glob("en-US/*.html"),
        *_quotes(unpack("fortunes")),
    ]


def _code(unpack: Unpack) -> list[Path]:
    return [file for file in Path(sysconfig.get_path("stdlib")).rglob("*.py") if "site-packages" not in file.parts]


def _cjk(unpack: Unpack) -> list[Path]:
    return [
        *_quotes(unpack("fortunes-zh")),
        *(unpack("linux-doc-6.1") / _KERNEL / "translations").glob("[zjk]*/**/*.txt"),
        *unpack("debian-reference-ja").glob("debian-reference/*.txt.gz"),
        *unpack("debian-reference-zh-cn").glob("debian-reference/*.txt.gz"),
    ]


def _multilingual(unpack: Unpack) -> list[Path]:
    return [*(unpack("debian-handbook") / _HANDBOOK).glob("*/*.html"), *_quotes(unpack("fortunes-ru"))]


_SOURCES = {"english": _english, "code": _code, "cjk": _cjk, "multilingual": _multilingual}


def _quotes(share: Path) -> list[Path]:
    files = (share / "games/fortunes").rglob("*")
    return [file for file in files if file.is_file() and file.suffix not in (".dat", ".u8")]


def _read(file: Path) -> str:
    raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    text = raw.decode(errors="ignore")
    if file.suffix == ".html":
        text = html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"</(div|p|pre)>", "\n\n", text)))
        text = re.sub(r"[ \t]+", " ", text)
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\n%\n", "\n\n")
