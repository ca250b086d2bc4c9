"""Reads Mistral's `tekken.json`. It lists ranks as tiktoken does, and their ids start after the special tokens."""

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_vocab
from streamtok.formats.fields import Fields
from streamtok.formats.framings import bos_eos_framing
from streamtok.formats.ranks import spelled
from streamtok.formats.vocab_files import byte_level_spec
from streamtok.patterns.tiktoken import splitter_of

_SPECIAL_BEFORE_THEY_WERE_LISTED = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)


def read_tekken(root: Fields) -> spec.Spec:
    """The spec of a `tekken.json`."""
    config = root.child("config")
    size, special_count = config.get("default_vocab_size", int), config.get("default_num_special_tokens", int)
    entries = root.list_of("vocab", dict)
    if not special_count < size <= min(special_count + len(entries), spec.MAX_TOKEN_ID):
        raise config.error("default_vocab_size", f"is {size}, but there are {special_count} + {len(entries)} tokens")
    entries = entries[: size - special_count]
    for rank, entry in enumerate(entries):
        if entry.get("rank") != rank or type(entry.get("token_bytes")) is not str:
            raise LoadError(f"vocab[{rank}] must have the rank {rank}, and token_bytes")
    ranks = spelled([entry["token_bytes"] for entry in entries], range(special_count, size))

    names = dict(enumerate(_SPECIAL_BEFORE_THEY_WERE_LISTED))
    if "special_tokens" in root:
        names = {token.get("rank", int): token.get("token_str", str) for token in root.children("special_tokens")}
    special = {names.get(i) or f"<SPECIAL_{i}>": i for i in range(special_count)}
    if len(special) < special_count or not special.keys().isdisjoint(ranks):
        raise root.error("special_tokens", "has a token that comes twice")
    return byte_level_spec(
        spec.BPE(checked_vocab({**special, **ranks}), ranks=ranks, ignore_merges=True),
        splitter_of(config.get("pattern", str)),
        added_tokens=tuple(spec.AddedToken(i, token, special=True) for token, i in special.items()),
        framing=bos_eos_framing(special.get("<s>"), None),
    )
