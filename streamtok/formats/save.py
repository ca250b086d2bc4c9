"""Writes a tokenizer into a folder, or as the text of its `tokenizer.json`.

Every file is written in full under another name before any is renamed into place, so a failure loses nothing.
A file of settings that the tokenizer did not load is never lost: if it has to make way, a copy stays beside it. The
model's own files, such as `generation_config.json`, are never touched.
"""

import json
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from streamtok.atomic import make_durable, replacing
from streamtok.formats.fields import EXTENSION
from streamtok.formats.file_names import SETTINGS
from streamtok.formats.occupant import Occupant, meet_occupant
from streamtok.formats.settings.options import ROLES
from streamtok.formats.settings.write import config_document
from streamtok.formats.sources import File
from streamtok.formats.tokenizer_json.caveats import caveats
from streamtok.formats.tokenizer_json.write import Json, tokenizer_document
from streamtok.spec import BPE, ByteLevel, Spec

_CONFIG = "tokenizer_config.json"
_TOKEN_LISTS = ("special_tokens_map.json", "added_tokens.json")


def to_json(spec: Spec, reachable: Collection[str]) -> str:
    """The text of `tokenizer.json`. `reachable` has the added tokens that the model would give if it listed them."""
    return _json(tokenizer_document(spec, reachable))


def save(spec: Spec, reachable: Collection[str], folder: Path, list_merges: Callable[[Spec], Spec]) -> tuple[str, ...]:
    """Write the files of a spec, and return their paths. Warn of what other libraries will read otherwise.

    `list_merges` has made the spec, and makes the folder's own tokenizer comparable with it.
    """
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; save_pretrained takes a folder")
    spec, occupant = meet_occupant(spec, folder, list_merges)
    document = tokenizer_document(spec, reachable)
    texts = _vocabulary_files(spec, document)
    unchanged = set()
    if occupant and occupant.has_vocabulary_of(spec):  # Other libraries may read more in these files than we do.
        unchanged = {name for name in texts if (folder / name).exists()}
        # Other libraries would prefer a new `tokenizer.json` to the SentencePiece model that they read now.
        if "tokenizer.json" not in unchanged:
            texts = {}
    else:
        for caveat in caveats(spec, reachable):
            warnings.warn(caveat, stacklevel=3)
    if (folder / "chat_template.jinja").exists():  # A model's processor looks for its template there alone.
        texts = _template_files(spec.config.chat_templates) | texts
    texts = {_CONFIG: _json(_config(spec, document, folder, occupant), indent=2)} | texts
    files = {folder / name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    written = {path: content for path, content in files.items() if path.name not in unchanged}

    settings = {path for pattern in SETTINGS for path in folder.glob(pattern) if path.is_file()}
    outdated = settings - files.keys() - {folder / name for name in _still_true(spec, occupant)}
    displaced = {path: written.get(path) for path in outdated | (settings & written.keys())}
    _write_together(_copies(displaced, spec.config.file_digests) | written)
    for path in outdated:
        path.unlink(missing_ok=True)
    return tuple(map(str, files))


def _vocabulary_files(spec: Spec, document: Json) -> dict[str, str]:
    model, files = document["model"], {}
    if _fits_merges_txt(spec):
        files["vocab.json"] = _json(model["vocab"])
        files["merges.txt"] = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in model["merges"])
    return files | {"tokenizer.json": _json(document)}


def _config(spec: Spec, document: Json, folder: Path, occupant: Occupant | None) -> Json:
    config = config_document(spec, {path.stem for path in folder.glob("*.py")})
    extension = config.setdefault(EXTENSION, {})
    if _fits_merges_txt(spec):
        # Those two files do not say how text is split; with this they load exactly even without `tokenizer.json`.
        model = document["model"]
        extension["pipeline"] = document | {"model": model | {"vocab": {}, "merges": []}}
        extension["merge_count"] = len(model["merges"])

    templates = spec.config.chat_templates
    if set(templates) == {"default"}:
        config["chat_template"] = templates["default"]
    elif templates:
        config["chat_template"] = [{"name": name, "template": text} for name, text in templates.items()]

    if occupant is None:
        if (folder / "tekken.json").exists():  # It belongs to an earlier tokenizer, so its pattern must not count.
            config["fix_mistral_regex"] = False
        return config
    # In `transformers`, the folder's class builds a pipeline of its own, and fills the roles that are left out.
    unsaid = {"tokenizer_class", *(role for role in ROLES if config[role] is None)}
    unsaid -= {*occupant.spec.config.special_tokens, *occupant.stated}
    classes = {key: occupant.stated[key] for key in ("tokenizer_class", "auto_map") if key in occupant.stated}
    return {key: value for key, value in (classes | config | classes).items() if key not in unsaid}


def _still_true(spec: Spec, occupant: Occupant | None) -> list[str]:
    """The files of settings that are not written, and that do not contradict the spec."""
    # The processor's template is read last, so it contradicts only a tokenizer that has none.
    names = ["chat_template.json"] if spec.config.chat_templates else []
    if occupant and occupant.has_only_tokens_of(spec):
        names += _TOKEN_LISTS
    return names


def _copies(displaced: Mapping[Path, bytes | None], loaded: Collection[str]) -> dict[Path, bytes]:
    """Of the files that get a new content or none, those that were neither loaded nor written by an earlier save."""
    copies = {}
    for path, new in displaced.items():
        old = File(path.name, path.read_bytes())
        is_earlier_save = path.name == _CONFIG and f'\n  "{EXTENSION}": {{'.encode() in old.data
        if old.data != new and old.digest() not in loaded and not is_earlier_save:
            copies[path.with_name(f"{path.name}.{old.digest()}.old")] = old.data
    return copies


def _template_files(templates: Mapping[str, str]) -> dict[str, str]:
    """The text of each template, by the name of its file.

    If one template cannot have a file, none gets one, since any such file replaces all the config's templates.
    """
    if not all(re.fullmatch(r"[\w-]{1,100}", name) and text.strip() for name, text in templates.items()):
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
