"""Defines the requests of the calls that take messages. Each is plain data, and runs in this process or in a worker.

All reading happens when a request runs, so the event loop never walks a long chat. A warning travels back among the
parts of a result, and so reaches the caller also when a worker did the rendering.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from streamtok.chat.apis import chat
from streamtok.chat.conversation import Conversation
from streamtok.chat.json_values import parse_body
from streamtok.chat.options import PromptOptions
from streamtok.chat.reading import EFFORTS, read_documents, read_messages, read_tools
from streamtok.encode.encoder import Mode

if TYPE_CHECKING:
    from array import array

    from streamtok.pipeline import Runner

Wanted = Literal["ids", "text", "left_out", "masked ids"]


class Surroundings(NamedTuple):
    """What a call says about its conversations beside their messages, in the types of JSON."""

    tools: list[Any] | None
    documents: list[Any] | None
    add_generation_prompt: bool
    continued: str | None
    variables: dict[str, Any]
    client_variables: dict[str, Any]

    def read(self, messages: list[Any]) -> Conversation:
        """The conversation of these messages."""
        conversation = Conversation(
            read_messages(messages, from_body=False),
            read_tools(self.tools),
            documents=read_documents(self.documents, "documents"),
            add_generation_prompt=self.add_generation_prompt,
            continued=self.continued,
            variables=self.variables,
            client_variables=self.client_variables,
        )
        if type(effort := self.variables.get("reasoning_effort")) is str and effort in EFFORTS:
            conversation.reasoning_effort, conversation.thinking = effort, effort != "none"
        return conversation


class MessagesRequest(NamedTuple):
    """Asks, for each of some conversations, for its ids, its text, or the messages that its budget leaves out."""

    conversations: list[list[Any]]
    surroundings: Surroundings
    options: PromptOptions
    mode: Mode
    wanted: Wanted

    def run(self, runner: "Runner") -> Iterator[Any]:
        """Make one part of each conversation, after any warnings about it."""
        for messages in self.conversations:
            yield from _parts(runner, self.surroundings.read(messages), self.options, self.mode, self.wanted)


class BodyRequest(NamedTuple):
    """Asks for the ids or the text of a chat completion request, which is its bytes or its parsed JSON."""

    body: Any
    options: PromptOptions
    mode: Mode
    wanted: Wanted

    def run(self, runner: "Runner") -> list[Any]:
        """Make one part, after any warnings."""
        return _parts(runner, chat.read(parse_body(self.body)), self.options, self.mode, self.wanted)


class ExtensionRequest(NamedTuple):
    """Asks for the ids that lead from a reply, through some new messages, to the next reply."""

    messages: list[Any]
    surroundings: Surroundings
    options: PromptOptions
    mode: Mode
    prompt_start: "array[int]"
    prompt_end: "array[int]"
    reply: "array[int]"

    def run(self, runner: "Runner") -> list[Any]:
        """Make one part, after any warnings."""
        conversation = self.surroundings.read(self.messages)
        model = runner.chat_model(self.options, bool(conversation.tools))
        prompt = model.extension(conversation, self.options, self.mode, self.prompt_start, self.prompt_end, self.reply)
        return [*map(UserWarning, prompt.warnings), prompt.ids]


def _parts(
    runner: "Runner", conversation: Conversation, options: PromptOptions, mode: Mode, wanted: Wanted
) -> list[Any]:
    model = runner.chat_model(options, conversation.tools is not None)
    prompt = model.prompt(conversation, options, mode, tokenize=wanted == "ids", mask=wanted == "masked ids")
    result = (prompt.ids, prompt.generated) if wanted == "masked ids" else getattr(prompt, wanted)
    return [*map(UserWarning, prompt.warnings), result]
