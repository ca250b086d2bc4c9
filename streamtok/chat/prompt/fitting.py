"""Turns a conversation into the variables of one template, each datum in the form that the template reads."""

import json
from typing import Any

from streamtok.chat.conversation import OUTSIDE, Conversation, Media, Message, ToolCall, Unfinished
from streamtok.chat.prompt.arranging import INSTRUCTIONS, ROLES, Combined, arrange
from streamtok.chat.prompt.forms import CallForm, Forms, ResultForm, ToolForm
from streamtok.chat.prompt.ledger import TEXTS, Ledger
from streamtok.chat.prompt.tools import fitting_id, shown_tool
from streamtok.chat.prompt.trust import TRUSTED_ROLES, Trust, mark_variables
from streamtok.chat.reading import REASONING_FIELDS
from streamtok.chat.template import attributed, joined, trusted

# The tag of `transformers`, as templates can see it. Its space shows whether the template trims the text.
PREFILL_TAG = "CONTINUE_FINAL_MESSAGE_TAG "

_NO_REASONING = dict.fromkeys(REASONING_FIELDS, "")
_USUAL_CALLS, _USUAL_RESULTS, _USUAL_TOOLS = CallForm(), ResultForm(), ToolForm()


class Fitter:
    """Fits one conversation, and notes each datum in its `ledger`.

    A part, as its methods pass it around, is either a marked text or a dict that is ready for the template.
    """

    __slots__ = ("_first", "_forms", "_ids", "_trust", "ledger", "media")

    def __init__(self, forms: Forms, trust: Trust) -> None:
        self._forms, self._trust, self.ledger = forms, trust, Ledger()
        self._first: Message | None = None
        self._ids: dict[int, str | None] = {}
        self.media: list[tuple[Media, str, int]] = []
        """Each image or the like, with its placeholder and the source of its message."""

    def variables(self, conversation: Conversation, special_tokens: dict[str, Any]) -> dict[str, Any]:
        """All that the template gets. The `special_tokens` are already marked."""
        variables = {**special_tokens, "tools": self._forms[("no tools",)], "documents": None}
        if conversation.thinking is not None or conversation.variables or conversation.client_variables:
            variables |= self._settings(conversation)
        variables["add_generation_prompt"] = conversation.add_generation_prompt
        form = (self._forms[("tools",)] or _USUAL_TOOLS) if conversation.tools else None
        messages = arrange(conversation.messages, self._forms, self.ledger, form is not None)
        if form and form.needs_system and not (messages and messages[0].role in INSTRUCTIONS):
            messages = [Message("system", "", OUTSIDE), *messages]
        variables["messages"] = self._messages(messages)
        if form:
            self._add_tools(variables, conversation, form)
        if conversation.documents is not None:
            variables["documents"] = [
                attributed(document, self.ledger.enter(index, "documents", None, any(document.values())))
                for index, document in enumerate(conversation.documents)
            ]
        return variables

    def _settings(self, conversation: Conversation) -> dict[str, Any]:
        given = conversation.client_variables | mark_variables(conversation.variables)
        if conversation.thinking is None:
            return given
        switch = {} if "enable_thinking" in given else self._forms["switch", conversation.thinking]
        settings = mark_variables(switch) | given
        if conversation.reasoning_effort is not None:
            settings.pop("reasoning_effort", None)
            settings |= mark_variables(self._forms["effort", conversation.reasoning_effort])
        return settings

    def _add_tools(self, variables: dict[str, Any], conversation: Conversation, form: ToolForm) -> None:
        tools, enter, forms = conversation.tools or [], self.ledger.enter, self._forms
        is_needed = conversation.tool_choice.mode != "none"
        shown = [shown_tool(tool, form, forms) for tool in tools]
        if form.variable is None:
            listing = json.dumps(shown, ensure_ascii=False)
            variables["messages"][0]["tools"] = attributed(listing, enter(0, "tools", None, is_needed))
            return
        # A template may hold back a tool that is marked for loading later.
        variables[form.variable] = [
            attributed(tool, enter(index, "tools", None, is_needed and not _is_deferred(tool)))
            for index, tool in enumerate(shown)
        ]

    def _messages(self, messages: list[Message]) -> list[dict[str, Any]]:
        """Most messages are a role and a text, and for those this loop does what `_message` would, in line."""
        data, least, mark = self.ledger.data, self.ledger.least, self._trust.mark
        plain_roles: set[str] = set()
        fitted = []
        self._first = messages[0] if messages else None
        for message in messages:
            role, content = message.role, message.content
            if (
                type(content) is str
                and content
                and message.reasoning is None
                and not (message.calls or message.name or message.others or message.call_id)
                and (role in plain_roles or self._is_plain(message, plain_roles))
            ):
                fitted.append({"role": TRUSTED_ROLES[role], "content": mark(content, len(least), role)})
                data.append((message.source, TEXTS[role == "assistant"], content))
                least.append(len(content))
                continue
            fitted.append(self._message(message))
        return fitted

    def _is_plain(self, message: Message, plain_roles: set[str]) -> bool:
        """Whether this text goes in as it is. If that holds for all of its role, the role is noted."""
        role, forms = message.role, self._forms
        if role == "tool" or role not in ROLES or forms["content", self._place_of(message), "text"] != "text":
            return False
        if role == "assistant" and forms[("no reasoning",)] != "omitted":
            return False
        if role not in INSTRUCTIONS:
            plain_roles.add(role)
        return True

    def _place_of(self, message: Message) -> str:
        """The role by which questions about a message's content are asked."""
        role = message.role
        if role in INSTRUCTIONS:
            return role if message is self._first else f"later {role}"
        return role if role in ROLES else "user"

    def _message(self, message: Message) -> dict[str, Any]:
        role, forms = message.role, self._forms
        fields: dict[str, Any] = {"role": TRUSTED_ROLES.get(role, role)}
        reasoning = self._reasoning(message) if role == "assistant" else None
        place = None if reasoning is None else forms["reasoning", bool(message.calls)] or "fields"
        parts = self._parts(message)
        if place == "part":
            fields["content"] = [{"type": "thinking", "thinking": reasoning}, *map(_as_part, parts)]
        elif parts or not message.calls:
            fields["content"] = self._content(message, parts)
        elif (no_content := (forms[("calls",)] or _USUAL_CALLS).no_content) != "omitted":
            fields["content"] = self._content(message, parts) if no_content == "empty" else None
        if message.calls:
            fields["tool_calls"] = [self._call(call, message.source) for call in message.calls]
        if place == "fields":
            fields = {"thinking": reasoning, **fields, "reasoning": reasoning, "reasoning_content": reasoning}
        elif place is None:
            if role == "assistant" and forms[("no reasoning",)] == "empty":
                fields |= _NO_REASONING
        elif place != "part":
            fields[place] = reasoning
        if role == "tool":
            self._add_link(fields, message)
        elif message.call_id is not None:
            fields["tool_call_id"] = message.call_id
        if message.name is not None:
            fields["name"] = message.name
        if message.others:
            self._add_others(fields, message)
        return fields

    def _content(self, message: Message, parts: list[Any]) -> Any:
        shape = "parts" if type(message.content) is list else "text"
        form = self._forms["content", self._place_of(message), shape]
        if form == "parts" or any(type(part) is dict for part in parts):
            return [*map(_as_part, parts)] if parts or message.calls else [_as_part("")]
        text = parts[0] if len(parts) == 1 else _join(parts, "\n")
        return text if form == "text" else [_as_part(text)]

    def _parts(self, message: Message, role: str | None = None) -> list[Any]:
        """`role` is the place of the combined message in which this one stands."""
        if isinstance(message, Combined):
            return _combine([self._parts(piece, self._place_of(message)) for piece in message.pieces])
        content, others = message.content, message.others
        if others and "content" in others and (self._forms.thorough or role):
            content = _as_text(others["content"])
        if isinstance(content, str):
            return [self._text(content, message, role)] if content or type(content) is Unfinished else []
        parts = [self._part(part, message, role) for part in content]
        return [part for part in parts if part is not None]

    def _part(self, part: Any, message: Message, role: str | None) -> Any:
        if isinstance(part, str):
            return self._text(part, message, role) if part or type(part) is Unfinished else None
        shown_as = role or self._place_of(message)
        if type(part) is Media:
            if placeholder := self._forms["media", shown_as, part.kind]:
                self.media.append((part, placeholder.text, message.source))
                return {"type": trusted(placeholder.type)}
            if message.role == "tool":  # `arrange` has put it into a message of its own.
                return None
        elif self._forms["part", shown_as, str(part.get("type")), *part]:
            origin = self.ledger.enter(message.source, "content", None, 0)
            return {key: attributed(value, origin) for key, value in part.items()}
        elif part.get("type") == "tool_reference" and type(part.get("name")) is str:
            return self._text(part["name"], message, role)
        self.ledger.unplaced.append((message.source, "content", None))
        return None

    def _text(self, text: str, message: Message, role: str | None) -> Any:
        """The template's own rule may leave out a remark beside a call."""
        author = "system" if message.role == "developer" and role in ("system", "later system") else message.role
        return self._marked(text, message.source, TEXTS[author == "assistant"], author, is_needed=not message.calls)

    def _marked(self, text: str, source: int, field: str, author: str, *, is_needed: bool) -> Any:
        origin = self.ledger.enter(source, field, text, len(text) if is_needed else 0)
        if type(text) is str:
            return self._trust.mark(text, origin, author)
        self.ledger.tag = self.ledger.enter(source, "", None, 0)
        return joined([self._trust.mark(str.__str__(text), origin, author), attributed(PREFILL_TAG, self.ledger.tag)])

    def _reasoning(self, message: Message) -> Any:
        if isinstance(message, Combined):
            thoughts = [thought for thought in map(self._reasoning, message.pieces) if thought is not None]
            return _join(thoughts, "\n\n") if thoughts else None
        if message.reasoning is None:
            return None
        source = message.source if message.reasoning_source is None else message.reasoning_source
        return self._marked(message.reasoning, source, "reasoning", "assistant", is_needed=False)

    def _call(self, call: ToolCall, source: int) -> dict[str, Any]:
        forms, enter = self._forms, self.ledger.enter
        form, source = forms[("calls",)] or _USUAL_CALLS, source if call.source is None else call.source
        call_id: Any = fitting_id(call, len(self._ids), forms)
        self._ids[id(call)] = call_id
        is_named = form.ids == "named"
        name = attributed(call.name, enter(source, "tool_calls.name", call.name, bool(call.name) and not is_named))
        if call_id is not None:
            call_id = attributed(call_id, enter(source, "tool_calls.name", call_id, is_named))
        arguments = call.arguments
        if isinstance(arguments, str) and forms[("broken arguments",)] == "wrap":
            arguments = {"arguments": arguments}
        if form.arguments == "text" and not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        shown = attributed(arguments, enter(source, "tool_calls.arguments", None, bool(call.arguments)))
        if call.others is None or forms.thorough:
            fields = {"id": call_id, "function": {"arguments": shown, "name": name}, "type": "function"}
        elif "function" in call.others:
            fields = {**call.others, "id": call_id}
            fields["function"] = {**fields["function"], "name": name, "arguments": shown}
        else:
            fields = {**call.others, "id": call_id, "name": name, "arguments": shown}
        if call_id is None:
            del fields["id"]
        return fields

    def _add_link(self, fields: dict[str, Any], result: Message) -> None:
        form, call = self._forms[("result",)] or _USUAL_RESULTS, result.answers
        fields["role"] = TRUSTED_ROLES.get(form.role, form.role)
        if (call_id := self._ids.get(id(call)) or result.call_id) is not None:
            fields["tool_call_id"] = attributed(call_id, self.ledger.enter(result.source, "tool_call_id", None, 0))
        if call is not None and (form.needs_name or self._forms.thorough):
            fields["name"] = call.name

    def _add_others(self, fields: dict[str, Any], message: Message) -> None:
        for key, value in (message.others or {}).items():
            if isinstance(value, Unfinished):
                fields[key] = self._marked(value, message.source, key, "", is_needed=True)
            elif key != "content":
                is_needed = key == "tools" and bool(value)
                fields[key] = attributed(value, self.ledger.enter(message.source, f"{key}.other", None, is_needed))
            elif not (self._forms.thorough or isinstance(message, Combined)):
                fields[key] = attributed(value, self.ledger.enter(message.source, "content.other", None, bool(value)))


def _is_deferred(tool: dict[str, Any]) -> bool:
    function = tool.get("function")
    return bool(tool.get("defer_loading") or (type(function) is dict and function.get("defer_loading")))


def _as_part(part: Any) -> dict[str, Any]:
    return part if type(part) is dict else {"type": "text", "text": part}


def _as_text(content: Any) -> str:
    """Content of a shape that only some templates read."""
    if isinstance(content, list | tuple) and all(type(item) is str for item in content):
        return "\n".join(content)
    return json.dumps(content, ensure_ascii=False, default=repr)


def _join(texts: list[Any], separator: str) -> Any:
    return joined([piece for text in texts for piece in (separator, text)][1:]) if texts else ""


def _combine(messages: list[list[Any]]) -> list[Any]:
    """The parts of several messages as those of one. Texts that meet become one, with a blank line between messages."""
    parts: list[Any] = []
    texts: list[Any] = []
    for own in messages:
        for index, part in enumerate(own):
            if type(part) is dict:
                parts += [joined(texts), part] if texts else [part]
                texts = []
            else:
                texts += ["\n" if index else "\n\n", part] if texts else [part]
    return [*parts, joined(texts)] if texts else parts
