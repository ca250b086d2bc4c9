"""Joins one chat template to one vocabulary, and keeps all that is learned about the two."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streamtok.chat.conversation import Conversation
from streamtok.chat.learn.forms import learn_forms
from streamtok.chat.learn.joins import Join, Listing, learn_join, learn_listing
from streamtok.chat.learn.prober import Prober
from streamtok.chat.options import ChatSettings, PromptOptions
from streamtok.chat.prompt.building import Prompt, build_prompt
from streamtok.chat.prompt.extending import History, build_extension
from streamtok.chat.prompt.forms import Forms
from streamtok.chat.prompt.guard import Guard
from streamtok.chat.prompt.trust import Trust, mark_variables
from streamtok.chat.reply_format import ReplyFormat
from streamtok.chat.template import compile_template
from streamtok.encode.encoder import Mode
from streamtok.slicing import leave_the_loop
from streamtok.spec import Config

if TYPE_CHECKING:
    from streamtok.pipeline import Runner

_KEPT_JOINS = 256


class ChatModel:
    """Serves any number of threads. Each thing is learned when it is first needed, so no prompt waits for another's."""

    def __init__(self, runner: "Runner", source: str, settings: ChatSettings) -> None:
        self.runner, self.source, self.settings = runner, source, settings
        self.template = compile_template(source)
        self.special_tokens: dict[str, Any] = mark_variables(dict(settings.special_tokens))
        self.prober = Prober(self.template, dict(settings.special_tokens))
        self.forms: dict[tuple[bool, bool], Forms] = {
            (from_body, thorough): learn_forms(self.prober, from_body=from_body, thorough=thorough)
            for from_body in (False, True)
            for thorough in (False, True)
        }
        """What the template takes, by `from_body` and `thorough`."""
        self.prober.forms = self.forms[False, False]
        self._joins: dict[Hashable, Join] = {}

    prompt = build_prompt

    def extension(
        self, conversation: Conversation, options: PromptOptions, mode: Mode, *history: Sequence[int]
    ) -> Prompt:
        """What leads from a reply to the next one. `history` are the fields of a `History`."""
        return build_extension(self, conversation, options, mode, History(*history))

    @cached_property
    def guard(self) -> Guard:
        """Encodes a rendering so that no data in it becomes a control token."""
        leave_the_loop()
        settings, listed = self.settings, self.settings.control_tokens
        named = {*dict(settings.special_tokens).values(), *settings.additional_special_tokens, *(listed or ())}
        markup = f"{self.template.text}\0{settings.response_template or ''}" if listed is None else ""
        return Guard(self.runner.tables, self.runner.encoder, markup, named)

    @cached_property
    def no_guard(self) -> Guard:
        """Encodes a rendering as any other text."""
        return Guard.none(self.runner.encoder)

    @cached_property
    def trust(self) -> Trust:
        """The control tokens that a message may hold when the caller names none."""
        return Trust(self.guard.find, lambda token: token in self._markers, ())

    @cached_property
    def reply_format(self) -> ReplyFormat:
        """How the model writes a reply."""
        leave_the_loop()
        return self.runner.replier.format(self.config, None)

    @cached_property
    def config(self) -> Config:
        """The template and its settings, as the reader of replies takes them."""
        settings = self.settings
        return Config(
            dict(settings.special_tokens),
            chat_templates={"default": self.source},
            response_template=settings.response_template,
        )

    @cached_property
    def listing(self) -> Listing | None:
        """Where the template lists the tools, if that is before the first reply."""
        return learn_listing(self.prober)

    def join(self, conversation: Conversation) -> Join:
        """How a reply is joined to these messages. That can depend on their first role and on the variables."""
        role = conversation.messages[0].role
        role = role if role in ("system", "developer", "assistant", "tool") else "user"
        settings = [
            (name, _kind(value)) for name, value in (conversation.client_variables | conversation.variables).items()
        ]
        offered = bool(conversation.tools), bool(conversation.documents)
        key = role, offered, conversation.thinking, conversation.reasoning_effort, *settings
        if (join := self._joins.get(key)) is None:
            added = self.runner.vocabulary.added_tokens
            stops = dict(self.settings.special_tokens).get("eos_token"), *map(added.get, self.settings.stop_token_ids)
            ends = {*self.reply_format.turn_ends, *filter(None, stops)}
            join = learn_join(self.prober, self.guard.find, ends, conversation, role)
            if len(self._joins) >= _KEPT_JOINS:
                self._joins.clear()
            self._joins[key] = join
        return join

    @cached_property
    def _markers(self) -> frozenset[str]:
        return self.reply_format.own_tokens


def _kind(value: Any) -> Hashable:
    """As much of a variable as can change a join. Of a list, that is whether it is empty."""
    return repr(bool(value) if isinstance(value, dict | list | tuple) else value)[:64]
