"""The call behind `prepare_request`, written as `pipeline` describes, so that `Tokenizer` and the pool share it."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from streamtok.arguments import check_choice, check_count
from streamtok.chat.apis.bodies import Attachments, ResponseOptions, moved
from streamtok.chat.apis.parcels import packed, unpacked
from streamtok.chat.apis.prepared import Outcome, Places, PreparedRequest
from streamtok.chat.apis.registry import APIS
from streamtok.chat.calls import as_list, submit
from streamtok.chat.constrain import constrains, start_of, structural_tag
from streamtok.chat.conversation import Conversation
from streamtok.chat.json_values import parse_body, sendable
from streamtok.chat.options import PromptOptions
from streamtok.encode.encoder import Mode
from streamtok.errors import ChatTemplateError, InputTooLongError, RequestError
from streamtok.slicing import NeedsThread, aside, is_intricate, on_the_loop

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel
    from streamtok.chat.prompt.building import Prompt
    from streamtok.pipeline import Call, Pipeline, Runner

_NAMES = tuple(APIS)
_FEW_BYTES = 2**14  # Reading a body of so many does not hold up an event loop.


class Reading(NamedTuple):
    """A body in neutral form. `length` is the number of entries in its list of messages."""

    conversation: Conversation
    response: ResponseOptions
    length: int


class ApiRequest(NamedTuple):
    """Asks for the prompt and the grammar of a body, which is its bytes, its parsed JSON or its `Reading`."""

    body: Any
    api: str
    max_model_len: int | None
    options: PromptOptions
    mode: Mode

    def run(self, runner: "Runner") -> list[Any]:
        """Make an `Outcome`, after any warnings."""
        reading, fields, options = self.body, None, self.options
        if type(reading) is not Reading:
            reading = _read(fields := parse_body(reading), self.api, Attachments(fields, allowed=False))
        conversation, response, count = reading
        tools, choice = conversation.tools, conversation.tool_choice
        model = runner.chat_model(options, tools is not None)  # An error here is the server's, and not the client's.
        try:
            # Places are found on first use, unless that would render a long chat again on an event loop.
            prompt = model.prompt(conversation, options, self.mode, places=runner.in_worker or fields is None)
            _check_room(len(prompt.ids), self.max_model_len)
            outcome = Outcome(
                prompt.ids, response, tools, choice, None if prompt.sources is None else _places(prompt, count)
            )
            if constrains(tools, choice, response.schema):
                start = start_of(model, prompt.ids)
                outcome.tag = structural_tag(model, tools, choice, response.schema, start, APIS[self.api].fields)
        except (ChatTemplateError, RequestError) as error:
            raise APIS[self.api].refusal(moved(error, response.paths)) from error
        if not runner.in_worker:
            outcome.body = fields
            outcome.places = outcome.places or partial(_find_places, model, reading, options, self.mode)
        elif fields is not None and type(self.body) is bytes:
            outcome.parcels = packed(self.body, fields)
        return [*map(UserWarning, prompt.warnings), outcome] if prompt.warnings else [outcome]


def prepare_request(pipeline: "Pipeline", arguments: dict[str, Any]) -> "Call[PreparedRequest]":
    """It takes the method's `locals()`. Drive it inside `Refusals`, which gives errors the API's shape."""
    body, api, max_model_len = arguments["body"], arguments["api"], arguments["max_model_len"]
    if max_model_len is not None:
        max_model_len = check_count("max_model_len", max_model_len, 1)
    runner, options, attachments = pipeline.runner, pipeline.chat_options(arguments), None
    if type(body) is not bytes:
        body = yield from aside(partial(sendable, body), partial(is_intricate, body))
    sent = body
    if arguments["allow_media"]:  # The body is read here, so that the data of its media never travels.
        is_long = type(body) is bytes and len(body) > _FEW_BYTES
        body = yield from aside(partial(parse_body, body), lambda: is_long)
        attachments = Attachments(body, allowed=True)
        sent = yield from aside(partial(_read, body, api, attachments), partial(is_intricate, body))
    parts: list[Outcome] = []
    yield from submit(ApiRequest(sent, api, max_model_len, options, pipeline.default_mode), parts.append)
    outcome = parts[0]
    learn = partial(_model_for_writing, runner, options, outcome.tools is not None)
    try:
        model = on_the_loop(learn)
    except NeedsThread:
        model = yield from aside(learn, lambda: True)
    try:
        model.parser.check(outcome.tools, outcome.tool_choice)
    except ChatTemplateError as error:
        raise APIS[api].refusal(ChatTemplateError(f"tools: {error}", "tools")) from error
    if outcome.parcels:
        outcome.body, outcome.parcels = (yield from unpacked(outcome.parcels)), []
    ids = yield from as_list(pipeline, outcome.ids)
    media = attachments.parts if attachments else []
    return PreparedRequest(APIS[api], model, outcome, ids, max_model_len, body, media), len(ids)


class Refusals:
    """A context in which all that a client can get wrong becomes a `RequestError` in the shape of this API."""

    def __init__(self, api: str) -> None:
        self._api = APIS[check_choice("api", api, _NAMES)]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and isinstance(error, RequestError | InputTooLongError):
            raise self._api.refusal(error).with_traceback(error.__traceback__) from error.__cause__


def _read(fields: dict[str, Any], api: str, attachments: Attachments) -> Reading:
    conversation, response = APIS[api].read(fields, attachments)
    listed = fields[conversation.list_name]
    return Reading(conversation, response, 1 if isinstance(listed, str) else len(listed))


def _check_room(length: int, max_model_len: int | None) -> None:
    if max_model_len is not None and length >= max_model_len:
        # Agents look for these words, Anthropic's and then OpenAI's, to know that they must shorten their history.
        raise InputTooLongError(
            f"prompt is too long: {length} tokens > {max_model_len - 1} maximum; this model's maximum context length "
            f"is {max_model_len} tokens, of which the reply needs at least one"
        )


def _places(prompt: "Prompt", count: int) -> Places:
    from streamtok.chat.prompt.places import message_spans  # It imports Jinja, which a pool without chats never needs.

    return Places(message_spans(prompt.sources or {}, count), prompt.media or [])


def _find_places(model: "ChatModel", reading: Reading, options: PromptOptions, mode: Mode) -> Places:
    prompt = model.prompt(reading.conversation, replace(options, max_steps=None), mode, places=True)
    return _places(prompt, reading.length)


def _model_for_writing(runner: "Runner", options: PromptOptions, has_tools: bool) -> "ChatModel":
    """The model, once it has learned all that a writer needs, since that runs on the event loop."""
    model = runner.chat_model(options, has_tools)
    model.parser.prepare_events()
    return model
