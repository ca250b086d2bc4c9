"""Applies `fix_mistral_regex`.

Several of Mistral's models were published with a `tokenizer.json` that splits text by another pattern than the one
that they were trained with, which is in their `tekken.json`. As in `transformers`, the file holds unless the option is
true, a load without the option warns, and the option does nothing to other makers' tokenizers.
"""

from dataclasses import replace

from streamtok.formats.settings.read import Settings
from streamtok.patterns.known import GPT2, TEKKEN
from streamtok.patterns.tiktoken import splitter_of
from streamtok.spec import AddedToken, ByteLevel, Regex, Spec, Split

_MODEL_TYPES = ("mistral", "mistral3", "ministral", "pixtral", "voxtral")
_OLDER_VOCABULARY_SIZE = 100_000  # Mistral's smaller vocabularies are SentencePiece's, and have no pattern.
_THIRD_CONTROL_TOKEN = AddedToken(3, "[INST]", special=True)


def with_mistral_pattern(spec: Spec, settings: Settings) -> Spec:
    """The spec of a `tokenizer.json` with the pattern of its `tekken.json`, or with a warning that it has another."""
    wanted = settings.values.get("fix_mistral_regex")
    last = spec.splitters[-1] if spec.splitters else None
    if wanted is False or not isinstance(last, ByteLevel) or not _is_mistrals(spec, settings, bool(wanted)):
        return spec
    split = splitter_of(settings.tekken_pattern or TEKKEN)
    split = Split(Regex(split)) if isinstance(split, str) else split
    stated = [part.pattern if isinstance(part, Split) else part for part in spec.splitters[:-1]]
    if [*stated, *([Regex(GPT2)] if last.use_regex else [])] == [split.pattern]:
        return spec
    if wanted:
        return replace(spec, splitters=(split, replace(last, use_regex=False)))
    return spec.with_warning(
        "splits text by another pattern than Mistral's tekken.json, so some texts get ids that the model was not "
        "trained on; pass fix_mistral_regex=True for the pattern of tekken.json, or False to keep this one"
    )


def _is_mistrals(spec: Spec, settings: Settings, is_asked: bool) -> bool:
    """Without a `tekken.json`, one sign is enough to do as the caller asks, but a warning takes both."""
    if settings.tekken_pattern:
        return True
    signs = settings.model_type in _MODEL_TYPES, _THIRD_CONTROL_TOKEN in spec.added_tokens
    return len(spec.model.vocab) > _OLDER_VOCABULARY_SIZE and (any(signs) if is_asked else all(signs))
