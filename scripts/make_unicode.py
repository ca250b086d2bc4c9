"""Write streamtok/data/unicode.msgpack by asking `tokenizers` about every code point.

Its parts follow different Unicode versions, so no one release of the Unicode database gives its results. The first
command writes the tables of release 0.23.3, and the last adds those in which 1.0 differs. Each takes a few minutes.

    python -m scripts.make_unicode
    pip install --target build/release-1 "tokenizers>=1" unicodedata2
    PYTHONPATH=build/release-1 python -m scripts.make_unicode
"""

import struct
import zlib

import msgpack
import regex
import tokenizers
import unicodedata2
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from streamtok import unicode

CHARACTERS = "".join(chr(code) for code in range(unicode.CODE_POINTS) if not 0xD800 <= code < 0xE000)
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
FORM_TABLE_SIZE = 0x30000
UNSURE = 255
IS_RELEASE_1 = not tokenizers.__version__.startswith("0.")


def encoder(model, added=(), **parts):
    """Release 1.0 runs no part on its own, so each is asked through the ids of a tokenizer."""
    tok = Tokenizer(model)
    tok.add_tokens(list(added))
    for name, part in parts.items():
        setattr(tok, name, part)
    encode = (tok.compile() if IS_RELEASE_1 else tok).encode
    return lambda text: encode(text).ids


def byte_model():
    return models.BPE({f"<0x{byte:02X}>": byte for byte in range(256)}, [], byte_fallback=True)


def normalizing(normalizer):
    encode = encoder(byte_model(), normalizer=normalizer)
    return lambda text: bytes(encode(text)).decode()


def kept(splitter, text):
    """The characters of `text` that `splitter` does not drop."""
    return "".join(piece for piece, _ in splitter.pre_tokenize_str(text))


def matching(pattern, text=CHARACTERS):
    return kept(pre_tokenizers.Split(Regex(f"(?:{pattern})+"), "removed", invert=True), text)


def split_off(splitter):
    """The characters that `splitter` parts from a letter on each side, or drops."""
    encode = encoder(models.WordPiece({"[UNK]": 0}, unk_token="[UNK]"), pre_tokenizer=splitter)
    return {character for character in CHARACTERS if len(encode(f"a{character}a")) > 1}


def touching_words():
    """The characters after which a `single_word` token does not match."""
    encode = encoder(byte_model(), added=[AddedToken("<>", single_word=True, normalized=False)])
    return {character for character in CHARACTERS if 256 not in encode(character + "<>")}


def make_classes():
    classes = bytearray(unicode.CODE_POINTS)
    flags = {
        unicode.TOUCHES_WORD: touching_words(),
        unicode.PUNCTUATION: split_off(pre_tokenizers.Punctuation()),
        unicode.NUMERIC: split_off(pre_tokenizers.Digits()),
        unicode.WORD: set(CHARACTERS) - split_off(pre_tokenizers.Whitespace()),
        unicode.SPACE: split_off(pre_tokenizers.WhitespaceSplit()),
    }
    for flag, characters in flags.items():
        for character in characters:
            classes[ord(character)] |= flag
    return bytes(classes)


def numbers(values):
    return struct.pack(f"<{len(values)}I", *values)


def edges(characters):
    """A set as the sorted code points at which membership flips."""
    codes = set(map(ord, characters))
    return numbers(sorted(codes ^ {code + 1 for code in codes}))


def mapping(pairs):
    return "\0".join(key + value for key, value in sorted(pairs.items())).encode()


def changes(normalizer):
    """What `normalizer` makes of each character that it does not leave alone."""
    normalize = normalizing(normalizer)
    characters = CHARACTERS.replace("#", "").replace("\uff03", "").replace("\ufe5f", "")
    images = dict(zip(characters, normalize("#".join(characters)).split("#"), strict=True))
    images |= {character: normalize(character) for character in "#\uff03\ufe5f"}
    return {character: image for character, image in images.items() if image != character}


def make_character_maps():
    def bert(**option):
        off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
        return changes(normalizers.BertNormalizer(**off | option))

    tables = {
        "lowercase": mapping(changes(normalizers.Lowercase())),
        "marks": edges(changes(normalizers.StripAccents())),
        "bert chinese": edges(bert(handle_chinese_chars=True)),
        "bert accents": edges(key for key, image in bert(strip_accents=True).items() if not image),
    }
    for name, images in {"bert": bert(clean_text=True), "nmt": changes(normalizers.Nmt())}.items():
        tables[f"{name} controls"] = edges(key for key, image in images.items() if not image)
        tables[f"{name} spaces"] = edges(key for key, image in images.items() if image)
    return tables


def make_forms():
    """The tables that `_forms.pyx` describes."""
    nfc, nfd = normalizing(normalizers.NFC()), normalizing(normalizers.NFD())
    combining = bytearray(FORM_TABLE_SIZE)
    compositions = []
    for character in CHARACTERS:
        probe = f"\u0345{character}\u0334"  # The highest class and the lowest: only a starter keeps them apart.
        if unicodedata2.combining(character) and nfd(probe)[0] != "\u0345":
            combining[ord(character)] = unicodedata2.combining(character)
        parts = unicodedata2.decomposition(character).split()
        if len(parts) == 2 and "<" not in parts[0]:
            first, second = (int(part, 16) for part in parts)
            if nfc(chr(first) + chr(second)) == character:
                compositions.append((first, second, ord(character)))
    seconds = [second for _, second, _ in compositions] + [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]
    # Since Unicode 16 a composite can itself start with the second of a pair, and then it composes with what precedes.
    seconds += [ord(whole) for whole, parts in changes(normalizers.NFD()).items() if ord(parts[0]) in seconds]
    tables = {"combining": bytes(combining), "compositions": numbers([n for row in sorted(compositions) for n in row])}
    for form in ("NFC", "NFD", "NFKC", "NFKD"):
        images = changes(getattr(normalizers, form)())
        checks = combining.copy()
        for code in [*map(ord, images), *(seconds if form.endswith("C") else ())]:
            checks[code] = UNSURE
        tables[f"{form} checks"] = bytes(checks)
        if form.endswith("D"):
            rows = [(ord(key), len(image), *map(ord, image)) for key, image in sorted(images.items())]
            tables[form] = numbers([n for row in rows if row[0] not in HANGUL_SYLLABLES for n in row])
    return tables


def make_graphemes():
    """The classes that `_graphemes.pxd` describes.

    The probe is a character map in which every first byte but LF is a key. It turns a grapheme of under six bytes
    into one x, and a longer one into an x for each character.
    """
    units = [0] * 1024
    units[0] = 256 << 10
    for byte in set(range(1, 256)) - {10}:
        units[256 ^ byte] = (256 ^ byte ^ 512) << 10 | 0x100 | byte
    units[512] = 1 << 31
    probe = normalizing(normalizers.Precompiled(numbers([4 * len(units), *units]) + b"x\0"))
    candidates = [c for c in CHARACTERS if "\xa0" <= c < "\U00020000" or "\U000e0000" <= c < "\U000e1000"]

    def giving(count, template):
        results = probe("\n".join(map(template.format, candidates))).split("\n")
        return {character for character, result in zip(candidates, results, strict=True) if len(result) == count}

    def listed(name):
        return regex.findall(rf"\p{{GCB={name}}}", CHARACTERS)

    joiners, prepended = giving(1, "a{}"), giving(1, "{}a")
    extenders = giving(5, "©{}\u200d©\u0301") & joiners
    conjunct_extenders = giving(5, "क\u094d{}क\u0301") & joiners
    members = [
        "\r",
        "\n",
        giving(2, "{}\u0301\u0301") | {chr(code) for code in [*range(32), *range(127, 160)]} - set("\r\n"),
        extenders - {"\u200d"},
        "\u200d",
        joiners - extenders - {"\u200d"},
        prepended,
        *map(listed, ["RI", "L", "V", "T", "LV", "LVT"]),
        giving(4, "{}\u200d©\u0301"),
        giving(4, "{}\u094dक\u0301"),
    ]
    classes = bytearray(unicode.CODE_POINTS)
    for number, characters in enumerate(members, 1):
        for character in characters:
            classes[ord(character)] = number
    for flag, characters in {0x10: giving(4, "क{}क\u0301") & joiners, 0x20: conjunct_extenders}.items():
        for character in characters:
            classes[ord(character)] |= flag
    return bytes(classes)


def make_properties():
    """Every property whose name both `regex` and Oniguruma know, stored once however many names it has."""
    known = regex._regex_core.PROPERTIES
    scripts = set(known["SCRIPT"][1]) - {"UNKNOWN", "ZZZZ"}
    names = {*known, *known["GC"][1], *known["SCRIPT"][1], "ASCII", "ASSIGNED"}
    patterns = {name.lower(): rf"[\p{{{name}}}]" for name in sorted(names)} | {"posixpunct": "[[:punct:]]"}
    assigned = matching(r"[^\p{Cn}\p{Co}]")
    tables, index = {}, {}
    for name, pattern in patterns.items():
        try:
            Regex(pattern)
        except Exception:  # `tokenizers` raises nothing narrower.
            continue
        members = edges(matching(pattern, assigned if name.upper() in scripts else CHARACTERS))
        index[name] = tables.setdefault(members, f"property {name}")
    return {name: members for members, name in tables.items()} | {"properties": msgpack.packb(index)}


def make_cases():
    cased = matching(r"[\p{Cased}\p{Changes_When_Casemapped}]")
    spaced = " ".join(cased)
    others = {character: matching(f"(?i:{character})", spaced).replace(character, "") for character in cased}
    return {
        "other cases": mapping({character: text for character, text in others.items() if text}),
        "long folds": mapping(
            {character: character.casefold() for character in cased if len(character.casefold()) > 1}
        ),
    }


def main():
    tables = {"classes": make_classes(), "graphemes": make_graphemes()} | make_character_maps() | make_forms()
    if IS_RELEASE_1:  # Its patterns have the classes and the cases of the earlier release.
        stored = msgpack.unpackb(unicode.DATA_FILE.read_bytes())
        first = {name: zlib.decompress(data) for name, data in stored.items() if unicode.SECOND_EDITION not in name}
        tables = first | {name + unicode.SECOND_EDITION: data for name, data in tables.items() if data != first[name]}
    else:
        tables |= make_properties() | make_cases()
    unicode.DATA_FILE.write_bytes(msgpack.packb({name: zlib.compress(data, 9) for name, data in tables.items()}))


if __name__ == "__main__":
    main()
