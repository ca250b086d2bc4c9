"""Picks a tokenizer's files by their names, in the same way for a folder and for a repository on the hub."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from streamtok.errors import LoadError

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
_WITHOUT_VOCABULARY = re.compile(r"mmproj.*\.gguf$|-(?!00001)\d{5}-of-\d{5}\.gguf$")  # A vision part, or a later shard.


def names_in(folder: Path) -> list[str]:
    """The names in a folder, with those of its further chat templates."""
    paths = (path for pattern in ("*", "additional_chat_templates/*") for path in folder.glob(pattern))
    return [path.relative_to(folder).as_posix() for path in paths]


def best_vocabulary(names: Collection[str]) -> str:
    """The one file among these that is read for the vocabulary."""
    for pattern in VOCABULARIES:
        found = _matching(names, pattern)
        if len(found) > 1:
            how = "name one with gguf_file=" if pattern == "*.gguf" else "give the path of one"
            raise LoadError(f"has several vocabularies ({', '.join(found)}); {how}")
        if found:
            return found[0]
    raise LoadError(f"has no tokenizer; looked for {', '.join(VOCABULARIES)}")


def companion_patterns(vocabulary: str) -> tuple[str, ...]:
    """The names that are read with a vocabulary. A GGUF file, and one whose name is not a standard one, stand alone."""
    if vocabulary.endswith(".gguf") or not any(fnmatchcase(vocabulary, pattern) for pattern in VOCABULARIES):
        return ()
    return (*_COMPANIONS, "merges.txt") if vocabulary == "vocab.json" else _COMPANIONS


def companions_among(names: Collection[str], vocabulary: str) -> list[str]:
    """Those of the names that are read with a vocabulary."""
    return [name for pattern in companion_patterns(vocabulary) for name in _matching(names, pattern)]


def is_read_by_loaders(name: str) -> bool:
    """Whether a file of this name in a model's folder can be part of its tokenizer."""
    return any(fnmatchcase(name, pattern) for pattern in (*VOCABULARIES, *_COMPANIONS, "merges.txt"))


def is_setting(name: str) -> bool:
    """Whether a file of this name holds settings of the tokenizer, and not of the model."""
    return any(fnmatchcase(name, pattern) for pattern in SETTINGS)


def gguf_files(names: Collection[str]) -> list[str]:
    """The GGUF files that hold a vocabulary, at any depth."""
    return sorted(name for name in names if name.endswith(".gguf") and not _WITHOUT_VOCABULARY.search(name))


def _matching(names: Collection[str], pattern: str) -> list[str]:
    at_depth = {name for name in names if name.count("/") == pattern.count("/")}
    return sorted(name for name in at_depth if fnmatchcase(name, pattern) and not _WITHOUT_VOCABULARY.search(name))
