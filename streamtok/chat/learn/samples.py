"""Has a chat template write made-up messages, in which each part is a word that can be found again.

Templates differ in the form that they take their data in. A `Sampler` tries the known forms, and keeps the first in
which the template writes the words.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from streamtok.chat.probes import as_parts, attempt
from streamtok.chat.symbols import Symbols
from streamtok.chat.template import Template

QUESTION, NEXT_QUESTION, RESULT = "Qzquestion", "Qzfollowup", "Qzresult"
TEXT, THOUGHT = "Qzanswer", "Qzthought"
KEYS = ("qza", "qzb", "qzc")
FIRST_STRING, NUMBER_VALUE, LAST_STRING = "Qzfirst", 73519, "Qzlast"


class SampleCall(NamedTuple):
    """A made-up call. Its id has nine letters and digits, as the strictest templates demand."""

    name: str
    id: str
    arguments: dict[str, Any]


FIRST_CALL = SampleCall(
    "qz_alpha", "qzidalpha", dict(zip(KEYS, (FIRST_STRING, NUMBER_VALUE, LAST_STRING), strict=True))
)
SECOND_CALL = SampleCall("qz_omega", "qzidomega", {KEYS[0]: LAST_STRING})
NESTED_CALL = FIRST_CALL._replace(arguments={KEYS[0]: "Qz é", "qzd": [1, 2], "qze": True, "qzf": {"qzg": "1"}})

_SWITCH = re.compile(r"\A\s*/\w+")  # as in `/nothink`, which some templates add to the user's text
_TYPES = {"qza": "string", "qzb": "integer", "qzc": "string", "qzd": "array", "qze": "boolean", "qzf": "object"}
_PROPERTIES: dict[str, Any] = {key: {"type": kind, "description": "A value."} for key, kind in _TYPES.items()}
_PROPERTIES["qzd"]["items"] = {"type": "integer"}
_PROPERTIES["qzf"]["properties"] = {"qzg": {"type": "string", "description": "A value."}}
_PROPERTIES["qzf"]["additionalProperties"] = {"type": "string"}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": [KEYS[0]]}
TOOLS = [
    {"type": "function", "function": {"name": call.name, "description": "A tool.", "parameters": _PARAMETERS}}
    for call in (FIRST_CALL, SECOND_CALL)
]


class _Style(NamedTuple):
    """A form of the data."""

    has_tools: bool = True
    in_parts: bool = False  # content is a list of parts
    always_thinks: bool = False  # a message without reasoning has the fields for it, empty
    as_text: bool = False  # arguments are JSON text
    omits_content: bool = False  # a message of calls has no content, not an empty one
    name_in_id: bool = False  # ids are `functions.NAME:INDEX`, for templates that write the id and not the name


_TEXT_STYLES = [
    _Style(),
    _Style(has_tools=False),
    _Style(always_thinks=True),
    _Style(in_parts=True),
    _Style(False, True),
]
_CALL_STYLES = [(text, omits, in_id) for in_id in (False, True) for omits in (False, True) for text in (False, True)]


class Sampler:
    """Each method gives the folded text that follows the user's question, which is empty if the template fails."""

    def __init__(self, template: Template, special_tokens: Mapping[str, str], symbols: Symbols) -> None:
        self._template, self._special_tokens, self._symbols = template, special_tokens, symbols
        self._written: dict[str, str] = {}
        self.writes_calls = False
        for self._style in _TEXT_STYLES:
            if TEXT in self.reply(TEXT):
                break
        plain = self._style
        for as_text, omits_content, name_in_id in _CALL_STYLES:
            self._style = plain._replace(as_text=as_text, omits_content=omits_content, name_in_id=name_in_id)
            written = self.reply(calls=[FIRST_CALL])
            if FIRST_CALL.name in written and FIRST_STRING in written:
                self.writes_calls = True
                return
        self._style = plain

    def prompt(self, *, thinking: bool = True, after_call: bool = False) -> str:
        """The generation prompt: after the question, or after a call and its result."""
        messages = [self._message("", "", [FIRST_CALL]), self._result()] if after_call else []
        return self._render(messages, thinking, add_generation_prompt=True)

    def reply(
        self,
        text: str = "",
        thought: str = "",
        calls: Sequence[SampleCall] = (),
        *,
        thinking: bool = True,
        **variables: Any,
    ) -> str:
        """An assistant's message that ends the conversation."""
        return self._render([self._message(text, thought, calls)], thinking, **variables)

    def instructions(self) -> str:
        """All of the generation prompt, if it tells the model of the tools."""
        written = self._write([], True, add_generation_prompt=True)
        return self._symbols.fold(written) if FIRST_CALL.name in written else ""

    def earlier(self, text: str = "", calls: Sequence[SampleCall] = ()) -> str:
        """An assistant's message, and what follows it up to the text of the next message."""
        following = self._result() if calls else {"role": "user", "content": self._content(NEXT_QUESTION)}
        written = self._render([self._message(text, "", calls), following], True)
        before, found, _ = written.partition(RESULT if calls else NEXT_QUESTION)
        return before if found else ""

    def _content(self, text: str) -> Any:
        return as_parts(text) if self._style.in_parts else text

    def _id(self, call: SampleCall, index: int) -> str:
        return f"functions.{call.name}:{index}" if self._style.name_in_id else call.id

    def _result(self) -> dict[str, Any]:
        content = self._content(RESULT)
        return {"role": "tool", "name": FIRST_CALL.name, "tool_call_id": self._id(FIRST_CALL, 0), "content": content}

    def _message(self, text: str, thought: str, calls: Sequence[SampleCall]) -> dict[str, Any]:
        message = {
            "role": "assistant",
            "content": self._content(text) if text or not self._style.omits_content else None,
        }
        if thought or self._style.always_thinks:
            message |= dict.fromkeys(("reasoning_content", "thinking", "reasoning"), thought)
        if calls:
            write: Any = json.dumps if self._style.as_text else dict
            functions = [{"name": call.name, "arguments": write(call.arguments)} for call in calls]
            message["tool_calls"] = [
                {"id": self._id(call, index), "type": "function", "function": functions[index]}
                for index, call in enumerate(calls)
            ]
        return message

    def _render(self, messages: list[dict[str, Any]], thinking: bool, **variables: Any) -> str:
        _, found, after = self._write(messages, thinking, **variables).rpartition(QUESTION)
        return self._symbols.fold(_SWITCH.sub("", after)) if found else ""

    def _write(self, messages: list[dict[str, Any]], thinking: bool, **variables: Any) -> str:
        question = {"role": "user", "content": self._content(QUESTION)}
        given = {
            "bos_token": "",
            "eos_token": "",
            **self._special_tokens,
            "tools": TOOLS if self._style.has_tools else None,
            "documents": None,
            "add_generation_prompt": False,
            "enable_thinking": thinking,
            "thinking": thinking,
        }
        if (key := repr((messages, self._style, thinking, variables))) not in self._written:
            self._written[key] = str(attempt(self._template, given | variables, [question, *messages]))
        return self._written[key]
