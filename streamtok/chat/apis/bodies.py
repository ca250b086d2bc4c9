"""What the readers of all APIs share: the options of a response, the check of declared shapes, and media."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from streamtok.chat.conversation import Conversation, Media, Part, Tool
from streamtok.chat.json_values import wrong
from streamtok.chat.options import check_client_variables, refused_template
from streamtok.chat.reading import EFFORTS, field, function_tool, read_documents
from streamtok.errors import ChatTemplateError, RequestError

MediaKind = Literal["image", "audio", "video", "file"]
Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value in a body."""

Name = Annotated[str, Meta(max_length=1024)]
"""A name that is repeated many times, as the model's is in each chunk."""
TokenLimit = Annotated[int, Meta(ge=1)]
TopLogprobs = Annotated[int, Meta(ge=0, le=20)]
Stop = Annotated[str, Meta(min_length=1, max_length=1024)]
Stops = Annotated[list[Stop], Meta(max_length=64)]

ANY_OBJECT = {"type": "object"}
NO_STATE = "needs state, and this server keeps none; send the whole conversation with each request"
NO_HOSTED_TOOLS = "needs a hosted tool, and this server runs none"

_Shape = TypeVar("_Shape")
_PLACED = re.compile(r"(.*) - at (?:`key` in )?`\$(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(\w+)`")
_UNKNOWN = re.compile(r"Invalid (?:enum )?value (?:'([a-z0-9_]{1,48})'$)?")


class ResponseOptions(Struct):
    """All that a body says about its response, apart from sampling. An API may add fields for its own writer."""

    model: str = ""
    stream: bool = False
    max_tokens: int | None = None
    stop: list[str] = []
    schema: dict[str, Any] | None = None
    """The JSON Schema that the content must follow."""
    n: int = 1
    top_logprobs: int | None = None
    paths: dict[str, str] = {}
    """For each field that later errors would name wrongly, its path in this body."""


class Attachments:
    """Collects the images, sound and files of a body, each as the client's own part, if they are allowed."""

    def __init__(self, body: dict[str, Any], allowed: bool) -> None:
        self._body, self._allowed = body, allowed
        self.parts: list[dict[str, Any]] = []

    def add(self, kind: MediaKind, part: dict[str, Any], path: str) -> Media:
        """What stands for this part in the conversation."""
        if not self._allowed:
            raise wrong(f"{path}.type", "this server takes only text; images, sound and files need allow_media")
        self.parts.append(part)
        return Media(kind, len(self.parts) - 1)

    def add_at(self, kind: MediaKind, place: Place) -> Media:
        """The same for the part at this place in the body."""
        part: Any = self._body
        for step in place:
            part = part[step]
        return self.add(kind, part, path_of(place))


def path_of(place: Place) -> str:
    """A place as errors name it."""
    return ".".join(map(str, place))


def checked(body: dict[str, Any], shape: type[_Shape]) -> _Shape:
    """A body in its declared shape. Fields that the shape does not name are left out, and no text is copied."""
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        raise _explained(str(error)) from None
    except UnicodeEncodeError:  # msgspec names no field then, but it does for a copy that it can read.
        checked(json.loads(json.dumps(body, ensure_ascii=False, default=str).encode(errors="replace")), shape)
        raise RequestError("the name or the type of a field holds half of a surrogate pair") from None


def moved(error: RequestError | ChatTemplateError, paths: Mapping[str, str]) -> RequestError:
    """The error, with the start of its field's path replaced as `paths` says."""
    message, param = str(error), error.param
    for given, own in paths.items():
        if param and f"{param}.".startswith(f"{given}."):
            message, param = message.replace(given, own, 1), own + param.removeprefix(given)
            break
    return RequestError(message, param, getattr(error, "status", 400))


def refuse(body: dict[str, Any], reasons: Mapping[str, str]) -> None:
    """Refuse a body that sets any of these fields."""
    for name in reasons:
        if name in body and body[name] not in (None, False, [], ""):
            raise wrong(name, reasons[name])


def set_effort(conversation: Conversation, effort: str | None, path: str) -> None:
    """Take the effort of reasoning that a body asks for."""
    if effort is not None:
        if effort not in EFFORTS:
            raise wrong(path, f"must be one of {', '.join(EFFORTS)}")
        conversation.reasoning_effort, conversation.thinking = effort, effort != "none"


def read_extensions(conversation: Conversation, body: dict[str, Any]) -> None:
    """Take the fields that vLLM adds to each of the APIs."""
    if "chat_template" in body and body["chat_template"] is not None:
        raise refused_template("chat_template")
    if "chat_template_kwargs" in body:
        variables = conversation.client_variables = check_client_variables(body["chat_template_kwargs"])
        conversation.documents = read_documents(variables.pop("documents", None), "chat_template_kwargs.documents")
    if "cache_salt" in body:
        conversation.cache_salt = field(body, "cache_salt", str, "")


def flagged_tool(
    name: str, description: str | None, parameters: dict[str, Any] | None, strict: bool | None, deferred: bool | None
) -> Tool:
    """A tool as a chat completion would show it, with only the flags that the client set."""
    if strict is None and deferred is None:
        return function_tool(name, description, parameters)
    flags = {flag: value for flag, value in (("strict", strict), ("defer_loading", deferred)) if value is not None}
    return function_tool(name, description, parameters, **flags)


def content_of(parts: list[Part]) -> str | list[Part]:
    """A message's content, which is a string wherever it can be."""
    return parts[0] if len(parts) == 1 and type(parts[0]) is str else parts or ""


def joined(runs: list[str | list[Part]]) -> str | list[Part]:
    """The content of which reasoning or calls have made several runs, joined as a chat completion would have it."""
    if len(runs) == 1:
        return runs[0]
    groups: list[list[Any]] = []
    for run in filter(None, runs):
        first, *others = [run] if isinstance(run, str) else run
        if groups and isinstance(first, str) and isinstance(groups[-1][0], str):
            groups[-1].append(first)
        else:
            groups.append([first])
        groups += [[part] for part in others]
    return content_of(["".join(group) if len(group) > 1 else group[0] for group in groups])


def _explained(error: str) -> RequestError:
    """msgspec's message in our form. Of the client's values it repeats only the name of a type."""
    reason, place = placed.groups() if (placed := _PLACED.fullmatch(error)) else (error, "")
    path = re.sub(r"\[(\d+)\]", r".\1", place).replace("[...]", "").lstrip(".")
    if missing := _MISSING.fullmatch(reason):
        return wrong(f"{path}.{missing[1]}".lstrip("."), "is missing")
    if not (unknown := _UNKNOWN.match(reason)):
        return wrong(path, reason[0].lower() + reason[1:])
    if not path.endswith(".type"):
        return wrong(path, "is none of the values that this field may have")
    return wrong(path, f"{unknown[1] or 'this type'} is not taken; this server keeps no state and runs no hosted tool")
