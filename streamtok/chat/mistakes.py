"""Finds what a template would ignore in silence: the text of a message, or a keyword that was meant as an option."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from streamtok.chat.probes import PROBE
from streamtok.chat.request import OPTIONS, Message
from streamtok.chat.template import Rendered, Template
from streamtok.errors import ChatTemplateError

_DATA_RUN = re.compile(b"\0+")
_NUMBERED_PROBE = re.compile(rf"{PROBE}(\d{{9}})")
_MOST_WARNINGS = 16
_LIKE_AN_OPTION = 0.75
_LIKE_A_VARIABLE = 0.9  # Callers pass other models' variables on purpose, and `bos_token` is much like `eos_token`.


def mistyped_keywords(template: Template, keywords: Iterable[str]) -> list[str]:
    """A warning for each keyword that the template never reads, and that nearly spells a name that counts."""
    return [warning for name in keywords if name not in OPTIONS and (warning := _mistyped(template, name))]


def dropped_messages(indexes: list[int]) -> list[str]:
    """A warning for each of the first few messages, and no more, so that no client can flood a log.

    They hold nothing of the client's, as Python keeps each text that it warned with.
    """
    warnings = [
        f"messages.{index}: the chat template drops the text of this message, so the model will not see it"
        for index in indexes[:_MOST_WARNINGS]
    ]
    if len(indexes) > len(warnings):
        warnings[-1] += ", and the same goes for some later messages"
    return warnings


def missing_messages(text: Rendered, messages: list[Message], render: Callable[[list[Message]], Rendered]) -> list[int]:
    """The indexes of the messages that have text, none of which is in `text`, which `render` made of them.

    Mostly each text stands whole between the template's own characters, as it is or as JSON. Only if one does not is
    the chat rendered again, with probes.
    """
    runs = Counter([text.text[run.start() : run.end()].strip() for run in _DATA_RUN.finditer(text.mask())])
    for message in messages:
        if said := next(filter(str.strip, _texts(message)), None):
            run = said.strip() if said.strip() in runs else json.dumps(said, ensure_ascii=False)
            runs[run] -= 1
            if runs[run] < 0:
                break
    else:
        return []
    # A message can be taken for another with the same text, so all are probed.
    probed = {index: _probed(message, index) for index, message in enumerate(messages) if _has_text(message)}
    try:
        found = _NUMBERED_PROBE.findall(
            render([probed.get(index, message) for index, message in enumerate(messages)]).text
        )
    except ChatTemplateError:  # The template parses the text, so it does read it.
        return []
    return sorted(probed.keys() - map(int, found))


@lru_cache(1024)
def _mistyped(template: Template, name: str) -> str | None:
    if name in template.variables:
        return None
    for kind, names, cutoff in (
        ("option", OPTIONS, _LIKE_AN_OPTION),
        ("variable", template.variables, _LIKE_A_VARIABLE),
    ):
        for meant in difflib.get_close_matches(name, sorted(names), 1, cutoff):
            return f"{name!r} is no option, and the chat template never reads it; did you mean the {kind} {meant!r}?"
    return None


def _texts(message: Message) -> Iterator[str]:
    content = message.get("content")
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
            yield text


def _has_text(message: Message) -> bool:
    return any(map(str.strip, _texts(message)))


def _probed(message: Message, index: int) -> Message:
    """The message with its number on both sides of each text, since a template may keep only one end."""
    probe = f"{PROBE}{index:09}"

    def tagged(part: object) -> object:
        if isinstance(part, dict) and "text" in part:
            return {**part, "text": tagged(part["text"])}
        return f"{probe}{part}{probe}" if isinstance(part, str) and part.strip() else part

    content = message["content"]
    return {**message, "content": [*map(tagged, content)] if isinstance(content, list | tuple) else tagged(content)}
