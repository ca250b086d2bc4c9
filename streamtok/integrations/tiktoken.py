"""A tokenizer behind the methods and attributes of `tiktoken.Encoding`, with that class's results and errors.

As in tiktoken, no tokens are put around a text, nothing is truncated or padded, and the text of a special token is an
error unless the call allows it. tiktoken itself is not needed.
"""

import operator
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, takewhile
from typing import Any, Literal

from streamtok import DecodeError, Tokenizer

Allowed = Literal["all"] | Set[str]
Disallowed = Literal["all"] | Collection[str]

_NONE: frozenset[str] = frozenset()
_BARE: Any = {"add_special_tokens": False, "truncation": False, "padding": False}
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class TiktokenEncoding:
    """What `Tokenizer.as_tiktoken` returns. Threads may share one, and it can be pickled."""

    def __init__(self, tok: Tokenizer, name: str, pattern: str | None = None) -> None:
        self.name = name
        self.max_token_value = tok.max_token_id
        self._tok = tok
        self._special_token_values = set(tok.special_token_ids)
        added = tok.get_added_vocab()
        self._special_tokens = {token: i for token, i in added.items() if i in self._special_token_values}
        self._all_special = frozenset(self._special_tokens)
        self.special_tokens_set = set(self._all_special)
        self._pat_str = pattern

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer.as_tiktoken, (self._tok,)

    @property
    def n_vocab(self) -> int:
        """One more than the highest id."""
        return self.max_token_value + 1

    @property
    def eot_token(self) -> int:
        """The id of `<|endoftext|>`; a `KeyError` if that is no special token."""
        return self._special_tokens["<|endoftext|>"]

    def is_special_token(self, token: int) -> bool:
        """Whether an id is that of a special token."""
        if not isinstance(token, int):
            raise AssertionError(f"token must be an int, not {type(token).__name__}")
        return token in self._special_token_values

    def token_byte_values(self) -> list[bytes]:
        """The bytes of every token that is not special, sorted."""
        return list(self._sorted_tokens)

    # Encoding

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of a text, in which special tokens are plain text."""
        return self._encode(text, _NONE)

    def encode(
        self, text: str, *, allowed_special: Allowed = _NONE, disallowed_special: Disallowed = "all"
    ) -> list[int]:
        """The ids of a text.

        A special token in it becomes its id if it is in `allowed_special`, is a `ValueError` if it is in
        `disallowed_special`, and is otherwise plain text. `disallowed_special="all"` means all that are not allowed.
        """
        return self._encode(text, self._check(text, allowed_special, disallowed_special))

    def encode_to_numpy(
        self, text: str, *, allowed_special: Allowed = _NONE, disallowed_special: Disallowed = "all"
    ) -> Any:
        """As `encode`, but as a NumPy array of uint32. Half of a surrogate pair is a `UnicodeEncodeError`."""
        import numpy as np

        allowed = self._check(text, allowed_special, disallowed_special)
        str.encode(text)
        if allowed:
            return np.array(self._encode(text, allowed), np.uint32)
        return np.frombuffer(self._tok.encode_to_array(text, split_special_tokens=True, **_BARE), np.uint32)

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        """`encode_ordinary` for each text."""
        return self.encode_batch(text, num_threads=num_threads, disallowed_special=())

    def encode_batch(
        self,
        text: list[str],
        *,
        num_threads: int = 8,
        allowed_special: Allowed = _NONE,
        disallowed_special: Disallowed = "all",
    ) -> list[list[int]]:
        """`encode` for each text, on at most `num_threads` threads."""
        _check_threads(num_threads)
        texts, allowed = list(text), _NONE
        if disallowed_special != "all":
            disallowed_special = frozenset(disallowed_special)
        for each in texts:
            allowed = self._check(each, allowed_special, disallowed_special)
        if allowed and allowed != self._all_special:
            return [self._encode(each, allowed) for each in texts]
        return self._tok.encode_batch(texts, split_special_tokens=not allowed, threads=num_threads, **_BARE)

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        """The id of the token with just this text or these bytes, special or not; a `KeyError` if there is none."""
        data = text_or_bytes.encode() if isinstance(text_or_bytes, str) else text_or_bytes
        if not isinstance(data, bytes):
            raise TypeError(f"expected a str or bytes, not {type(data).__name__}")
        with suppress(UnicodeDecodeError):
            if data not in self._mergeable_ranks and data.decode() in self._special_tokens:
                return self._special_tokens[data.decode()]
        return self._mergeable_ranks[data]

    def encode_with_unstable(
        self, text: str, *, allowed_special: Allowed = _NONE, disallowed_special: Disallowed = "all"
    ) -> tuple[list[int], list[list[int]]]:
        """The ids that no further text can change, and each way in which the ids may go on from there.

        It follows tiktoken's rules, which are made for byte-level BPE.
        """
        allowed = self._check(text, allowed_special, disallowed_special)
        str.encode(text)
        ids = self._encode(text, allowed)
        pieces = self._tok.pre_tokenize(last := _finder(allowed).split(text)[-1])
        if not pieces:
            return ids, []
        stable = len(ids) - len(self.encode_ordinary(last[slice(*pieces[-1][1])]))
        if self._is_blank(ids[stable]):  # More text can join white space that is split now.
            while stable and self._is_blank(ids[stable - 1]):
                stable -= 1
        return ids[:stable], [list(each) for each in set(self._continuations(self.decode_bytes(ids[stable:])))]

    # Decoding

    def decode_bytes(self, tokens: Sequence[int]) -> bytes:
        """The bytes of these ids. One that is not in the vocabulary is a `KeyError`."""
        if type(tokens) is not list:
            if isinstance(tokens, str | Mapping) or not hasattr(tokens, "__getitem__"):
                raise TypeError(f"tokens must be a sequence of ids, not {type(tokens).__name__}")
            tokens = list(tokens)
        try:
            return self._tok.decode_bytes(tokens, errors="strict")
        except DecodeError:
            unknown = next(i for i in list(map(_checked_id, tokens)) if self._tok.convert_ids_to_tokens(i) is None)
            raise KeyError(f"Invalid token for decoding: {unknown}") from None

    def decode(self, tokens: Sequence[int], errors: str = "replace") -> str:
        """The text of these ids. `errors` is that of `bytes.decode`."""
        return self.decode_bytes(tokens).decode(errors=errors)

    def decode_single_token_bytes(self, token: int) -> bytes:
        """The bytes of one id, special or not; a `KeyError` if it is not in the vocabulary."""
        try:
            return self._tok.token_bytes(token)
        except DecodeError:
            raise KeyError(str(_checked_id(token))) from None

    def decode_tokens_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        """The bytes of each id."""
        return list(map(self.decode_single_token_bytes, tokens))

    def decode_with_offsets(self, tokens: Sequence[int]) -> tuple[str, list[int]]:
        """The text, which must be valid UTF-8, and for each id the index of the character that has its first byte."""
        rows = self.decode_tokens_bytes(tokens)
        starts = accumulate((len(row.translate(None, _CONTINUATION_BYTES)) for row in rows), initial=0)
        inside = (bool(row) and row[0] in _CONTINUATION_BYTES for row in rows)
        return b"".join(rows).decode(), [max(start - back, 0) for back, start in zip(inside, starts, strict=False)]

    def decode_batch(
        self, batch: Sequence[Sequence[int]], *, errors: str = "replace", num_threads: int = 8
    ) -> list[str]:
        """`decode` for each row."""
        return [data.decode(errors=errors) for data in self.decode_bytes_batch(batch, num_threads=num_threads)]

    def decode_bytes_batch(self, batch: Sequence[Sequence[int]], *, num_threads: int = 8) -> list[bytes]:
        """`decode_bytes` for each row."""
        _check_threads(num_threads)
        return list(map(self.decode_bytes, batch))

    @cached_property
    def _mergeable_ranks(self) -> dict[bytes, int]:
        """This keeps its name in tiktoken, as `_special_tokens` and `_pat_str` do, because programs read all three."""
        rows = enumerate(self._tok.vocab_bytes())
        return {data: i for i, data in rows if data and i not in self._special_token_values}

    @cached_property
    def _sorted_tokens(self) -> list[bytes]:
        return sorted(self._mergeable_ranks)

    def _check(self, text: str, allowed: Allowed, disallowed: Disallowed) -> frozenset[str]:
        """Refuse a text that has a disallowed token, and return the special tokens that are allowed."""
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        if allowed == "all":
            allowed = self._all_special
        elif not isinstance(allowed, set | frozenset):
            raise TypeError(f'allowed_special must be a set or "all", not {type(allowed).__name__}')
        known, others = _parted(self._all_special, frozenset(allowed))
        if found := _finder(others if disallowed == "all" else frozenset(disallowed or ())).search(text):
            raise ValueError(
                f"Encountered text corresponding to disallowed special token {found[0]!r}.\n"
                f"To encode it as that token, pass allowed_special={{{found[0]!r}}}. To encode it as plain text, leave "
                "it out of disallowed_special; disallowed_special=() does that for every special token."
            )
        return known

    def _encode(self, text: str, allowed: frozenset[str]) -> list[int]:
        if not allowed or allowed == self._all_special:
            whole: list[int] = self._tok.encode(text, split_special_tokens=not allowed, **_BARE)
            return whole
        ids = []
        for index, part in enumerate(_finder(allowed).split(text)):
            ids += [self._special_tokens[part]] if index % 2 else self.encode_ordinary(part)
        return ids

    def _is_blank(self, token: int) -> bool:
        return token not in self._special_token_values and not self._tok.token_bytes(token).strip(b" \n\t")

    def _continuations(self, tail: bytes) -> Iterator[tuple[int, ...]]:
        """The ids that can cover the tail, when a token that starts anywhere in it may run on past its end."""
        yield from ((self._mergeable_ranks[token],) for token in self._tokens_starting(tail))
        for start in range(max(len(tail) - self._longest, 1), len(tail)):
            for token in self._tokens_starting(tail[start:]):
                try:
                    ids = self.encode_ordinary((tail[:start] + token).decode())
                except UnicodeDecodeError:
                    ids = self._merged(tail[:start] + token)
                ends = list(accumulate(map(len, self.decode_tokens_bytes(ids))))
                yield tuple(ids[: bisect_left(ends, len(tail)) + 1])
        last = tail.decode(errors="replace")[-1:]
        if last.isspace() and last not in "\x1c\x1d\x1e\x1f" and (rest := tail.removesuffix(last.encode())):
            yield (*self._merged(rest), *self._merged(last.encode()))  # The next word may take the last space.

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._sorted_tokens))

    def _tokens_starting(self, start: bytes) -> Iterable[bytes]:
        tokens = self._sorted_tokens
        later = map(tokens.__getitem__, range(bisect_left(tokens, start), len(tokens)))
        return takewhile(lambda token: token.startswith(start), later)

    def _merged(self, data: bytes) -> list[int]:
        """The ids of bytes as one piece. They may end inside a character, so the tokenizer cannot take them."""
        ranks, parts = self._mergeable_ranks, [data[i : i + 1] for i in range(len(data))]
        while pairs := [(ranks[a + b], i) for i, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]:
            _, at = min(pairs)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return [ranks[part] for part in parts]


@lru_cache(maxsize=128)
def _parted(special: frozenset[str], allowed: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
    return special & allowed, special - allowed


@lru_cache(maxsize=128)
def _finder(tokens: frozenset[str]) -> re.Pattern[str]:
    """A pattern for any of these tokens, the longest first. Its `split` keeps them."""
    return re.compile(f"({'|'.join(map(re.escape, sorted(tokens, key=len, reverse=True)))})" if tokens else r"\A(?!)")


def _checked_id(token: int) -> int:
    if not 0 <= operator.index(token) < 2**32:
        raise OverflowError(f"{token} is no id: ids are from 0 to {2**32 - 1}")
    return operator.index(token)


def _check_threads(num_threads: int) -> None:
    if num_threads < 1:
        raise ValueError(f"num_threads must be at least 1, not {num_threads}")
