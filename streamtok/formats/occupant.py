"""Reads the tokenizer that a folder holds already, so that saving into that folder loses and changes nothing of it."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from streamtok.errors import LoadError
from streamtok.formats.detect import read_spec
from streamtok.formats.fields import object_of
from streamtok.formats.file_names import best_vocabulary, is_setting, names_in
from streamtok.formats.sources import Source, gather
from streamtok.formats.tokenizer_json.write import tokenizer_document
from streamtok.spec import Config, Spec


class Occupant(NamedTuple):
    """A folder's tokenizer, as it loads with the folder's settings, and the content of its `tokenizer_config.json`."""

    spec: Spec
    stated: dict[str, Any]
    file_name: str

    def has_vocabulary_of(self, spec: Spec) -> bool:
        """Whether the folder's `tokenizer.json` or SentencePiece model can stay alone, because it loads to the same."""
        is_read_by_others = self.file_name == "tokenizer.json" or self.file_name.endswith(".model")
        return is_read_by_others and tokenizer_document(self.spec) == tokenizer_document(spec)

    def has_only_tokens_of(self, spec: Spec) -> bool:
        """Whether each added token of the folder has the same id in the spec."""
        ids = {token.content: token.id for token in spec.added_tokens}
        return all(ids.get(token.content) == token.id for token in self.spec.added_tokens)


def meet_occupant(spec: Spec, folder: Path, list_merges: Callable[[Spec], Spec]) -> tuple[Spec, Occupant | None]:
    """The spec to save, and the folder's tokenizer if that treats text in the same way, whatever tokens it has.

    A spec that was loaded from this folder without its settings, as from an open file, takes those settings wherever
    it has not been given its own.
    """
    keeps_pattern = json.loads(spec.config.other_settings).get("fix_mistral_regex") is False
    options = {"fix_mistral_regex": False} if keeps_pattern else {}
    try:
        path = folder / best_vocabulary([name for name in names_in(folder) if not name.endswith(".gguf")])
        source = gather(path)
        config = source.companions.get("tokenizer_config.json")
        stated = dict(object_of(config.data).values) if config else {}
        occupant = Occupant(list_merges(read_spec(source, options)), stated, path.name)
        if not spec.config.file_digests and any(map(is_setting, source.companions)):
            merges = {name: file for name, file in source.companions.items() if name == "merges.txt"}
            bare = occupant._replace(spec=list_merges(read_spec(Source(source.main, merges), {})))
            is_unchanged = bare.has_vocabulary_of(spec)
            if is_unchanged or (_pipeline(occupant.spec) == _pipeline(spec) and occupant.has_only_tokens_of(spec)):
                merged = _merged(spec.config, bare.spec.config, occupant.spec.config)
                spec = replace(occupant.spec if is_unchanged else spec, config=merged)
    except LoadError:
        return spec, None
    return spec, occupant if _pipeline(occupant.spec) == _pipeline(spec) else None


def _pipeline(spec: Spec) -> tuple[object, ...]:
    """The ids of the framing are left out, because an edit may renumber them."""
    frame = [isinstance(slot.content, int) for slot in spec.framing.single]
    return type(spec.model), spec.normalizers, spec.splitters, frame


def _merged(ours: Config, bare: Config, theirs: Config) -> Config:
    """The folder's settings, and over them those of ours that are not merely what the vocabulary alone gives."""
    changed = {name: value for name, value in vars(ours).items() if value != getattr(bare, name)}
    roles = dict(theirs.special_tokens)
    for role in {*ours.special_tokens, *bare.special_tokens}:
        if (token := ours.special_tokens.get(role, "")) != bare.special_tokens.get(role, ""):
            roles[role] = token
    changed["special_tokens"] = {role: token for role, token in roles.items() if token}
    changed["model_input_names"] = theirs.model_input_names or ours.model_input_names
    changed["other_settings"] = json.dumps(json.loads(theirs.other_settings) | json.loads(ours.other_settings))
    return replace(theirs, **changed)
