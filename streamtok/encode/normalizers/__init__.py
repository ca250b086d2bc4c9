"""Normalizers, with the results and the offsets of `tokenizers`, its quirks included.

The kernels map single characters, make the normal forms, replace runs, and apply SentencePiece's character map.
"""

from typing import assert_never

from streamtok import spec
from streamtok.encode import marking
from streamtok.encode.normalizers import characters, edits
from streamtok.encode.normalizers._charmap import CharMap
from streamtok.encode.normalizers._forms import Form
from streamtok.encode.normalizers._precompiled import PrecompiledMap
from streamtok.encode.normalizers._runs import Runs
from streamtok.encode.normalizers.chain import Step, Steps

__all__ = ["Normalizer"]


class Normalizer(Steps):
    """The normalizers of a spec, ready to run in any thread. One that cannot be run exactly is a `LoadError`.

    If it has `find_change(text, start)`, that finds where it may first have work.
    """

    def __init__(self, steps: tuple[spec.Normalizer, ...], version_2: bool = False) -> None:
        super().__init__([_build(step, version_2) for step in steps])
        self.marking = marking.of_normalizers(steps)
        self.find_change = self.steps[0].find_change if len(steps) == 1 and isinstance(self.steps[0], Form) else None


def _build(step: spec.Normalizer, version_2: bool) -> Step:
    match step:
        case spec.UnicodeForm(form):
            return Form(form, version_2)
        case spec.Lowercase():
            return CharMap(characters.lowercase(version_2))
        case spec.StripAccents():
            return CharMap(characters.replacing("marks", ""))
        case spec.Nmt():
            return CharMap(characters.cleaning("nmt"))
        case spec.BertNormalizer():
            return characters.bert(step, version_2)
        case spec.Strip(left, right):
            return edits.StripEnds(left, right)
        case spec.Prepend(text):
            return edits.PrependText(text)
        case spec.Replace(pattern, content):
            return _replace(pattern, content)
        case spec.Precompiled(charsmap, longest_match):
            return PrecompiledMap(charsmap, longest_match) if charsmap else edits.PrependText("")
    assert_never(step)


def _replace(pattern: str | spec.Regex, content: str) -> Step:
    if isinstance(pattern, str) and pattern:
        if len(pattern) == len(content) == 1:
            return CharMap(lambda character: content if character == pattern else character)
        return edits.ReplaceText(pattern, content)

    from streamtok.patterns.oniguruma import translate

    expression = pattern if isinstance(pattern, spec.Regex) else spec.Regex("")
    shape = translate(expression.source)
    if shape.least_run:
        return Runs(shape.alphabet.ranges(), shape.least_run, content)
    if shape.only_at_ends and not shape.may_be_empty:
        return edits.ReplaceAtEnds(expression, shape, content)
    return edits.ReplacePattern(expression, shape, content)
