"""This kernel reads OpenAI's messages and tools. In Python that would take longer than to parse their JSON.

A function here raises an error with the path from its own value. Each loop above it puts its own step in front, so no
path is made unless it is needed.
"""

from streamtok.chat.conversation import Message, Tool, ToolCall
from streamtok.chat.json_values import parse_object, wrong
from streamtok.errors import RequestError

REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")

cdef object MESSAGE = Message, TOOL = Tool, TOOL_CALL = ToolCall
cdef tuple REASONING_NAMES = REASONING_FIELDS
cdef dict TEXT_KEYS = dict(text="text", input_text="text", output_text="text", refusal="refusal", thinking="thinking")
cdef dict KIND_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "a list"}
cdef frozenset KNOWN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
cdef frozenset ASSISTANTS_FIELDS = KNOWN_FIELDS | {"function_call", "refusal", *REASONING_FIELDS}
cdef str BILLING_HEADER = "x-anthropic-billing-header"


def read_messages(given, *, bint from_body, read_media=None):
    """The messages of a list. Without `read_media`, a body may hold only text."""
    cdef list messages = []
    cdef bint follows_call = False
    for fields in as_list(given, "messages"):
        try:
            message = read_message(as_object(fields, ""), len(messages), from_body, read_media)
        except RequestError as error:
            raise below(f"messages.{len(messages)}", error) from None
        if follows_call and message.role == "function":  # The result of an older `function_call`.
            message.role = "tool"
        follows_call = message.calls
        messages.append(message)
    if not messages:
        raise wrong("messages", "is empty, and must hold at least one message")
    return messages


def read_tools(given, *, bint from_body=False, str path="tools"):
    """The tools of a list, or None if there are none. A caller's may also be bare functions, or of any other shape."""
    cdef list tools = []
    for fields in () if given is None else as_list(given, path):
        if not from_body and type(fields) is not dict:
            raise TypeError(f"{path}.{len(tools)} must be a JSON schema; describe a Python function by one")
        try:
            tools.append(tool_of_a_body(as_object(fields, "")) if from_body else tool_of_a_caller(fields))
        except RequestError as error:
            raise below(f"{path}.{len(tools)}", error) from None
    return tools or None


def function_tool(name, description, parameters, **flags):
    """A tool with the keys that vLLM gives to a template, in its order."""
    return new_tool(name, description, parameters, flags)


cpdef read_arguments(str text):
    """The arguments that a text spells. The text of a broken call stays as it is, so the model can see its mistake."""
    arguments = parse_object(text)
    if arguments is not None:
        return arguments
    return {} if text.strip() in ("", "null") else text


cpdef str without_billing_header(str text):
    """A system text without a first line that changes with each request, and so would defeat a prefix cache."""
    return text.partition("\n")[2] if text.startswith(BILLING_HEADER) else text


cpdef field(dict fields, str name, kind, str path=""):
    """A field of this kind, or None where it is missing or null."""
    value = fields.get(name)
    if value is None or type(value) is kind:
        return value
    raise wrong(f"{path}.{name}".lstrip("."), f"must be {KIND_NAMES[kind]}")


def function_name(given, str path):
    """The name in an object such as `{"type": "function", "function": {"name": ...}}`."""
    try:
        return required(function_of(as_object(given, "")), "name", "function")
    except RequestError as error:
        raise below(path, error) from None


cpdef as_list(given, str path):
    """A value that must be a list."""
    if type(given) is not list and type(given) is not tuple:
        raise wrong(path, "must be a list")
    return given


cpdef dict as_object(given, str path):
    """A value that must be an object."""
    if type(given) is not dict:
        raise wrong(path, "must be an object")
    return given


cdef below(str path, error):
    if error.param is None or error.param.startswith("messages."):  # A reader of media gives the whole path.
        return error
    return wrong(f"{path}.{error.param}".rstrip("."), str(error).partition(": ")[2])


cdef read_message(dict fields, Py_ssize_t index, bint from_body, read_media):
    role, content = required(fields, "role", ""), fields.get("content")
    message = MESSAGE(role, content if type(content) is str else "", index)
    if len(fields) > 2 or type(content) is not str:
        read_other_fields(message, fields, content, from_body, read_media)
    if role == "system":
        drop_billing_header(message)
    return message


cdef read_other_fields(message, dict fields, content, bint from_body, read_media):
    cdef bint is_assistant = message.role == "assistant"
    if "name" in fields:
        message.name = field(fields, "name", str)
    if from_body:
        if "task" in fields or "tools" in fields:
            message.others = without_none({"task": field(fields, "task", str), "tools": own_tools(fields)})
    elif not (known := ASSISTANTS_FIELDS if is_assistant else KNOWN_FIELDS).issuperset(fields):
        message.others = without_none({key: value for key, value in fields.items() if key not in known})
    if isinstance(content, (list, tuple)) and (from_body or set(map(type, content)) <= {dict}):
        read_parts(message, content, from_body, read_media)
    elif content is not None and type(content) is not str:
        if from_body:
            raise wrong("content", "content must be a string or a list of parts")
        message.others = {"content": content, **(message.others or {})}
    if is_assistant:
        read_assistants_fields(message, fields, from_body)
    elif fields.get("tool_calls"):
        raise wrong("tool_calls", "only an assistant's message can make calls")
    else:
        message.call_id = field(fields, "tool_call_id", str)


cdef read_assistants_fields(message, dict fields, bint from_body):
    cdef list calls = []
    for name in REASONING_NAMES:
        if (reasoning := field(fields, name, str)) is not None:
            add_reasoning(message, reasoning)
    if refusal := field(fields, "refusal", str):
        content = message.content
        message.content = [*([content] if type(content) is str else content), refusal] if content else refusal
    if (given := fields.get("tool_calls")) is not None:
        for call in as_list(given, "tool_calls"):
            try:
                calls.append(read_call(as_object(call, ""), from_body))
            except RequestError as error:
                raise below(f"tool_calls.{len(calls)}", error) from None
    if (function := field(fields, "function_call", dict)) is not None:
        older = called(function, "function_call", None)
        if (older.name, older.arguments) not in [(call.name, call.arguments) for call in calls]:  # Some send both.
            calls.append(older)
    if calls:
        message.calls = calls


cdef add_reasoning(message, str reasoning):
    """Clients often send the same reasoning under several names."""
    if not message.reasoning:
        message.reasoning = reasoning
    elif reasoning.strip() not in message.reasoning:
        message.reasoning = f"{message.reasoning}\n{reasoning}"


cdef read_parts(message, given, bint from_body, read_media):
    cdef list parts = [], thoughts = []
    for index, part in enumerate(given):
        if type(part) is str:
            parts.append(part)
            continue
        path = f"content.{index}"
        kind = required(as_object(part, path), "type", path) if from_body else part.get("type", "text")
        key = TEXT_KEYS.get(kind) if type(kind) is str else None
        if key is not None and (from_body or type(part.get(key)) is str):
            is_thought = kind == "thinking" and message.role == "assistant"
            (thoughts if is_thought else parts).append(required(part, key, path))
        elif not from_body:
            parts.append(part)
        elif kind == "tool_reference":
            parts.append({"type": kind, "name": required(part, "name", path)})
        elif read_media is not None and (media := read_media(part, f"messages.{message.source}.{path}")) is not None:
            parts.append(media)
        else:
            reason = f"must be one of {', '.join(TEXT_KEYS)}; images, sound and files need allow_media"
            raise wrong(f"{path}.type", reason)
    message.content = parts or ""
    if thoughts:
        message.reasoning = "\n".join(thoughts)


cdef drop_billing_header(message):
    if type(message.content) is str:
        message.content = without_billing_header(message.content)
        return
    kept = [(part, without_billing_header(part) if type(part) is str else part) for part in message.content]
    message.content = [rest for part, rest in kept if rest or not part] or ""


cdef own_tools(dict fields):
    """The tools that a developer's message lists, which some templates read there."""
    if fields["role"] != "developer" or fields.get("tools") is None:
        return None
    return [as_object(tool, f"tools.{index}") for index, tool in enumerate(as_list(fields["tools"], "tools"))]


cdef read_call(dict fields, bint from_body):
    cdef bint is_bare = not from_body and "name" in fields and "function" not in fields
    cdef dict function = fields if is_bare else function_of(fields)
    call = called(function, "" if is_bare else "function", field(fields, "id", str))
    if not from_body and type(function.get("arguments")) is dict:  # Not OpenAI's form, so it was made for a template.
        call.others = fields
    return call


cdef called(dict function, str path, call_id):
    arguments = function.get("arguments")
    if type(arguments) is str:
        arguments = read_arguments(arguments)
    elif arguments is not None and type(arguments) is not dict:
        raise wrong(f"{path}.arguments".lstrip("."), "must be a string of JSON")
    return TOOL_CALL(required(function, "name", path), arguments or {}, call_id)


cdef tool_of_a_body(dict fields):
    cdef dict function = function_of(fields), flags = None, deferred = None
    if "strict" in function or "defer_loading" in function or "defer_loading" in fields:
        deferred = without_none({"defer_loading": field(fields, "defer_loading", bool)})
        flags = without_none({flag: field(function, flag, bool, "function") for flag in ("strict", "defer_loading")})
        flags = {**flags, **deferred, **flags}
    description = field(function, "description", str, "function")
    parameters = field(function, "parameters", dict, "function")
    tool = new_tool(required(function, "name", "function"), description, parameters, flags)
    if deferred:
        tool.shown.update(deferred)
    return tool


cdef tool_of_a_caller(dict given):
    function = given["function"] if type(given.get("function")) is dict else given
    name, parameters = function.get("name"), function.get("parameters", function.get("input_schema"))
    parameters = parameters if type(parameters) is dict else None
    return TOOL(name if type(name) is str else "", parameters, function.get("strict") is True, given)


cdef new_tool(name, description, parameters, dict flags):
    cdef dict function = {"name": name, "description": description, "parameters": parameters}
    if flags:
        function.update(flags)
    return TOOL(name, parameters, function.get("strict", False), {"type": "function", "function": function})


cdef dict function_of(dict fields):
    if (kind := fields.get("type")) != "function" and kind is not None:
        raise wrong("type", 'must be "function"')
    return as_object(fields.get("function"), "function")


cdef str required(dict fields, str name, str path):
    value = fields.get(name)
    if type(value) is not str:
        reason = "is missing, and must be a string" if value is None else "must be a string"
        raise wrong(f"{path}.{name}".lstrip("."), reason)
    return value


cdef dict without_none(dict fields):
    return {key: value for key, value in fields.items() if value is not None}
