"""This kernel turns a conversation into the variables of one template, each datum in the form that the template reads.

It is compiled because it visits every field of every message, which in Python takes longer than the rendering.
"""

cimport cython

import json

from streamtok.chat.conversation import OUTSIDE, Media, Message, Unfinished
from streamtok.chat.prompt._usual import is_arranged
from streamtok.chat.prompt.arranging import INSTRUCTIONS, ROLES, Combined, arrange
from streamtok.chat.prompt.forms import CallForm, ResultForm, ToolForm
from streamtok.chat.prompt.ledger import Ledger
from streamtok.chat.prompt.tools import ID_LENGTH, fitting_id, shown_tool
from streamtok.chat.prompt.trust import TRUSTED_ROLES, mark_variables
from streamtok.chat.reading import REASONING_FIELDS
from streamtok.chat.template import attributed, joined, trusted

# This marks the end of a prefill. It is the text that `transformers` uses, since a template may look for it. Its
# trailing space shows whether the template trims the text.
PREFILL_TAG = "CONTINUE_FINAL_MESSAGE_TAG "

cdef object ATTRIBUTED = attributed, COMBINED = Combined
cdef dict SHOWN_ROLES = TRUSTED_ROLES, NO_REASONING = dict.fromkeys(REASONING_FIELDS, "")
cdef object USUAL_CALLS = CallForm(), USUAL_RESULTS = ResultForm(), USUAL_TOOLS = ToolForm()
cdef dict TEXT_QUESTIONS = {role: ("content", role, "text") for role in ("user", "assistant", "tool")}


@cython.final
cdef class Fitter:
    """Fits one conversation, and notes each datum in its `ledger`.

    A part, as its methods pass it around, is either a marked text or a dict that is ready for the template.
    """

    cdef readonly object ledger
    cdef readonly list media  # Each image or the like, with its placeholder and the source of its message.
    cdef object forms, trust, find, first
    cdef bint thorough, trusts_tokens
    cdef list data, least
    cdef dict new_ids  # By the `id` of each call whose own id the template does not take.
    cdef set seen_ids
    cdef Py_ssize_t call_count

    def __init__(self, forms, trust):
        self.forms, self.thorough, self.media, self.new_ids, self.seen_ids = forms, forms.thorough, [], {}, set()
        self.trust, self.find, self.trusts_tokens = trust, trust.find, bool(trust.tokens)
        self.data, self.least = [(0, "", None)], [0]  # The origin 0 is the template's own.
        self.ledger = Ledger(self.data, self.least, [])

    def variables(self, conversation, dict special_tokens not None):
        """All that the template gets. The `special_tokens` are already marked."""
        cdef dict variables = special_tokens.copy()
        variables["tools"], variables["documents"] = self.forms["no tools", bool(conversation.documents)], None
        if conversation.thinking is not None or conversation.variables or conversation.client_variables:
            variables.update(self.settings(conversation))
        variables["add_generation_prompt"] = conversation.add_generation_prompt
        form = (self.forms[("tools",)] or USUAL_TOOLS) if conversation.tools else None
        messages = conversation.messages
        if self.thorough or not is_arranged(messages, self.forms, form is not None):
            messages = arrange(messages, self.forms, self.ledger, form is not None)
        if form is not None and form.needs_system and not (messages and messages[0].role in INSTRUCTIONS):
            messages = [Message("system", "", OUTSIDE), *messages]
        self.first = messages[0] if messages else None
        variables["messages"] = [self.message(message) for message in messages]
        if form is not None:
            self.add_tools(variables, conversation, form)
        if conversation.documents is not None:
            variables["documents"] = [
                self.datum(document, index, "documents", any(document.values()))
                for index, document in enumerate(conversation.documents)
            ]
        return variables

    cdef Py_ssize_t enter(self, source, str field, value, Py_ssize_t least) except -1:
        """Note a datum of which the prompt must hold at `least` so many characters, and give its origin."""
        self.data.append((source, field, value))
        self.least.append(least)
        return len(self.least) - 1

    cdef datum(self, value, source, str field, bint is_needed):
        return ATTRIBUTED(value, self.enter(source, field, value, is_needed))

    cdef dict settings(self, conversation):
        given = conversation.client_variables | mark_variables(conversation.variables)
        if conversation.thinking is None:
            return given
        switch = {} if "enable_thinking" in given else self.forms["switch", conversation.thinking]
        settings = mark_variables(switch) | given
        if conversation.reasoning_effort is not None:
            settings.pop("reasoning_effort", None)
            settings |= mark_variables(self.forms["effort", conversation.reasoning_effort])
        return settings

    cdef add_tools(self, dict variables, conversation, form):
        cdef bint is_needed = conversation.tool_choice.mode != "none", is_changed = self.thorough or form.is_bare
        cdef list shown = [
            tool.shown if is_complete(tool.shown) and not is_changed else shown_tool(tool, form, self.forms)
            for tool in conversation.tools
        ]
        if form.variable is None:
            variables["messages"][0]["tools"] = self.datum(json.dumps(shown, ensure_ascii=False), 0, "tools", is_needed)
        else:
            variables[form.variable] = [
                self.datum(tool, index, "tools", is_needed and not is_deferred(tool))
                for index, tool in enumerate(shown)
            ]

    cdef str place_of(self, message):
        """The role by which questions about a message's content are asked."""
        role = message.role
        if role in INSTRUCTIONS:
            return role if message is self.first else f"later {role}"
        return role if role in ROLES else "user"

    cdef dict message(self, message):
        cdef str role = message.role
        cdef dict fields = {}
        cdef bint is_assistant = role == "assistant", has_calls = is_assistant and message.calls
        reasoning = self.reasoning(message) if is_assistant else None
        place = None if reasoning is None else self.forms["reasoning", has_calls] or "fields"
        if place == "fields":
            fields["thinking"] = reasoning
        fields["role"] = SHOWN_ROLES.get(role, role)
        if place == "part":
            fields["content"] = [{"type": "thinking", "thinking": reasoning}, *map(as_part, self.parts(message, None))]
        else:
            self.add_content(fields, message, role, has_calls)
        if has_calls:
            fields["tool_calls"] = [self.call(call, message.source) for call in message.calls]
        if place == "fields":
            fields["reasoning"] = fields["reasoning_content"] = reasoning
        elif place is None:
            if is_assistant and self.forms[("no reasoning",)] == "empty":
                fields.update(NO_REASONING)
        elif place != "part":
            fields[place] = reasoning
        if role == "tool":
            self.add_link(fields, message)
        elif message.call_id is not None:
            fields["tool_call_id"] = message.call_id
        if message.name is not None:
            fields["name"] = message.name
        if message.others is not None:
            self.add_others(fields, message)
        return fields

    cdef add_content(self, dict fields, message, str role, bint has_calls):
        cdef list parts = self.parts(message, None)
        if has_calls and not parts:
            no_content = (self.forms[("calls",)] or USUAL_CALLS).no_content
            if no_content != "empty":
                if no_content == "null":
                    fields["content"] = None
                return
        if type(message.content) is list:
            form = self.forms["content", self.place_of(message), "parts"]
        else:
            form = self.forms[TEXT_QUESTIONS.get(role) or ("content", self.place_of(message), "text")]
        if form == "parts" or holds_dict(parts):
            fields["content"] = list(map(as_part, parts)) if parts or has_calls else [as_part("")]
        else:
            text = parts[0] if len(parts) == 1 else join(parts, "\n")
            fields["content"] = text if form == "text" else [as_part(text)]

    cdef list parts(self, message, role):
        """`role` is the place of the combined message in which this one stands."""
        if type(message) is COMBINED:
            return combine([self.parts(piece, self.place_of(message)) for piece in message.pieces])
        content, others = message.content, message.others
        if others is not None and "content" in others and (self.thorough or role):
            content = as_text(others["content"])
        if isinstance(content, str):
            return [self.text(content, message, role)] if content or type(content) is Unfinished else []
        parts = [self.part(part, message, role) for part in content]
        return [part for part in parts if part is not None]

    cdef part(self, part, message, role):
        if isinstance(part, str):
            is_kept = part or type(part) is Unfinished or self.forms[("empty parts",)] == "keep"
            return self.text(part, message, role) if is_kept else None
        shown_as = role or self.place_of(message)
        if type(part) is Media:
            if placeholder := self.forms["media", shown_as, part.kind]:
                self.media.append((part, placeholder.text, message.source))
                return {"type": trusted(placeholder.type)}
            if message.role == "tool":  # `arrange` has put it into a message of its own.
                return None
        elif self.forms["part", shown_as, str(part.get("type")), *part]:
            origin = self.enter(message.source, "content", None, 0)
            return {key: attributed(value, origin) for key, value in part.items()}
        elif part.get("type") == "tool_reference" and type(part.get("name")) is str:
            return self.text(part["name"], message, role)
        self.ledger.unplaced.append((message.source, "content", None))
        return None

    cdef text(self, text, message, role):
        """The template's own rule may leave out a remark beside a call."""
        author = message.role
        if author == "assistant":
            field = "content" if message.reasoning else "content.answer"
            return self.marked(text, message.source, field, True, not message.calls)
        takes_markers = author == "system" or (author == "developer" and role in ("system", "later system"))
        return self.marked(text, message.source, "content", takes_markers, True)

    cdef marked(self, text, source, str field, bint takes_markers, bint is_needed):
        """The assistant wrote a reply's markers itself, and a system message may show it how to write them."""
        cdef Py_ssize_t origin = self.enter(source, field, text, len(text) if is_needed else 0)
        exact = text if type(text) is str else str.__str__(text)
        if (takes_markers or self.trusts_tokens) and self.find(exact, 0) is not None:
            shown = self.trust.mark(exact, origin, takes_markers)
        else:
            shown = ATTRIBUTED(exact, origin)
        if exact is text:
            return shown
        self.ledger.tag = self.enter(source, "", None, 0)
        return joined([shown, ATTRIBUTED(PREFILL_TAG, self.ledger.tag)])

    cdef reasoning(self, message):
        if type(message) is COMBINED:
            thoughts = [self.reasoning(piece) for piece in message.pieces if piece.reasoning is not None]
            return join(thoughts, "\n\n") if thoughts else None
        if message.reasoning is None:
            return None
        source = message.source if message.reasoning_source is None else message.reasoning_source
        return self.marked(message.reasoning, source, "reasoning", True, False)

    cdef dict call(self, call, source):
        cdef dict fields
        form, call_id, arguments = self.forms[("calls",)] or USUAL_CALLS, call.id, call.arguments
        cdef bint is_named = form.ids == "named", is_new = call_id and call_id not in self.seen_ids
        if call.source is not None:
            source = call.source
        if is_named or self.thorough or not is_new or (len(call_id) != ID_LENGTH and self.forms["id", True] != "keep"):
            call_id = self.new_ids[id(call)] = fitting_id(call, self.call_count, is_new, self.forms)
        self.seen_ids.add(call.id)
        self.call_count += 1
        name = self.datum(call.name, source, "tool_calls.name", call.name and not is_named)
        if call_id is not None:
            call_id = self.datum(call_id, source, "tool_calls.name", is_named)
        if type(arguments) is str and self.forms[("broken arguments",)] == "wrap":
            arguments = {"arguments": arguments}
        if type(arguments) is not str and form.arguments == "text":
            arguments = json.dumps(arguments, ensure_ascii=False)
        arguments = self.datum(arguments, source, "tool_calls.arguments", call.arguments)
        if call.others is None or self.thorough:
            fields = {"id": call_id, "function": {"arguments": arguments, "name": name}, "type": "function"}
        elif "function" in call.others:
            fields = {**call.others, "id": call_id}
            fields["function"] = {**fields["function"], "name": name, "arguments": arguments}
        else:
            fields = {**call.others, "id": call_id, "name": name, "arguments": arguments}
        if call_id is None:
            del fields["id"]
        return fields

    cdef add_link(self, dict fields, result):
        form, call, call_id = self.forms[("result",)] or USUAL_RESULTS, result.answers, result.call_id
        if form.role != "tool":
            fields["role"] = SHOWN_ROLES.get(form.role, form.role)
        if call is not None:
            call_id = (self.new_ids.get(id(call), call.id) if self.new_ids else call.id) or call_id
        if call_id is not None:
            fields["tool_call_id"] = self.datum(call_id, result.source, "tool_call_id", False)
        if call is not None and (self.thorough or form.needs_name):
            fields["name"] = call.name

    cdef add_others(self, dict fields, message):
        for key, value in message.others.items():
            if isinstance(value, Unfinished):
                fields[key] = self.marked(value, message.source, key, False, True)
            elif key != "content":
                fields[key] = self.datum(value, message.source, f"{key}.other", key == "tools" and value)
            elif not (self.thorough or type(message) is COMBINED):
                fields[key] = self.datum(value, message.source, "content.other", value)


cdef bint is_complete(dict tool) except -1:
    function = tool.get("function")
    if type(function) is not dict:
        return False
    return (<dict>function).get("description") is not None and (<dict>function).get("parameters") is not None


cdef bint is_deferred(dict tool) except -1:
    """A template may hold back a tool that is marked for loading later."""
    function = tool.get("function")
    return tool.get("defer_loading") or (type(function) is dict and (<dict>function).get("defer_loading"))


cdef bint holds_dict(list parts) noexcept:
    for part in parts:
        if type(part) is dict:
            return True
    return False


def as_part(part):
    return part if type(part) is dict else {"type": "text", "text": part}


cdef str as_text(content):
    """Content of a shape that only some templates read."""
    if isinstance(content, (list, tuple)) and set(map(type, content)) <= {str}:
        return "\n".join(content)
    return json.dumps(content, ensure_ascii=False, default=repr)


cdef join(list texts, str separator):
    return joined([piece for text in texts for piece in (separator, text)][1:]) if texts else ""


cdef list combine(list messages):
    """The parts of several messages as those of one. Texts that meet become one, with a blank line between messages."""
    cdef list parts = [], texts = []
    for own in messages:
        for index, part in enumerate(own):
            if type(part) is dict:
                parts += [joined(texts), part] if texts else [part]
                texts = []
            else:
                texts += ["\n" if index else "\n\n", part] if texts else [part]
    return [*parts, joined(texts)] if texts else parts
