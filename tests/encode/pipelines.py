"""Small random tokenizers, with every part that the encoder supports, and texts that exercise them."""

import io
import itertools
from array import array

import tokenizers
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers

from streamtok import Tokenizer
from streamtok.encode import Veto
from streamtok.encode.encoder import DEFAULT
from streamtok.patterns import known
from streamtok.spelling import ALPHABET, spell
from streamtok.tables import Tables

LETTERS = "aabbst  .'1\n\té中文ж😊▁"
BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")
PATTERNS = (known.QWEN, known.O200K, known.DEEPSEEK, known.DEEPSEEK_NUMBERS)
ADDED = ("<s>", "<s>a", "s>", "[A]", "ab", "  ", "É")


def pair(oracle):
    """Our tokenizer and the oracle, both read from the same file."""
    data = oracle.to_str()
    return Tokenizer.from_file(io.BytesIO(data.encode())), tokenizers.Tokenizer.from_str(data)


def random_text(rng, size):
    parts = [*LETTERS * 3, *ADDED, "A", "e\u0301", "?", "\x00", "12345", "'s", "aaaaaaaaaaaaaaaaaa", "中文" * 12]
    return "".join(rng.choices(parts, k=size))


def random_bpe(rng, *, on_bytes, **options):
    """Merges of neighbours in sample text, partly out of order, and some tokens that they never reach."""
    prefix, suffix = options.get("continuing_subword_prefix", ""), options.get("end_of_word_suffix", "")
    words = []
    for _ in range(40):
        text = random_text(rng, 4)
        first, *rest = spell(text.encode()) if on_bytes else text
        words.append([first, *(prefix + letter for letter in rest)])
        words[-1][-1] += suffix
    missing = set(rng.sample(spell("t中".encode()) if on_bytes else "t中?", rng.choice((0, 0, 1))))
    tokens = [*(ALPHABET if on_bytes else ()), *itertools.chain(*words)]
    tokens = [token for token in tokens if token not in missing]
    merges = []
    for _ in range(120):
        word = rng.choice(words)
        at = rng.randrange(len(word))
        if at and missing.isdisjoint(word[at - 1 : at + 1]):
            merges.append((word[at - 1], word[at]))
            tokens.append(word[at - 1] + word[at].removeprefix(prefix))
            word[at - 1 : at + 1] = tokens[-1:]
    order = itertools.count()
    merges.sort(key=lambda _: next(order) + rng.choice((0, 0, 0, 60)) * rng.random())
    tokens += ["<unk>", "sts", "bab"]
    if options.get("byte_fallback"):
        tokens += [f"<0x{byte:02X}>" for byte in range(rng.choice((256, 256, 0xE0)))]
    tokens = sorted(set(tokens))
    rng.shuffle(tokens)
    return models.BPE({token: number for number, token in enumerate(tokens)}, merges, **options)


def random_model(rng, on_bytes):
    pieces = sorted({text[:3] for text in (random_text(rng, rng.randint(1, 3)) for _ in range(150))} - {"中"})
    match rng.randrange(6):
        case 0:
            tokens = ["[UNK]", *pieces, *("##" + piece for piece in pieces)]
            vocab = {token: number for number, token in enumerate(tokens)}
            return models.WordPiece(vocab, unk_token="[UNK]", max_input_chars_per_word=20)
        case 1:
            fallback = rng.random() < 0.5
            pieces += [f"<0x{byte:02X}>" for byte in range(256 * fallback)]
            return models.Unigram([("<unk>", 0.0), *((piece, -rng.random() * 9) for piece in pieces)], 0, fallback)
        case 2:
            affixes = rng.choice(({"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}))
            return random_bpe(rng, on_bytes=on_bytes, unk_token="<unk>", **affixes)
    options = {"ignore_merges": rng.random() < 0.3}
    if not on_bytes:
        options |= {"unk_token": "<unk>", "fuse_unk": rng.random() < 0.5, "byte_fallback": rng.random() < 0.7}
    return random_bpe(rng, on_bytes=on_bytes, **options)


def random_splitter(rng):
    scheme = rng.choice(("always", "first", "never"))
    return rng.choice(
        (
            pre_tokenizers.Split(Regex(rng.choice(PATTERNS)), "isolated"),
            pre_tokenizers.Split(Regex(known.LLAMA3), "removed", invert=True),
            pre_tokenizers.Split(rng.choice((" ", "ab", Regex("a|bb"))), rng.choice(BEHAVIORS), rng.random() < 0.3),
            pre_tokenizers.Split(Regex(rng.choice((r"\d+", r"\s*"))), rng.choice(BEHAVIORS), rng.random() < 0.3),
            pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False),
            pre_tokenizers.Metaspace(prepend_scheme=scheme, split=True),
            pre_tokenizers.BertPreTokenizer(),
            pre_tokenizers.Whitespace(),
            pre_tokenizers.WhitespaceSplit(),
            pre_tokenizers.Digits(rng.random() < 0.5),
            pre_tokenizers.Punctuation(rng.choice(BEHAVIORS)),
        )
    )


def random_pipeline(rng):
    on_bytes = rng.random() < 0.5
    oracle = tokenizers.Tokenizer(random_model(rng, on_bytes))
    splitters = [random_splitter(rng) for _ in range(rng.choice((0, 1, 1, 2, 3)))]
    if on_bytes:
        byte_level = pre_tokenizers.ByteLevel(add_prefix_space=rng.random() < 0.3, use_regex=rng.random() < 0.5)
        splitters.insert(len(splitters) if rng.random() < 0.8 else 0, byte_level)
    oracle.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    steps = (
        normalizers.NFC(),
        normalizers.Lowercase(),
        normalizers.BertNormalizer(),
        normalizers.Prepend("▁"),
        normalizers.Replace(" ", "▁"),
        normalizers.Strip(),
    )
    oracle.normalizer = normalizers.Sequence(rng.sample(steps, rng.choice((0, 0, 1, 2))))
    for content in rng.sample(ADDED, rng.randrange(4)):
        flags = {flag: rng.random() < 0.25 for flag in ("single_word", "lstrip", "rstrip", "normalized", "special")}
        if content.strip():
            oracle.add_tokens([AddedToken(content, **flags)])
        else:  # With those flags, the oracle panics on tokens of white space.
            oracle.add_tokens([AddedToken(content, normalized=False)])
    return pair(oracle)


def exercise_damaged(tok, rng, text):
    """Overwrite parts of one section under a checksum that is right, then encode and decode. Returns the ids."""
    tables = tok._tables
    sections = {name: bytearray(tables[name]) for name in tables._directory if name not in ("outline", "model")}
    section = rng.choice([data for name, data in sections.items() if data and not name.endswith(("options", "sizes"))])
    for _ in range(rng.choice((1, 5, 200))):
        section[rng.randrange(len(section))] = rng.choice((0, 0xFF, rng.randrange(256)))
    if rng.random() < 0.2:
        del section[rng.randrange(len(section)) // 8 * 8 :]
    damaged = Tokenizer(Tables.assemble(tables.spec(), sections))
    ids = damaged.encode(text)
    damaged.encode_batch([text, text], max_length=20)
    damaged(text, return_offsets_mapping=True).tokens()
    for _ in range(2):
        damaged._encoder.place(Veto((), text, array("I")), DEFAULT, False, "a")
    damaged.decode(ids)
    damaged.stream().push_many(ids)
    return ids
