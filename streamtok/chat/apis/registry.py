"""Lists the APIs. A further one needs a file like those of these three, and a line here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamtok.chat.apis import chat, messages, responses
from streamtok.chat.apis.bodies import Attachments, ResponseOptions
from streamtok.chat.apis.wire import Json, Wire, encodable
from streamtok.chat.constrain import Fields
from streamtok.chat.conversation import Conversation
from streamtok.errors import InputTooLongError, RequestError


class Api(NamedTuple):
    """How an API is read and written, and what it calls the fields that errors name."""

    read: Callable[[Json, Attachments], tuple[Conversation, ResponseOptions]]
    wire: type[Wire[Any]]
    list_name: str
    fields: Fields
    renamed: Mapping[str, str]
    """The API's own ends for the paths that the neutral checks give as in chat completions."""

    def refusal(self, error: Exception) -> RequestError:
        """The error as this API's client gets it."""
        is_too_long, message = isinstance(error, InputTooLongError), encodable(str(error))
        given = param = self.list_name if is_too_long else encodable(getattr(error, "param", None))
        for neutral, own in self.renamed.items():
            if given and given.endswith(neutral):
                param = given.removesuffix(neutral) + own
                message = message.replace(given, param, 1)
        refusal = RequestError(message, param, getattr(error, "status", 400))
        refusal.body = self.wire.error(message, param, is_too_long)
        return refusal


APIS = {
    "chat": Api(chat.read_request, chat.Writer, "messages", Fields(), {}),
    "messages": Api(
        messages.read_request,
        messages.Writer,
        "messages",
        Fields("tools.{}.input_schema", "tools.{}.name", "output_config.format"),
        {".function.name": ".name", ".tool_call_id": ".content"},
    ),
    "responses": Api(
        responses.read_request,
        responses.Writer,
        "input",
        Fields("tools.{}.parameters", "tools.{}.name", "text.format"),
        {".function.name": ".name", ".tool_call_id": ".call_id"},
    ),
}
