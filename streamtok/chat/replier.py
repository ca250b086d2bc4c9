"""Opens streams of replies for one set of tables, and keeps the format of each template once it is learned."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, SupportsIndex

from streamtok.chat.learn.declared import read_declared
from streamtok.chat.learn.replies import learn_reply_format
from streamtok.chat.options import CHATML, ChatSettings
from streamtok.chat.parse.markup import MarkupReader
from streamtok.chat.parse.schemas import Toolbox
from streamtok.chat.parse.stream import Dialect, ReplyDecoder
from streamtok.chat.parse.syntax import Syntax, padded
from streamtok.chat.reply_format import Padding, ReplyFormat
from streamtok.chat.symbols import Symbols
from streamtok.chat.template import compile_template
from streamtok.decode import Ids
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import Options
from streamtok.errors import ChatTemplateError
from streamtok.spec import Config
from streamtok.tables import Tables

_CACHED_TEMPLATES = 32
_FIRST_WINDOW = 32  # ids at the end of a prompt, which mostly hold all of the generation prompt
_SEED_IDS = 256


class Replier:
    """Serves any number of threads."""

    def __init__(self, tables: Tables, decoder: Decoder) -> None:
        self._added_tokens, self._decoder = tables.outline.added_tokens, decoder
        self._dialect = lru_cache(_CACHED_TEMPLATES)(self._learn)

    def format(self, config: Config, chat_template: str | None) -> ReplyFormat:
        """The format of the replies under this template, or under the one that the config has for tools."""
        return self._dialect_of(config, chat_template, True).syntax.format

    def open(
        self,
        config: Config,
        options: Options,
        stop_ids: Iterable[int],
        tools: Iterable[Any] | None,
        chat_template: str | None,
    ) -> ReplyDecoder:
        """A stream that starts where the prompt ends. `stop_ids` are those of the model's files."""
        toolbox = Toolbox(tools)
        dialect = self._dialect_of(config, chat_template, bool(toolbox.schemas))
        form, prompt = dialect.syntax.format, options.prompt_ids
        if toolbox.schemas and form.calls is None and form.no_calls:
            raise ChatTemplateError(
                f"no format for tool calls can be learned, since {form.no_calls}; "
                "pass a chat_template= that writes them, or no tools"
            )
        markup = MarkupReader(dialect.syntax, toolbox, seed=(len(prompt), Ids(prompt[-_SEED_IDS:]).tolist()))
        state = markup.prefill(self._prefill(form, prompt))
        # The graph ends the reply at the template's own tokens, and so can drop the padding before them.
        stop_ids = options.stop_token_ids.union(stop_ids).difference(dialect.ends.values())
        return ReplyDecoder(self._decoder, options._replace(stop_token_ids=stop_ids), dialect, markup, state)

    def _dialect_of(self, config: Config, chat_template: str | None, has_tools: bool) -> Dialect:
        template = None
        if config.response_template is None or config.chat_templates or chat_template is not None:
            template = ChatSettings.of(config).choose_template(chat_template, has_tools, self._decoder.added_ids)
        return self._dialect(template, config.response_template, tuple(config.special_tokens.items()))

    def _learn(
        self, template: str | None, declared: str | None, special_tokens: tuple[tuple[str, str], ...]
    ) -> Dialect:
        if template is None:
            form = ReplyFormat(Symbols(self._added_tokens), no_calls="the response_template describes none")
        else:
            form = learn_reply_format(compile_template(template), dict(special_tokens), self._added_tokens)
        if template is CHATML:
            form = replace(form, no_calls="this tokenizer has no chat template")
        if declared is not None:
            form = read_declared(declared, form)
        syntax, symbols = Syntax(form), form.symbols
        padding = Padding(after=form.last_padding.after + form.reasoning_padding.after)
        ends = {
            symbols.spell(text): symbols.ids.get(end, symbols.spell(end))
            for end in form.ends
            for text in padded([end], padding)
        }
        return Dialect(syntax, syntax.graph(self._decoder), ends)

    def _prefill(self, form: ReplyFormat, prompt: Sequence[SupportsIndex]) -> str:
        """The folded text of the reply so far. A prompt that is not a chat can only open reasoning, at its very end."""
        size, text = _FIRST_WINDOW, ""
        while True:
            runs = form.symbols.runs(Ids(prompt[-size:]).tolist())
            text = "".join(
                run if isinstance(run, str) else self._decoder.table.decode(run, False, "ignore") for run in runs
            )
            if starts := [at + len(anchor) for anchor in form.anchors if (at := text.rfind(anchor)) >= 0]:
                reply = text[max(starts) :]
                return "" if any(end in reply for end in form.ends) else reply
            if size >= len(prompt) or not form.anchors:
                opener = next(filter(text.rstrip().endswith, form.reasoning_openers), None)
                return "" if opener is None else text[text.rindex(opener) :]
            size *= 8
