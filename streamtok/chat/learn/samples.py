"""Has a chat template write made-up messages, in which each part is a word that can be found again.

The prober fits those messages to the template, so they take the form that a caller's would.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamtok.chat.conversation import Conversation, Message, ToolCall
from streamtok.chat.learn.prober import Prober
from streamtok.chat.reading import function_tool
from streamtok.chat.symbols import Symbols
from streamtok.errors import ChatTemplateError

QUESTION, NEXT_QUESTION, RESULT = "Qzquestion", "Qzfollowup", "Qzresult"
TEXT, THOUGHT = "Qzanswer", "Qzthought"
KEYS, LIST_KEY = ("qza", "qzb", "qzc"), "qzd"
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
NESTED_CALL = FIRST_CALL._replace(arguments={KEYS[0]: "Qz é", LIST_KEY: [1, 2], "qze": True, "qzf": {"qzg": "1"}})

_SWITCH = re.compile(r"\A\s*/\w+")  # as in `/nothink`, which some templates add to the user's text
_TYPES = {"qza": "string", "qzb": "integer", "qzc": "string", "qzd": "array", "qze": "boolean", "qzf": "object"}
_PROPERTIES: dict[str, Any] = {key: {"type": kind, "description": "A value."} for key, kind in _TYPES.items()}
_PROPERTIES["qzd"]["items"] = {"type": "integer"}
_PROPERTIES["qzf"]["properties"] = {"qzg": {"type": "string", "description": "A value."}}
_PROPERTIES["qzf"]["additionalProperties"] = {"type": "string"}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": [KEYS[0]]}
TOOLS = [function_tool(call.name, "A tool.", _PARAMETERS) for call in (FIRST_CALL, SECOND_CALL)]

# A model writes one message, so none may be split to suit the template.
_AS_ONE_MESSAGE: dict[Any, str] = dict.fromkeys([("several calls",), ("remark", False), ("remark", True)], "keep")


class Sampler:
    """Each method gives the folded text that follows the user's question, which is empty if the template fails."""

    def __init__(self, prober: Prober, symbols: Symbols) -> None:
        self._prober, self._forms, self._symbols = prober, prober.forms.supposing(_AS_ONE_MESSAGE), symbols
        self._written: dict[str, str] = {}
        self._has_tools = True
        self.failure: str | None = None
        """Why the template has refused a conversation with tools, the first time that it did."""
        self._has_tools = self.takes_tools = bool(self._write([], True, add_generation_prompt=True))
        written = self.reply(calls=[FIRST_CALL])
        self.writes_calls = FIRST_CALL.name in written and FIRST_STRING in written

    def prompt(self, *, thinking: bool = True, after_call: bool = False) -> str:
        """The generation prompt: after the question, or after a call and its result."""
        messages = [_message("", "", [FIRST_CALL]), _result()] if after_call else []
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
        return self._render([_message(text, thought, calls)], thinking, **variables)

    def instructions(self) -> str:
        """All of the generation prompt, if it tells the model of the tools."""
        written = self._write([], True, add_generation_prompt=True)
        return self._symbols.fold(written) if FIRST_CALL.name in written else ""

    def earlier(self, text: str = "", calls: Sequence[SampleCall] = ()) -> str:
        """An assistant's message, and what follows it up to the text of the next message."""
        following = _result() if calls else Message("user", NEXT_QUESTION, 0)
        written = self._render([_message(text, "", calls), following], True)
        before, found, _ = written.partition(RESULT if calls else NEXT_QUESTION)
        return before if found else ""

    def _render(self, messages: list[Message], thinking: bool, **variables: Any) -> str:
        _, found, after = self._write(messages, thinking, **variables).rpartition(QUESTION)
        return self._symbols.fold(_SWITCH.sub("", after)) if found else ""

    def _write(
        self, messages: list[Message], thinking: bool, add_generation_prompt: bool = False, **variables: Any
    ) -> str:
        conversation = Conversation(
            [Message("user", QUESTION, 0), *messages],
            TOOLS if self._has_tools else None,
            add_generation_prompt=add_generation_prompt,
            thinking=thinking,
            variables=variables,
        )
        if (key := repr((messages, self._has_tools, thinking, add_generation_prompt, variables))) not in self._written:
            try:
                self._written[key] = self._prober.render(conversation, self._forms)[0].text
            except ChatTemplateError as error:
                self._written[key], self.failure = "", self.failure or str(error)
        return self._written[key]


def _message(text: str, thought: str, calls: Sequence[SampleCall]) -> Message:
    made = [ToolCall(call.name, call.arguments, call.id) for call in calls]
    return Message("assistant", text, 0, thought or None, made)


def _result() -> Message:
    return Message("tool", RESULT, 0, call_id=FIRST_CALL.id, name=FIRST_CALL.name)
