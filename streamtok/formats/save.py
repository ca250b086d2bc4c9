"""Writes a tokenizer into a folder, or as the text of its `tokenizer.json`.

Every file is written in full under another name before any is renamed into place, so a failure loses nothing.
Files of an earlier tokenizer that a loader would take for part of this one are then removed. The model's own files,
such as `generation_config.json`, are never touched.
"""

import json
import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from streamtok.atomic import make_durable, replacing
from streamtok.formats.fields import EXTENSION
from streamtok.formats.file_names import SETTINGS
from streamtok.formats.settings.write import config_document
from streamtok.formats.tokenizer_json.caveats import caveats
from streamtok.formats.tokenizer_json.write import Json, tokenizer_document
from streamtok.spec import BPE, ByteLevel, Spec

_SUPERSEDED = (*SETTINGS, "vocab.json", "merges.txt")


def to_json(spec: Spec, reachable: Collection[str]) -> str:
    """The text of `tokenizer.json`. `reachable` has the added tokens that the model would give if it listed them."""
    return _json(tokenizer_document(spec, reachable))


def save(spec: Spec, reachable: Collection[str], folder: Path) -> tuple[str, ...]:
    """Write the files of a spec, and return their paths. Warn of what other libraries will read otherwise."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; save_pretrained takes a folder")
    for caveat in caveats(spec, reachable):
        warnings.warn(caveat, stacklevel=3)
    texts = _files(spec, folder, reachable)
    files = {folder / name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    _write_together(files)
    # The processor's template is read last, so it contradicts only a tokenizer that has none.
    kept = {*files, *([folder / "chat_template.json"] if spec.config.chat_templates else [])}
    for pattern in _SUPERSEDED:
        for path in set(folder.glob(pattern)) - kept:
            path.unlink(missing_ok=True)
    return tuple(map(str, files))


def _files(spec: Spec, folder: Path, reachable: Collection[str]) -> dict[str, str]:
    document = tokenizer_document(spec, reachable)
    config = config_document(spec, {path.stem for path in folder.glob("*.py")})
    model, files = document["model"], {}
    if _fits_merges_txt(spec):
        files["vocab.json"] = _json(model["vocab"])
        files["merges.txt"] = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in model["merges"])
        # These two files do not say how text is split; with this they load exactly even without `tokenizer.json`.
        pipeline: Json = document | {"model": model | {"vocab": {}, "merges": []}}
        config[EXTENSION] = config.get(EXTENSION, {}) | {"pipeline": pipeline, "merge_count": len(model["merges"])}

    templates = spec.config.chat_templates
    if set(templates) == {"default"}:
        config["chat_template"] = templates["default"]
    elif templates:
        config["chat_template"] = [{"name": name, "template": text} for name, text in templates.items()]
    if (folder / "chat_template.jinja").exists():  # A model's processor looks for its template there alone.
        files |= _template_files(templates)
    return files | {"tokenizer_config.json": _json(config, indent=2), "tokenizer.json": _json(document)}


def _template_files(templates: Mapping[str, str]) -> dict[str, str]:
    """None at all if one has a name that is not fit for a file, since any such file replaces the config's templates."""
    if not all(re.fullmatch(r"[\w-]{1,100}", name) for name in templates):
        return {}
    return {
        "chat_template.jinja" if name == "default" else f"additional_chat_templates/{name}.jinja": text
        for name, text in templates.items()
    }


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
