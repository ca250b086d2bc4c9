"""Says where other libraries will read a `tokenizer.json` that we write otherwise than we do."""

import reprlib
from collections.abc import Collection, Iterator

from streamtok.formats.tokenizer_json.numbering import vocab_that_keeps_ids, without_second_names
from streamtok.spec import Metaspace, Spec


def caveats(whole: Spec, reachable: Collection[str]) -> Iterator[str]:
    """A sentence for each difference. `reachable` has the added tokens that the model would give if it listed them."""
    whole, second_names = without_second_names(whole)
    if second_names:
        yield (
            f"tokenizer.json has room for one name an id, so other libraries will read {reprlib.repr([*second_names])} "
            "as plain text; streamtok does not"
        )
    vocab = vocab_that_keeps_ids(whole, reachable) if reachable else whole.model.vocab
    if listed := sorted(token for token in reachable if token in vocab):
        yield (
            f"tokenizer.json can keep the ids of the added tokens {reprlib.repr(listed)} only by listing them in the "
            "model, so other libraries may give those ids for plain text, even with split_special_tokens=True; "
            "streamtok does not. To avoid that, add such tokens last and use build(compact=True)"
        )
    elif unused := len(vocab.keys() - whole.model.vocab.keys() - {token.content for token in whole.added_tokens}):
        yield (
            f"tokenizer.json cannot state holes before the added tokens {reprlib.repr(sorted(reachable))}, so other "
            f"libraries will find placeholder tokens in {unused:,} of them; the ids of every text are the same"
        )
    if whole.version_2_rules and _depends_on_version(whole):
        yield (
            "this tokenizer came from version 2.0 of tokenizer.json, and version 1.0 cannot state all of its rules; "
            "tokenizers 0.23 may give other ids beside a single_word or rstrip token, or where a normalizer drops the "
            "start of a text"
        )


def _depends_on_version(whole: Spec) -> bool:
    added = whole.added_tokens
    prefixes_first = any(isinstance(part, Metaspace) and part.prepend_scheme == "first" for part in whole.splitters)
    return (
        (prefixes_first and bool(whole.normalizers))
        or any(token.single_word for token in added)
        or (any(token.rstrip for token in added) and any(token.content[0].isspace() for token in added))
    )
