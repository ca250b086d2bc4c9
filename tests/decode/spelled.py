"""Ids by what they stand for, and random streams made of them."""

import random
from functools import cache

from tests.support import load

BYTES = bytes.fromhex("80 8a 98 9f a0 bd bf c0 c3 e0 e4 ed ef f0 f4 ff")


@cache
def _ids_by_bytes(name: str) -> dict[bytes, int]:
    tok = load(name)
    return {tok.token_bytes(token_id): token_id for token_id in sorted(tok.get_vocab().values())}


def ids_of(name: str, *tokens: str | int) -> list[int]:
    """The id of each token, given as its text or, if it is one byte, as that number."""
    return [_ids_by_bytes(name)[token.encode() if isinstance(token, str) else bytes([token])] for token in tokens]


def random_ids(rng: random.Random, name: str, most: int) -> list[int]:
    """Few letters, so that stops match often; whole and broken characters; special and unknown ids."""
    words = ["a", "b", "ab", "ba", " a", " ", "\n", "<", "é", "中"]
    ids: list[int] = []
    for _ in range(rng.randint(0, most)):
        kind = rng.random()
        if kind < 0.65:
            ids += ids_of(name, rng.choice(words))
        elif kind < 0.75:
            ids += ids_of(name, *rng.choice("😊é\ufffd").encode())
        elif kind < 0.9:
            ids += ids_of(name, rng.choice(BYTES))
        else:
            ids.append(rng.choice([-1, 10**7, special_id(name), special_id(name), rng.randrange(30_000)]))
    return ids


def special_id(name: str) -> int:
    return ids_of(name, "</s>" if name == "mistral" else "<|im_end|>")[0]


def random_options(rng: random.Random, name: str) -> dict:
    letters = rng.choice(["ab", "ab \n", "ab<|/s中😊\ufffd"])
    return {
        "prompt_ids": random_ids(rng, name, 3)[: rng.randint(0, 5)],
        "stop": ["".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(rng.randint(0, 3))],
        "stop_token_ids": rng.choice([[], [], [special_id(name)], ids_of(name, "ba", 0x9F)]),
        "include_stop": rng.random() < 0.3,
        "min_tokens": rng.choice([0, 0, 2, 6]),
        "max_tokens": rng.choice([None, None, rng.randint(1, 12)]),
        "errors": rng.choice(["replace", "replace", "ignore"]),
    }


def grouped(rng: random.Random, ids: list[int]) -> list[list[int]]:
    cuts = sorted(rng.choices(range(len(ids) + 1), k=rng.randint(0, 5)))
    return [ids[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(ids)], strict=True)]
