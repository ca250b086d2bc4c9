"""Writes a tokenizer into a folder.

Every file is written in full under another name before any is renamed into place, so a failure loses nothing.
Files of an earlier tokenizer that a loader would take for part of this one are then removed.
"""

import json
from contextlib import ExitStack
from pathlib import Path

from streamtok.atomic import make_durable, replacing
from streamtok.formats.settings.read import EXTENSION
from streamtok.formats.settings.write import config_document
from streamtok.formats.sources import SETTINGS
from streamtok.formats.tokenizer_json.write import Json, tokenizer_document
from streamtok.spec import BPE, ByteLevel, Spec

_SUPERSEDED = (*SETTINGS, "vocab.json", "merges.txt")


def save(spec: Spec, folder: Path) -> tuple[str, ...]:
    """Write the files of a spec, and return their paths."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; save_pretrained takes a folder")
    files = {folder / name: text.encode(errors="backslashreplace") for name, text in _files(spec).items()}
    _write_together(files)
    for pattern in _SUPERSEDED:
        for path in set(folder.glob(pattern)) - files.keys():
            path.unlink(missing_ok=True)
    return tuple(map(str, files))


def _files(spec: Spec) -> dict[str, str]:
    document, config, files = tokenizer_document(spec), config_document(spec), {}
    model = document["model"]
    if _fits_merges_txt(spec):
        files["vocab.json"] = _json(model["vocab"])
        files["merges.txt"] = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in model["merges"])
        # These two files do not say how text is split; with this they load exactly even without `tokenizer.json`.
        pipeline: Json = document | {"added_tokens": [], "model": model | {"vocab": {}, "merges": []}}
        config[EXTENSION] = config.get(EXTENSION, {}) | {"pipeline": pipeline, "merge_count": len(model["merges"])}

    templates = spec.config.chat_templates
    if set(templates) == {"default"}:
        config["chat_template"] = templates["default"]
    elif templates:
        config["chat_template"] = [{"name": name, "template": text} for name, text in templates.items()]
    return files | {"tokenizer_config.json": _json(config, indent=2), "tokenizer.json": _json(document)}


def _fits_merges_txt(spec: Spec) -> bool:
    """Byte-level tokens hold no white space, which is what parts the merges in that file."""
    return isinstance(spec.model, BPE) and any(isinstance(part, ByteLevel) for part in spec.splitters)


def _json(document: Json, indent: int | None = None) -> str:
    return json.dumps(document, ensure_ascii=False, indent=indent) + "\n"


def _write_together(files: dict[Path, bytes]) -> None:
    with ExitStack() as drafts:
        for path, content in reversed(files.items()):  # The stack renames the last draft first.
            path.parent.mkdir(parents=True, exist_ok=True)
            file = drafts.enter_context(replacing(path))
            file.write(content)
            make_durable(file)
