"""Some normalizers look at one character at a time. This module states each as a rule for `CharMap`."""

from bisect import bisect
from collections.abc import Callable
from functools import cache

from streamtok import spec, unicode
from streamtok.encode.normalizers._charmap import CharMap
from streamtok.encode.normalizers._forms import Form
from streamtok.encode.normalizers.chain import Steps

Rule = Callable[[str], str]


def lowercase(version_2: bool) -> Rule:
    """The rule of `Lowercase`."""
    lower = unicode.mapping("lowercase", version_2)
    return lambda character: lower.get(character, character)


def replacing(name: str, template: str) -> Rule:
    """The rule that replaces each character in the Unicode table `name` by `template.format(character)`."""
    edges = unicode.table(name)
    return lambda character: template.format(character) if bisect(edges, ord(character)) % 2 else character


def cleaning(name: str) -> Rule:
    """The rule that drops what `"bert"` or `"nmt"` takes for controls, and makes its white space plain."""
    return _in_turn([replacing(f"{name} controls", ""), replacing(f"{name} spaces", " ")])


@cache
def bert(options: spec.BertNormalizer, version_2: bool) -> CharMap:
    """All of BERT's clean-up in one pass."""
    early = [cleaning("bert")] if options.clean_text else []
    if options.handle_chinese_chars:
        early.append(replacing("bert chinese", " {} "))
    late = [lowercase(version_2)] if options.lowercase else []
    if not (options.lowercase if options.strip_accents is None else options.strip_accents):
        return CharMap(_in_turn(early + late))

    nfd, combining = Form("NFD", version_2), unicode.byte_table("combining", version_2)
    late.insert(0, replacing("bert accents", ""))
    whole = _in_turn([*early, nfd.apply, *late])

    def rule(character: str) -> str | None:
        # A few marks outlive the stripping of accents, and NFD may have to reorder those.
        image = whole(character)
        return None if any(code < len(combining) and combining[code] for code in map(ord, image)) else image

    return CharMap(rule, Steps([CharMap(_in_turn(early)), nfd, CharMap(_in_turn(late))]))


def _in_turn(rules: list[Rule]) -> Rule:
    def combined(text: str) -> str:
        for rule in rules:
            text = rule(text) if len(text) == 1 else "".join(map(rule, text))
        return text

    return combined
