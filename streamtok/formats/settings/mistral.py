"""Gives a Mistral model the split pattern that it was trained with, unless `fix_mistral_regex` is false.

Several of Mistral's models were published with a `tokenizer.json` that splits text by another pattern than the one in
their `tekken.json`. Other makers' tokenizers are never changed.
"""

from dataclasses import replace

from streamtok.formats.settings.read import Settings
from streamtok.patterns.known import GPT2, LLAMA3, TEKKEN
from streamtok.patterns.tiktoken import splitter_of
from streamtok.spec import AddedToken, ByteLevel, Regex, Spec, Split

_MODEL_TYPES = ("mistral", "mistral3", "ministral", "ministral3", "pixtral", "voxtral")
_OLDER_VOCABULARY_SIZE = 100_000  # Mistral's smaller vocabularies are SentencePiece's, and have no pattern.
_THIRD_CONTROL_TOKEN = AddedToken(3, "[INST]", special=True)
_CONVERTERS_DEFAULTS = ([Regex(LLAMA3)], [Regex(GPT2)])


def with_mistral_pattern(spec: Spec, settings: Settings) -> Spec:
    """The spec of a `tokenizer.json` with the pattern of its `tekken.json`, or else with Mistral's published one."""
    wanted = settings.values.get("fix_mistral_regex")
    last = spec.splitters[-1] if spec.splitters else None
    if wanted is False or not isinstance(last, ByteLevel):
        return spec
    stated: list[object] = [part.pattern if isinstance(part, Split) else part for part in spec.splitters[:-1]]
    stated += [Regex(GPT2)] if last.use_regex else []
    if not settings.tekken_pattern:
        signs = settings.model_type in _MODEL_TYPES, _THIRD_CONTROL_TOKEN in spec.added_tokens
        # A pattern that no converter writes by default was chosen by the makers, and may be newer than the one we know.
        is_wrong = any(signs) if wanted else all(signs) and stated in _CONVERTERS_DEFAULTS
        if not is_wrong or len(spec.model.vocab) <= _OLDER_VOCABULARY_SIZE:
            return spec
    split = splitter_of(settings.tekken_pattern or TEKKEN)
    split = Split(Regex(split)) if isinstance(split, str) else split
    return spec if stated == [split.pattern] else replace(spec, splitters=(split, replace(last, use_regex=False)))
