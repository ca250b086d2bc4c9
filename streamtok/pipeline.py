"""The calls that `Tokenizer` and the pool share. Each is written once, as three steps in a row.

1. It *resolves* its arguments and the tokenizer's defaults into a request, which is plain data.
2. It submits that request, and whoever drives the call *runs* it: `Pipeline.call` in this thread, the pool in a worker.
3. It *assembles* the result from the parts that come back.

A call is a generator that does no I/O and can pause as `slicing` describes. It returns its result and the number of
tokens in it, which the pool counts. Running needs only the tables, so a worker never knows a tokenizer's defaults.
"""

from array import array
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from streamtok.arguments import check_count
from streamtok.chat.options import ChatSettings, PromptOptions, check_options
from streamtok.encode import budgets
from streamtok.encode.encoder import Encoder, Mode
from streamtok.inputs import BatchEncoding, Shortcuts, framing, samples
from streamtok.inputs.assembly import Assembler
from streamtok.inputs.details import RowDetails
from streamtok.inputs.options import (
    CHAT_OPTIONS,
    ENCODE_OPTIONS,
    INPUT_OPTIONS,
    ROW_OPTIONS,
    TEXT_OPTIONS,
    Plan,
    check_names,
    count_special,
    resolve,
    resolve_mode,
)
from streamtok.inputs.samples import Encoded, Sample
from streamtok.slicing import Aside, Sliced, at_once, leave_the_loop
from streamtok.spec import Config, WordPiece
from streamtok.tables import Tables
from streamtok.vocabulary import Vocabulary

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel
    from streamtok.decode.decoder import Decoder

_Result = TypeVar("_Result")
_KEPT_PLANS = 64
_KEPT_MODELS = 32
_IMMUTABLE = frozenset({bool, int, str, type(None)})
_OPTIONS = {"encode": ENCODE_OPTIONS, "tokenizer": INPUT_OPTIONS, "apply_chat_template": CHAT_OPTIONS}


class Runner:
    """All that works on one set of tables. Each worker has one, and all copies of a tokenizer share one."""

    def __init__(self, tables: Tables, *, in_worker: bool = False) -> None:
        self.in_worker = in_worker
        """Whether the parts of a result travel to another process, and so must be plain data."""
        self.tables, self.encoder = tables, Encoder(tables)
        self.vocabulary = Vocabulary(tables, self.encoder.max_model_id)
        self._model = lru_cache(_KEPT_MODELS)(self._make_model)
        self._chosen_model = lru_cache(_KEPT_MODELS)(self._choose_model)

    @cached_property
    def decoder(self) -> "Decoder":
        """The decoder, which few workers need."""
        from streamtok.decode.decoder import Decoder

        return Decoder(self.tables)

    def chat_model(self, options: PromptOptions, has_tools: bool) -> "ChatModel":
        """The template that a call uses, on this vocabulary. The first use imports Jinja."""
        return self._chosen_model(options.settings, options.chat_template, has_tools)

    def _choose_model(self, settings: ChatSettings, chosen: str | None, has_tools: bool) -> "ChatModel":
        return self._model(settings.choose_template(chosen, has_tools, self.vocabulary.added_ids), settings)

    def _make_model(self, source: str, settings: ChatSettings) -> "ChatModel":
        leave_the_loop()
        from streamtok.chat.model import ChatModel

        return ChatModel(self, source, settings)


class Request(Protocol):
    """A `NamedTuple` of plain data, so that the pool can measure it and send it to a worker."""

    def run(self, runner: Runner) -> Iterable[Any]:
        """Do the work, and give the result in one or more parts."""


class EncodeRequest(NamedTuple):
    """Asks for the tokens of some samples, on at most so many `threads`. None stands for all usable CPUs."""

    samples: list[Sample]
    plan: Plan
    threads: int | None = 1

    def run(self, runner: Runner) -> Iterator[Encoded]:
        """Encode the samples, in order."""
        return samples.encode(runner.encoder, self.samples, self.plan, self.threads)


class SpanRequest(NamedTuple):
    """Asks for the tokens of the span of a long text that begins at the safe cut `start`. The pool makes these."""

    span: str
    start: int
    plan: Plan

    def run(self, runner: Runner) -> Iterator[Encoded]:
        """Encode the span."""
        yield samples.encode_span(runner.encoder, self.span, self.start, self.plan)


class CountRequest(NamedTuple):
    """Asks for the number of tokens in a text, or for any number over `limit`."""

    text: str
    mode: Mode
    limit: int | None

    def run(self, runner: Runner) -> Iterator[int]:
        """Count the tokens. The parts add up to the count."""
        yield budgets.count_tokens(runner.encoder, self.text, self.mode, self.limit)


class Submission(NamedTuple):
    """The step of a call that has a request run. `take` gets each part of the result, in order.

    The pool runs a small request on the event loop, unless it `may_be_slow` whatever its size. One that names a
    `first_use`, such as a table to build, runs in a thread the first time that this name is seen.
    """

    request: Request
    take: Callable[[Any], Sliced[None] | None]
    may_be_slow: bool = False
    first_use: Hashable = None


Call = Generator[Submission | Aside | None, Any, tuple[_Result, int]]


class Pipeline:
    """A runner under one set of defaults. It never changes: a tokenizer takes a new one when a default is assigned."""

    def __init__(self, runner: Runner, config: Config) -> None:
        self.runner, self.config = runner, config
        self._kept_plan = lru_cache(_KEPT_PLANS, typed=True)(partial(_plan_to_keep, runner, config))
        self.default_mode = resolve_mode(config, {})
        self._special_count = count_special(runner.tables.outline.framing.single)
        self.shortcuts = Shortcuts(runner.encoder, partial(_plan, runner, config, "encode"))

    def call(self, steps: Call[_Result]) -> _Result:
        """Drive a call to its end in this thread."""
        return at_once(steps, self._run)[0]

    def plan(self, method: str, add_special_tokens: bool, options: Mapping[str, Any]) -> Plan:
        """Resolve the options of a call to the public `method`. Most take the options of a row."""
        try:
            return self._kept_plan(method, add_special_tokens, **options)
        except TypeError:  # Either an option is wrong, or its value could change and so cannot be a key.
            pass
        return _plan(self.runner, self.config, method, add_special_tokens, options)

    def reply_model(self, chat_template: str | None, has_tools: bool) -> "ChatModel":
        """The model whose replies are read. A response template serves for that even without a chat template."""
        if chat_template is None and self.config.response_template is not None and not self.config.chat_templates:
            chat_template = ""
        return self.runner.chat_model(self.chat_options({"chat_template": chat_template}), has_tools)

    def chat_options(self, arguments: Mapping[str, Any]) -> PromptOptions:
        """Resolve the `ChatOptions` among the arguments of a call."""
        return check_options(self._default_chat_options, self.runner.vocabulary.added_ids, arguments)

    @cached_property
    def _default_chat_options(self) -> PromptOptions:
        return PromptOptions(ChatSettings.of(self.config))

    def mode(self, method: str, options: Any) -> Mode:
        """Resolve the options of a call that neither truncates nor pads."""
        if not options:
            return self.default_mode
        check_names(options, TEXT_OPTIONS, method)
        return resolve_mode(self.config, options)

    def encode(self, text: object, text_pair: object, add_special_tokens: bool, options: Any) -> Call[Any]:
        """The call behind `encode`."""
        plan = self.plan("encode", add_special_tokens, options)
        rows, tokens = yield from self.rows([samples.one_sample(text, text_pair, plan)], plan)
        return (rows if plan.tensors else rows[0]), tokens

    def encode_batch(
        self, texts: Any, pairs: Any, add_special_tokens: bool, options: Any, threads: int | None = 1
    ) -> Call[list[list[int]]]:
        """The call behind `encode_batch`."""
        plan = self.plan("encode_batch", add_special_tokens, options)
        batch = yield from samples.many_samples(texts, pairs, plan)
        return (yield from self.rows(batch, plan, threads=threads))

    def encode_batch_to_array(
        self, texts: Any, pairs: Any, add_special_tokens: bool, options: Any, threads: int | None = 1
    ) -> Call[tuple["array[int]", "array[int]"]]:
        """The call behind `encode_batch_to_array`."""
        plan = self.plan("encode_batch_to_array", add_special_tokens, options)
        batch = yield from samples.many_samples(texts, pairs, plan)
        return (yield from self.arrays(batch, plan, threads))

    def rows(self, batch: list[Sample], plan: Plan, *, apart: bool = False, threads: int | None = 1) -> Call[Any]:
        """The ids of each sample, as lists or as a tensor. With `apart`, each is padded as if it were alone."""
        assembler = Assembler(plan, self.runner.encoder.to_list, apart=apart)
        yield Submission(EncodeRequest(batch, plan, check_threads(threads)), assembler.add)
        return (yield from assembler.finish())["input_ids"], assembler.tokens

    def arrays(
        self, batch: list[Sample], plan: Plan, threads: int | None = 1
    ) -> Call[tuple["array[int]", "array[int]"]]:
        """The ids of all samples end to end, and the bounds of each row."""
        assembler = Assembler(plan, None)
        yield Submission(EncodeRequest(batch, plan, check_threads(threads)), assembler.add)
        yield from assembler.finish()
        return (assembler.ids, assembler.bounds), assembler.tokens

    def inputs(
        self, text: Any, text_pair: Any, add_special_tokens: bool, options: Any, threads: int | None = 1
    ) -> Call[BatchEncoding]:
        """The call behind calling a tokenizer."""
        plan = self.plan("tokenizer", add_special_tokens, options)
        if batched := samples.is_batch(text, plan):
            batch = yield from samples.many_samples(text, text_pair, plan)
        else:
            batch = [samples.one_sample(text, text_pair, plan)]
        assembler = Assembler(plan, self.runner.encoder.to_list, keep=True)
        first_use = "offsets" if plan.is_traced else None  # The first offsets measure every token of the vocabulary.
        yield Submission(EncodeRequest(batch, plan, check_threads(threads)), assembler.add, first_use=first_use)
        fields = yield from assembler.finish(batched=batched)
        return BatchEncoding(fields, self.details(assembler, plan, batch)), assembler.tokens

    def spell(self, sample: Sample, plan: Plan) -> list[str]:
        """The tokens of a sample's row, as the vocabulary spells them."""
        assembler = Assembler(plan, None, keep=True)
        self._run(Submission(EncodeRequest([sample], plan), assembler.add))
        at_once(assembler.finish())
        return self.details(assembler, plan, [sample]).tokens(0)

    def details(self, assembler: Assembler, plan: Plan, batch: list[Sample] | None) -> RowDetails:
        """What can tell more about the rows that an assembler has kept."""
        return RowDetails(assembler.grids, plan, batch, self.runner.encoder, self.runner.vocabulary.known_token)

    def count_tokens(self, text: object, add_special_tokens: bool, limit: int | None, options: Any) -> Call[int]:
        """The call behind `count_tokens`."""
        mode = self.mode("count_tokens", options)
        limit = None if limit is None else check_count("limit", limit)
        counts: list[int] = []
        yield Submission(CountRequest(samples.check_text(text), mode, limit), counts.append)
        slots, special = self.runner.tables.outline.framing.single, self._special_count
        count = sum(counts) * (len(slots) - special) + (special if add_special_tokens else 0)
        count = count if limit is None else min(count, limit + 1)
        return count, count

    def _run(self, submission: Submission) -> None:
        for part in submission.request.run(self.runner):
            for _ in submission.take(part) or ():
                pass


def check_threads(threads: object) -> int | None:
    """Check the argument `threads`."""
    return None if threads is None else check_count("threads", threads, 1)


def input_names(tables: Tables, config: Config) -> tuple[str, ...]:
    """Name the fields that calling a tokenizer gives without being asked."""
    if config.model_input_names is not None:
        return config.model_input_names
    # BERT reads a pair wrongly without type ids, and other models refuse them even where the template has them.
    if isinstance(tables.outline.model, WordPiece) and tables.outline.framing.pair[-1].type_id:
        return "input_ids", "token_type_ids", "attention_mask"
    return "input_ids", "attention_mask"


def _plan(runner: Runner, config: Config, method: str, add_special_tokens: bool, options: Any) -> Plan:
    allowed = _OPTIONS.get(method, ROW_OPTIONS)
    check_names(options, allowed, method)
    template = runner.tables.outline.framing
    return resolve(
        config,
        template if add_special_tokens else framing.without_special_tokens(template),
        options,
        runner.vocabulary.id_of(config.special_tokens.get("pad_token")),
        input_names(runner.tables, config) if "return_attention_mask" in allowed else (),
    )


def _plan_to_keep(runner: Runner, config: Config, method: str, add_special_tokens: bool, /, **options: Any) -> Plan:
    if not _IMMUTABLE.issuperset(map(type, options.values())):
        raise TypeError
    return _plan(runner, config, method, add_special_tokens, options)
