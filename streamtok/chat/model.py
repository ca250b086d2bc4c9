"""Joins one chat template to one vocabulary, and keeps all that is learned about the two."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec.structs import replace

from streamtok.chat.conversation import Conversation
from streamtok.chat.learn.forms import learn_forms
from streamtok.chat.learn.joins import Join, Listing, learn_join, learn_listing
from streamtok.chat.learn.openings import Opening, learn_openings
from streamtok.chat.learn.prober import Prober
from streamtok.chat.learn.replies import learn_reply_format
from streamtok.chat.learn.wording import learn_wording
from streamtok.chat.options import ChatSettings, PromptOptions
from streamtok.chat.parse.parser import ReplyParser
from streamtok.chat.prompt.arranging import ROLES
from streamtok.chat.prompt.building import Prompt, build_prompt
from streamtok.chat.prompt.drafting import may_shorten
from streamtok.chat.prompt.extending import History, build_extension
from streamtok.chat.prompt.forms import Forms
from streamtok.chat.prompt.guard import Guard
from streamtok.chat.prompt.trust import Trust, mark_variables
from streamtok.chat.reply_format import ReplyFormat
from streamtok.chat.template import compile_template
from streamtok.chat.wording import Wording
from streamtok.encode.encoder import Mode
from streamtok.errors import ChatTemplateError
from streamtok.slicing import leave_the_loop

if TYPE_CHECKING:
    from streamtok.pipeline import Runner

_MOST_LEARNED = 256
_SETTING_CHARS = 32  # A longer variable is someone's text. As a key it would outlive its request, and show in timing.

_Learned = TypeVar("_Learned")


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
        self._learned: dict[Hashable, object] = {}

    prompt = build_prompt
    may_shorten = may_shorten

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
        eos_token = dict(self.settings.special_tokens).get("eos_token", "")
        added_tokens = self.runner.tables.outline.added_tokens
        return learn_reply_format(self.prober, added_tokens, eos_token, self.settings.response_template)

    @cached_property
    def parser(self) -> ReplyParser:
        """Opens the streams that read the model's replies."""
        leave_the_loop()
        return ReplyParser(self.reply_format, self.runner.decoder)

    @cached_property
    def wording(self) -> Wording:
        """The exact text around the parts of a reply, which a grammar makes the model write."""
        leave_the_loop()
        return learn_wording(self.reply_format, self.prober)

    @cached_property
    def stop_token_ids(self) -> tuple[int, ...]:
        """The sorted ids at which generation ends: those of the model's files, and the template's ends of a turn."""
        known = (self.runner.vocabulary.id_of(token) for token in self._stop_tokens)
        return tuple(sorted({*self.settings.stop_token_ids, *(token_id for token_id in known if token_id is not None)}))

    @cached_property
    def listing(self) -> Listing | None:
        """Where the template lists the tools, if that is before the first reply."""
        return learn_listing(self.prober)

    def join(self, conversation: Conversation, role: str) -> Join:
        """How a reply is joined to a message of this role."""
        role = role if role in ROLES else "user"
        learn = partial(learn_join, self.prober, self.guard.find, self._stop_tokens, conversation, role)
        return self._under(conversation, role, learn)

    def openings(self, conversation: Conversation) -> list[Opening]:
        """The texts after which a reply starts."""
        form = self.reply_format
        markers = list(map(form.symbols.spell, form.reasoning_openers + form.reasoning_closers))
        return self._under(conversation, "openings", partial(learn_openings, self.prober, conversation, markers))

    def turn_ends(self, conversation: Conversation) -> set[str]:
        """The markers with which a reply ends, whether a model has just written it or the template writes it again."""
        ends = set(self._stop_tokens)
        for role in ("user", "tool"):
            with suppress(ChatTemplateError):
                ends.add(self.join(replace(conversation, tools=None, documents=None), role).end.strip())
        return ends - {""}

    def _under(self, conversation: Conversation, name: str, learn: Callable[[], _Learned]) -> _Learned:
        """Cache the result of `learn`, which may depend on a conversation's variables but not on its messages."""
        variables = conversation.client_variables | conversation.variables
        if any(type(value) is str and len(value) > _SETTING_CHARS for value in variables.values()):
            return learn()
        offered = bool(conversation.tools), bool(conversation.documents)
        key = name, offered, conversation.thinking, conversation.reasoning_effort, *map(_kind, variables.items())
        if (learned := self._learned.get(key)) is None:
            learned = learn()
            if len(self._learned) >= _MOST_LEARNED:
                self._learned.clear()
            self._learned[key] = learned
        return cast(_Learned, learned)

    @cached_property
    def _stop_tokens(self) -> set[str]:
        added = self.runner.vocabulary.added_tokens
        named = dict(self.settings.special_tokens).get("eos_token"), *map(added.get, self.settings.stop_token_ids)
        return {*(self.reply_format.separators or self.reply_format.turn_ends), *filter(None, named)}

    @cached_property
    def _markers(self) -> frozenset[str]:
        return self.reply_format.own_tokens


def _kind(variable: tuple[str, Any]) -> Hashable:
    """As much of a variable as can change the text between turns. Of a list, that is whether it is empty."""
    name, value = variable
    return name, repr(bool(value) if isinstance(value, dict | list | tuple) else value)
