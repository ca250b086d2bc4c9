"""The families of BPE tokenizers that llama.cpp knows, as a table. A GGUF file states only its family's name.

Each split is the one in llama.cpp's source. Where llama.cpp approximates the pipeline of the family's own
`tokenizer.json` and that pipeline is known, the table has the original.
"""

from dataclasses import dataclass
from typing import Literal

from streamtok import spec
from streamtok.formats.vocab_files import NFC
from streamtok.patterns import known
from streamtok.patterns.tiktoken import KIMI


@dataclass(frozen=True)
class Family:
    """The steps of splitting, in which a `str` is a pattern, and what is assumed where the file is silent.

    Tokens spell `"bytes"` as in GPT-2; or text whose `"spaces"` are `▁`, with tokens for single bytes to fall back on;
    or plain `"characters"`.
    """

    steps: tuple[str | spec.Splitter, ...]
    normalizers: tuple[spec.Normalizer, ...] = ()
    spelling: Literal["bytes", "spaces", "characters"] = "bytes"
    ignore_merges: bool = False
    adds_bos: bool = False
    adds_sep: bool = False
    mask_takes_space: bool = False


_EACH_DIGIT = spec.Digits(individual=True)
_DEEPSEEK_WIDE = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_DEEPSEEK_PUNCTUATION = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
_DEEPSEEK_LETTERS = (
    "\\s?[A-Za-z\xb5\xc0-\xd6\xd8-\xf6\xf8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376\u0377"
    "\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556"
    "\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a"
    "\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    "\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc"
    "\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f"
    "\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b"
    "\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2"
    "\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)

_DEEPSEEK = (known.DEEPSEEK_NUMBERS, known.DEEPSEEK_CJK, known.DEEPSEEK)

_WORD = r"[^\r\n\p{L}\p{N}]?\p{L}+"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_ONE_DIGIT, _THREE_DIGITS = r"|\p{N}|", r"|\p{N}{1,3}|"
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_AFMOE_SCRIPTS = (
    "[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u309f\u30a0-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0e7f"
    "\u0e80-\u0eff\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)
_YOUTU_SCRIPTS = (
    "[\uac00-\ud7a3\u3131-\u318e]+|[！…“”‘’—：；，\u3001-\u303f\ufe30-\ufe4f]+|[\u3105-\u312f]+|" + known.DEEPSEEK_CJK
)
_CHAMELEON = ("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ", _EACH_DIGIT, spec.Punctuation(), known.GPT2)
_JAIS_SPACES = "".join(rf"\s{{{2**power}}}(?!\S)|" for power in range(9, 1, -1)) + r"\s{1,2}(?!\S)|\s"
_DIGITS_FROM_THE_RIGHT = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
_WITHOUT_NON_JOINERS = (spec.Replace("[\u200c", "["), spec.Replace("<\u200c", "<"))
_LOWER_WITH_SINGLE_SPACES = (spec.Lowercase(), spec.Replace(spec.Regex(r"\s+"), " "))


def _variant(pattern: str, *changes: tuple[str, str]) -> str:
    """A pattern with some of its parts exchanged."""
    for old, new in changes:
        before, after = pattern.split(old)
        pattern = before + new + after
    return pattern


_BAILING = _variant(known.QWEN, (r"\s*[\r\n]+", r"\s*[\r\n]"))
_EXAONE_MOE = _variant(
    _BAILING,
    (_WORD, r"[^\r\n\p{L}\p{N}]?\p{L}\p{M}*(?: ?\p{L}\p{M}*)*"),
    (_SYMBOLS, r" ?[^\s\p{L}\p{N}]+[\r\n/]?"),
)
_FLINT = _variant(known.O200K, (_THREE_DIGITS + r" ?[^\s\p{L}\p{N}]+[\r\n/]*", r"| ?[\p{P}\p{S}]+[\r\n]*"))
_JAIS_2 = _variant(known.LLAMA3, (r"\s+(?!\S)|\s+", _JAIS_SPACES))
_K2_HORIZON = _variant(known.LLAMA3, (_WORD, "[^\\r\\n\\p{L}\\p{N}]?[\\p{L}\\p{M}\u200c\u200d]+"))
_MINICPM = _variant(known.QWEN, (_ONE_DIGIT, r"|\p{N}+|"))
_RAON_LETTER = rf"(?:(?!{known.DEEPSEEK_CJK[:-1]})\p{{L}}\p{{M}}*)"
_RAON = (
    rf" ?{known.DEEPSEEK_CJK}| ?{_RAON_LETTER}+(?: {_RAON_LETTER}+)*|{_DIGITS_FROM_THE_RIGHT}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SEED = _variant(known.QWEN, (_SYMBOLS, r" ?[^\s\p{L}\p{N}]+"))
_SPARK = _variant(known.DEEPSEEK, (r"[\r\n]*|\s*[\r\n]+", r"|[\r\n]"))
_TEKKEN_3 = _variant(known.TEKKEN, (_ONE_DIGIT, rf"|{_DIGITS_FROM_THE_RIGHT}|\p{{N}}{{1,2}}|"))
_UFAKZEKA = known.QWEN[known.QWEN.index(_WORD) :]
_YOUTU = _variant(known.O200K, (_THREE_DIGITS, _ONE_DIGIT))

_BY_NAMES = {
    "gpt-2 phi-2 jina-es jina-de gigachat a.x-4.0 mellum jais trillion granite-docling exaone4": Family((known.GPT2,)),
    "roberta-bpe jina-v1-en": Family((known.GPT2,), adds_sep=True),
    "jina-v2-code": Family((known.GPT2,), adds_sep=True, mask_takes_space=True),
    "jina-v2-es jina-v2-de": Family((known.GPT2,), mask_takes_space=True),
    "modern-bert": Family((known.GPT2,), NFC, mask_takes_space=True),
    "mpt olmo": Family((known.GPT2,), NFC),
    "starcoder refact smollm codeshell exaone minerva-7b mellum2": Family((_EACH_DIGIT, known.GPT2)),
    "command-r": Family((_EACH_DIGIT, known.GPT2), NFC),
    "falcon": Family((spec.Punctuation("Contiguous"), spec.ByteLevel(), spec.Digits(), "[0-9][0-9][0-9]")),
    "chameleon": Family(_CHAMELEON, adds_bos=True),
    "bloom poro-chat gpt3-finnish": Family((_BLOOM,)),
    "viking": Family((_BLOOM, _EACH_DIGIT)),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2": Family(
        (known.LLAMA3,), ignore_merges=True, adds_bos=True
    ),
    "dbrx smaug-bpe": Family((known.LLAMA3,)),
    "glm4 glm5 chatglm-bpe": Family((known.LLAMA3,), ignore_merges=True),
    "jais-2": Family((_JAIS_2,)),
    "k2-horizon": Family((_K2_HORIZON,)),
    "qwen2 deepseek-r1-qwen": Family((known.QWEN,), NFC),
    "qwen35": Family((known.QWEN_WITH_MARKS,), NFC),
    "stablelm2 kormo f2llmv2 domyn-edge megrez hunyuan solar-open grok-2": Family((known.QWEN,)),
    "bailingmoe bailingmoe2 llada-moe": Family((_BAILING,)),
    "exaone-moe": Family((_EXAONE_MOE,)),
    "laguna": Family((r"\n+", known.QWEN)),
    "minicpm5": Family((known.DEEPSEEK_NUMBERS, _MINICPM), ignore_merges=True),
    "raon": Family((_RAON,)),
    "seed-coder": Family((_SEED,)),
    "ufakzeka": Family((_UFAKZEKA,)),
    "gpt-4o llama4 inkling2 granite-embed-multi-97m": Family((known.O200K,), ignore_merges=True),
    "kanana2 talkie minimax-m2": Family((known.O200K,)),
    "tiny_aya cohere2moe": Family((r"\d{1,3}(?=(?:\d{3})*\b)", known.O200K)),
    "kimi-k2": Family((KIMI,), ignore_merges=True),
    "youtu": Family((_YOUTU_SCRIPTS, _YOUTU), ignore_merges=True),
    "tekken pixtral": Family((known.TEKKEN,), ignore_merges=True, adds_bos=True),
    "tekken-num3": Family((_TEKKEN_3,), ignore_merges=True, adds_bos=True),
    "nemotron-3.5-embed": Family((known.TEKKEN,), _WITHOUT_NON_JOINERS, ignore_merges=True, adds_bos=True),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": Family(_DEEPSEEK),
    "deepseek-coder": Family((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_WIDE, _EACH_DIGIT)),
    "deepseek-llm": Family((r"[\r\n]", _DEEPSEEK_LETTERS, _DEEPSEEK_PUNCTUATION, r"\s+$", _DEEPSEEK_WIDE, _EACH_DIGIT)),
    "afmoe": Family((spec.Digits(), _DIGITS_FROM_THE_RIGHT.replace("{N}", "{Nd}"), _AFMOE_SCRIPTS, known.DEEPSEEK)),
    "flint": Family((*_DEEPSEEK[:2], _FLINT)),
    "spark2_5": Family((*_DEEPSEEK[:2], _SPARK, _EACH_DIGIT)),
    "superbpe": Family((r"\p{N}+", r"(?=(?:\d{3})+(?!\d))")),
    "zonos3": Family((r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",)),
    "gemma4 granite-embed-multi-311m": Family((), spelling="spaces", adds_bos=True),
    "sarvam-moe domyn-small": Family((), spelling="spaces"),
    "mmbert": Family((spec.Metaspace(),), spelling="spaces", mask_takes_space=True),
    "soprano": Family((_EACH_DIGIT, r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+"), _LOWER_WITH_SINGLE_SPACES, "characters"),
    "whitespace": Family((spec.WhitespaceSplit(),), spelling="characters"),
}
FAMILIES = {name: family for names, family in _BY_NAMES.items() for name in names.split()}
