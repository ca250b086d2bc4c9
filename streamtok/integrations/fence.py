"""Guards a chat that an engine lays out with its own code, which cannot say which characters came from the data.

Before that code runs, a mark is put into each control token that the data holds, or could form with its neighbours. The
encoder then finds no token there. Afterwards the mark is taken out of the ids, and what surrounds it is spelled as
text. A layout may also delete characters, so whatever could begin a token gets a mark too, which goes again if no token
has formed around it. The mark is a random word, so that it survives JSON and lower case. A client that knew it could
gain no token.
"""

import json
import re
import secrets
import string
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, TypeVar

from streamtok.chat.prompt.guard import is_markup
from streamtok.chat.prompt.trust import TRUSTED_ROLES
from streamtok.encode import Finder

MARK = "".join(secrets.choice(string.ascii_lowercase) for _ in range(24))

_Data = TypeVar("_Data")
_ROLES = frozenset({*TRUSTED_ROLES, "query", "document"})
_BRACKETS = re.compile(r"^\W+|\W+$")
_TAG = r"</?\w{1,40}>"
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class Fence:
    """Knows the control tokens of an engine's tokenizer: those that are special or markup, and that it finds in text.

    The `trusted` ones are left alone. `fold` is what happens to a text before those tokens are looked for in it.
    """

    def __init__(self, tokenizer: Any, trusted: Collection[str] = (), fold: Callable[[str], str] | None = None) -> None:
        self._tokenizer, self._fold = tokenizer, fold
        added = getattr(tokenizer, "added_tokens_decoder", {}).values()
        self._special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
        names = self._special.union(filter(is_markup, tokenizer.get_added_vocab()))
        ids = {name: tokenizer.convert_tokens_to_ids(name) for name in sorted(names) if len(name) > 1}
        ids = {name: token_id for name, token_id in ids.items() if token_id in self._encode(name)}
        self._control_ids = frozenset(ids.values())
        eats_space = {token.content for token in added if token.rstrip}
        self._anchor = min(ids, key=eats_space.__contains__, default="")
        tokens = [name for name in ids if name not in trusted]
        self._find = Finder(dict.fromkeys(tokens, 0)).find
        self._longest = max(map(len, tokens), default=0)
        self._starts = {part for name in tokens for n in range(1, len(name)) if not (part := name[:n]).isalnum()}
        self._ends = {part for name in tokens for n in range(1, len(name)) if not (part := name[n:]).isalnum()}
        self._words = {_BRACKETS.sub("", name) for name in tokens} - {""}
        self._tags = {re.sub(r"\d", "", name) for name in tokens if re.fullmatch(_TAG, name)}  # Thousands are numbered.
        # A mark behind a quote or a backslash would spoil JSON.
        firsts = "".join(sorted({name[0] for name in tokens if re.match(r'[^\w\s"\\]', name)}))
        kept = "|".join(map(re.escape, sorted(trusted, key=len, reverse=True))) or "(?!)"
        first = f"[{re.escape(firsts)}]" if firsts else "(?!)"
        self._beginnings = re.compile(f"(?={first})(?:(?P<kept>{kept})|(?P<tag>{_TAG})|.)")

    def protect(self, data: _Data) -> _Data:
        """JSON's values or Pydantic's models, with marks in their text. What needs no mark is not copied."""
        protected: _Data = self._protect(data, None, False)
        return protected

    def settle(self, text: str, template: str | None = None) -> str:
        """The text of a prompt, with only the marks that keep a token from forming.

        Under a `template`, a token that is neither special nor written by it is ordinary vocabulary, and may form.
        """
        pieces = text.split(MARK)
        plain = "".join(pieces)
        if self._fold and len(list(self._tokens_in(self._fold(plain)))) > len(list(self._tokens_in(plain))):
            raise ValueError("a message holds text that this model's tokenizer would normalize into a control token")
        if len(pieces) == 1:
            return text
        inside = {
            position
            for start, stop in self._tokens_in(plain)
            if template is None or plain[start:stop] in self._special or plain[start:stop] in template
            for position in range(start + 1, stop)
        }
        settled, position = [pieces[0]], len(pieces[0])
        for piece in pieces[1:]:
            settled.append(MARK + piece if position in inside else piece)
            position += len(piece)
        return "".join(settled)

    def mend(self, ids: list[int]) -> list[int]:
        """The ids of a protected prompt without its marks, and with no more control tokens than it had."""
        mended: list[int] = []
        for is_control, group in groupby(ids, self._control_ids.__contains__):
            run = list(group)
            text = "" if is_control else self._decode_within(run)
            mended += self._spell(text.split(MARK)) if MARK in text else run
        return mended

    def controls(self, ids: list[int]) -> list[int]:
        """The control tokens among some ids."""
        return list(filter(self._control_ids.__contains__, ids))

    def _protect(self, value: Any, field: Any, in_arguments: bool) -> Any:
        in_arguments = in_arguments or field == "arguments"
        if isinstance(value, str):
            if field == "arguments":
                with suppress(ValueError, RecursionError):  # JSON's escapes can hide a token.
                    parsed = json.loads(value)
                    if (protected := self._protect(parsed, None, True)) is not parsed:
                        return json.dumps(protected, ensure_ascii=False)
            is_name = field == "name" or (field == "role" and value not in _ROLES)
            return self._marked(value, is_name, is_fetched=field == "url" and not in_arguments)
        if isinstance(value, list | tuple):
            items = [self._protect(item, None, in_arguments) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, dict):
            fields = {
                self._marked(key, in_arguments) if isinstance(key, str) else key: self._protect(item, key, in_arguments)
                for key, item in value.items()
            }
            return value if all(key in value and item is value[key] for key, item in fields.items()) else fields
        if hasattr(value, "model_copy"):
            fields = dict(value)
            changed = {k: new for k, old in fields.items() if (new := self._protect(old, k, in_arguments)) is not old}
            return value.model_copy(update=changed) if changed else value
        return value

    def _marked(self, text: str, is_name: bool, is_fetched: bool = False) -> str:
        """Put a mark wherever the text holds a control token, or could become part of one.

        An engine's layout may put brackets around a name, and may join any text to its neighbours, trimmed or not.
        """
        if is_name and text in self._words:
            return text + MARK
        places = {start + 1 for start, _ in self._tokens_in(text)}
        if not is_fetched:
            places.update(start + 1 for start in self._possible_starts(text))
        if core := text.strip():
            first, sizes = len(text) - len(text.lstrip()), range(1, min(len(core), self._longest) + 1)
            if any(core[:size] in self._ends for size in sizes):
                places.add(first)
            if any(core[-size:] in self._starts for size in sizes):
                places.add(first + len(core))
        if not places:
            return text
        cuts = sorted(places)
        return MARK.join(text[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(text)], strict=True))

    def _possible_starts(self, text: str) -> Iterator[int]:
        """Where a token could begin once characters are deleted. What a layout may look for, or parse, stays whole."""
        if not self._beginnings.search(text):
            return
        spans = [(0, len(text))]
        with suppress(ValueError, RecursionError):
            json.loads(text)
            spans = [quoted.span() for quoted in _JSON_STRING.finditer(text)]
        for found in (found for span in spans for found in self._beginnings.finditer(text, *span)):
            if found.lastgroup is None or (found.lastgroup == "tag" and self._hides_a_token(found[0])):
                yield found.start()

    def _hides_a_token(self, tag: str) -> bool:
        return any(_is_scattered_in(tag, name) for name in self._tags)

    def _tokens_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each token is, also those that overlap."""
        start = -1
        while match := self._find(text, start + 1):
            start, stop, _ = match
            yield start, stop

    def _spell(self, pieces: list[str]) -> list[int]:
        """Pieces are encoded together where that makes no control token, so a harmless chat keeps the engine's ids."""
        for attempt in (["".join(pieces)], pieces):
            ids = [token_id for piece in attempt for token_id in self._encode_within(piece)]
            if self._control_ids.isdisjoint(ids):
                return ids
        raise ValueError("a message holds a control token that this model's tokenizer cannot write as text")

    # Many tokenizers treat the start of a text specially, so these two methods put a token in front and drop it again.

    def _encode_within(self, text: str) -> list[int]:
        return self._encode(self._anchor + text)[len(self._encode(self._anchor)) :]

    def _decode_within(self, ids: list[int]) -> str:
        options = {"clean_up_tokenization_spaces": False} if hasattr(self._tokenizer, "added_tokens_decoder") else {}
        text: str = self._tokenizer.decode([*self._encode(self._anchor), *ids], skip_special_tokens=False, **options)
        return text.partition(self._anchor)[2]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _is_scattered_in(text: str, part: str) -> bool:
    rest = iter(text)
    return all(char in rest for char in part)
