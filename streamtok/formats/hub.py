"""Fetches a tokenizer's files from the Hugging Face hub into the hub's own cache, and never weights unless asked.

The hub is asked which commit is current, and only files that the cache lacks are downloaded. If the hub is away, slow
or switched off, the cache is used. If it is known to lack a file that would be read, an error names that file.
"""

import glob
import re
import threading
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import CachedRepoTreeNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from streamtok.atomic import replacing
from streamtok.errors import LoadError
from streamtok.formats.file_names import best_vocabulary, companions_among, gguf_files, names_in

PATIENCE_WITH_CACHE = 3.0
PATIENCE_WITHOUT_CACHE = 60.0
RETRIES_WITHOUT_CACHE = 3

_ANSWER_SECONDS = 15.0
_COMMIT = re.compile(r"[0-9a-f]{40}")
_CONFIG = "tokenizer_config.json"
_TEKKEN = "tekken.json"
_REPLACED_BY_KEY = {
    "special_tokens_map.json": b'"added_tokens_decoder"',
    "added_tokens.json": b'"added_tokens_decoder"',
    "config.json": b'"tokenizer_class"',
    "chat_template.json": b'"chat_template"',
}
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Repository:
    """A place on the hub, with the options of `huggingface_hub` for reaching it."""

    name: str
    subfolder: str = ""
    gguf_file: str | None = None
    revision: str | None = None
    token: str | bool | None = None
    cache_dir: str | Path | None = None
    force_download: bool = False
    local_files_only: bool = False

    def fetch(self) -> Path:
        """The file with the vocabulary, in the cache, with its companions beside it."""
        cached = self._cached_commit()
        vocabulary, missing = self._inspect(cached) if cached else (None, [])
        is_complete = vocabulary is not None and not missing and not self.force_download
        is_pinned = is_complete and cached == self.revision and self._cached_listing(cached) is not None
        current, reason = cached, "the hub is switched off"
        if not (self.local_files_only or constants.HF_HUB_OFFLINE or is_pinned):
            try:
                patience = PATIENCE_WITH_CACHE if is_complete else PATIENCE_WITHOUT_CACHE
                current, names = _within(patience, lambda: self._ask(0 if is_complete else RETRIES_WITHOUT_CACHE))
                return self._download(current, names)
            except LoadError:
                raise
            except Exception as error:  # The client's errors share no base: they come from its HTTP library.
                reason = f"{type(error).__name__}: {error}"
                if isinstance(error, RevisionNotFoundError):
                    vocabulary = None
        if vocabulary is None or self.force_download:
            raise LoadError(
                "is not a local path, and could not be fetched from the hub; check the name, `revision` and `token`, "
                f"or, when offline, that it was downloaded before ({reason})"
            )
        if missing:
            raise LoadError(
                f"the cache lacks {_listed(missing)}, so special tokens, stop tokens or the chat template could be "
                f"wrong; load it once while the hub can be reached, or give the path {vocabulary} to load only what "
                f"is there ({reason})"
            )
        if current != cached:
            problem = f"its commit {current} could not be fetched, so the cached {cached} is used ({reason})"
            warnings.warn(f"{self.name}: {problem}", stacklevel=2)
        return vocabulary

    def _ask(self, retries: int) -> tuple[str, list[str]]:
        """The commit that the revision stands for now, and its files. `HfApi.model_info` would not try again."""
        revision = f"/revision/{quote(self.revision, safe='')}" if self.revision else ""
        answer = http_backoff(
            "GET",
            f"{constants.ENDPOINT}/api/models/{self.name}{revision}",
            headers=build_hf_headers(token=self.token),
            timeout=_ANSWER_SECONDS,
            max_retries=retries,
            retry_on_exceptions=(),
        )
        hf_raise_for_status(answer)
        info = answer.json()
        if not _COMMIT.fullmatch(commit := info.get("sha") or ""):
            raise ValueError("the hub's answer names no commit")
        paths = [file["rfilename"] for file in info.get("siblings") or ()]
        paths = paths or huggingface_hub.list_repo_files(self.name, revision=commit, token=self.token)
        return commit, self._in_subfolder(paths)

    def _download(self, commit: str, names: list[str]) -> Path:
        folder = self._folder(commit)
        if self.gguf_file and self.gguf_file not in names:
            raise LoadError(f"has no file {self.gguf_file}; its GGUF files are {_listed(gguf_files(names)) or 'none'}")
        vocabulary = self._vocabulary_among({*_present(folder), *(n for n in names if not n.endswith(".gguf"))}, names)
        wanted = [vocabulary, *companions_among(names, vocabulary)]
        if vocabulary == "tokenizer.json" and _TEKKEN in names:  # It has the pattern that the model was trained with.
            wanted.append(_TEKKEN)
        if self.force_download or not all((folder / name).exists() for name in wanted):
            huggingface_hub.snapshot_download(
                self.name,
                revision=commit,
                allow_patterns=[glob.escape(PurePosixPath(self.subfolder, name).as_posix()) for name in wanted],
                token=self.token,
                cache_dir=self.cache_dir,
                force_download=self.force_download,
                tqdm_class=tqdm if self.gguf_file else _NoProgress,
            )
        if absent := [name for name in wanted if not (folder / name).exists()]:
            raise FileNotFoundError(f"the hub did not send {_listed(absent)}")
        # The revision moves only now, so that a download that breaks off leaves the earlier commit in use.
        if commit not in (self.revision, self._cached_commit()):
            with suppress(OSError):
                self._ref.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._ref) as file:
                    file.write(commit.encode())
        return folder / vocabulary

    def _vocabulary_among(self, usable: Collection[str], names: Collection[str]) -> str:
        """GGUF files are mostly weights, so one is `usable` only if it is in the cache already."""
        if self.gguf_file:
            return self.gguf_file
        if len(ggufs := gguf_files(usable)) != 1 and (offered := gguf_files(names)):
            with suppress(LoadError):
                return best_vocabulary(set(usable) - set(ggufs))
            raise LoadError(f"has only GGUF files; name one with gguf_file=: {_listed(offered)}")
        return best_vocabulary(usable)

    def _inspect(self, commit: str) -> tuple[Path | None, list[str]]:
        """The best vocabulary that is cached, and the files that bear on it but are not."""
        folder = self._folder(commit)
        present = _present(folder)
        try:
            vocabulary = self.gguf_file or best_vocabulary(present)
        except LoadError:
            return None, []
        if not (folder / vocabulary).exists():
            return None, []
        listing = self._cached_listing(commit)
        if listing is None:  # Nearly every tokenizer has a config, and `transformers` leaves a mark where one has none.
            has_none = Path(self._home, ".no_exist", commit, self.subfolder, _CONFIG).exists()
            listing = [] if has_none else [_CONFIG]
        wanted = companions_among(listing, vocabulary)
        if not vocabulary.endswith(".gguf"):
            with suppress(LoadError):
                wanted.append(best_vocabulary([*listing, vocabulary]))
        return folder / vocabulary, [name for name in wanted if name not in present and _matters(name, folder)]

    def _cached_commit(self) -> str | None:
        with suppress(OSError, ValueError):
            commit = self.revision if _COMMIT.fullmatch(self.revision or "") else self._ref.read_text().strip()
            if commit and _COMMIT.fullmatch(commit):
                return commit
        return None

    def _cached_listing(self, commit: str | None) -> list[str] | None:
        """The files of a commit, which the client notes when it downloads a snapshot, but not a single file."""
        try:
            files = huggingface_hub.get_cached_repo_tree(self.name, revision=commit, cache_dir=self.cache_dir)
        except CachedRepoTreeNotFoundError:
            return None
        return self._in_subfolder([file.path for file in files])

    def _in_subfolder(self, paths: list[str]) -> list[str]:
        inside = (path for path in map(PurePosixPath, paths) if path.is_relative_to(self.subfolder))
        return [path.relative_to(self.subfolder).as_posix() for path in inside]

    def _folder(self, commit: str) -> Path:
        return Path(self._home, "snapshots", commit, self.subfolder)

    @property
    def _ref(self) -> Path:
        return Path(self._home, "refs", self.revision or "main")

    @property
    def _home(self) -> Path:
        return Path(self.cache_dir or constants.HF_HUB_CACHE, f"models--{self.name.replace('/', '--')}").expanduser()


class _NoProgress(tqdm):
    """A bar at each start of a server is noise."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]


def _present(folder: Path) -> list[str]:
    """A snapshot holds links, and a link whose file has been removed does not count."""
    return [name for name in names_in(folder) if (folder / name).exists()]


def _matters(name: str, folder: Path) -> bool:
    """Some files are read only if no other holds the same facts."""
    if name == "chat_template.json" and (folder / "chat_template.jinja").exists():
        return False
    if name == "config.json" and not (folder / "generation_config.json").exists():
        return True  # It says where generation ends.
    config = folder / _CONFIG
    return not (name in _REPLACED_BY_KEY and config.exists() and _REPLACED_BY_KEY[name] in config.read_bytes())


def _within(seconds: float, call: Callable[[], _Result]) -> _Result:
    """The client's own time-out covers neither the look-up of the host nor an answer that trickles."""
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="streamtok-hub", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"the hub did not answer within {seconds:g} seconds")
    return outcome.result()


def _listed(names: list[str]) -> str:
    return ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
