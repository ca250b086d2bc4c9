"""The awaitable twin of `apply_chat_template`. Each conversation is rendered and encoded whole, by one worker."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import anyio

from streamtok.chat.request import CHATML, ChatRequest
from streamtok.inputs.options import Plan, TensorType
from streamtok.pool import chats, frames
from streamtok.pool._raw import from_raw
from streamtok.pool.batches import check_length, padding_cost
from streamtok.pool.encoding import Encoded
from streamtok.pool.jobs import JOB_SIZE, Job
from streamtok.pool.lifecycle import Lifecycle
from streamtok.pool.pacing import Sliced, collect, paced
from streamtok.pool.request import Handler
from streamtok.pool.results import Results


class Chatting(Lifecycle):
    """Only short chats with the tokenizer's own templates are done in place; one that a call brings may be slow."""

    async def apply_chat_template(
        self,
        messages: Iterable[Any],
        *,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        tokenize: bool = True,
        chat_template: str | None = None,
        token_budget: int | None = None,
        allow_control_tokens: bool = False,
        padding: bool | str | None = None,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        return_tensors: TensorType | None = None,
        return_dict: bool = False,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
        **variables: Any,
    ) -> Any:
        """As `Tokenizer.apply_chat_template`. A long chat is rendered in a worker; cancelling stops it."""
        self._check_open()
        tokenizer = self.tokenizer
        messages = list(messages) if isinstance(messages, Iterator) else messages
        named = {"padding": padding, "truncation": truncation, "max_length": max_length}
        check = partial(
            tokenizer._chat_request,
            messages,
            tools=tools,
            documents=documents,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            chat_template=chat_template,
            token_budget=token_budget,
            allow_control_tokens=allow_control_tokens,
            options={**named, "return_tensors": return_tensors, **(tokenizer_kwargs or {})} if tokenize else {},
            variables=variables,
        )

        def prepare() -> tuple[ChatRequest, Plan, int, list[int]]:
            request, plan = check()
            return request, plan, *self._measure(request)

        intricate = chats.is_intricate([messages, tools, documents, variables])
        with self._admission.expecting():
            request, plan, chars, costs = await anyio.to_thread.run_sync(prepare) if intricate else prepare()
        cost = sum(costs) + padding_cost(plan, len(costs))
        is_own = request.template is CHATML or request.template in tokenizer._config.chat_templates.values()
        if is_own and self._fits_in_place(cost):
            await self._take_turn(cost)
            return await self._chat_in_place(request, plan, tokenize, return_dict)
        prompts = partial(self._prompts, request, plan, chars, costs, tokenize=tokenize, intricate=intricate)
        if not tokenize:
            texts: list[str] = []
            await prompts(partial(_add_texts, texts))
            return texts if request.batched else texts[0]
        layout = bool(return_dict or plan.tensors)
        results = Results(plan, tokenizer._encoder.to_list, layout=layout, apart=False)
        await prompts(partial(_add_ids, results))
        await paced(results.finish())
        rows = results.fields["input_ids"]
        self._counters.tokens += sum(map(len, rows))
        if not layout:
            return rows if request.batched else rows[0]
        inputs = await results.inputs(request.batched, lambda: [list(map(tokenizer._known_token, ids)) for ids in rows])
        return inputs if return_dict else inputs["input_ids"]

    def _measure(self, request: ChatRequest) -> tuple[int, list[int]]:
        """The characters of a request, and the cost of each conversation."""
        shared_chars, shared_values = chats.measure(request.variables)
        total, costs = shared_chars, []
        for conversation in request.conversations:
            chars, values = chats.measure(conversation)
            total += chars
            chars = check_length(shared_chars + chars, self._max_input_chars)
            costs.append(chars + chats.VALUE_COST * (shared_values + values))
        return total, costs

    async def _chat_in_place(self, request: ChatRequest, plan: Plan, tokenize: bool, return_dict: bool) -> Any:
        tokenizer = self.tokenizer

        def make() -> list[Any]:
            return (tokenizer._prompter.ids if tokenize else tokenizer._prompter.texts)(request, plan.mode)

        # The first use imports Jinja and compiles the template.
        use = request.template, tokenize
        prompts = make() if use in self._compiled else await anyio.to_thread.run_sync(make)
        self._compiled.add(use)
        self._done_in_place(sum(map(len, prompts)) if tokenize else 0)
        if tokenize:
            return tokenizer._chat_result(prompts, plan, request.batched, return_dict)
        return prompts if request.batched else prompts[0]

    async def _prompts(
        self,
        chat: ChatRequest,
        plan: Plan,
        chars: int,
        costs: list[int],
        handle: Handler,
        *,
        tokenize: bool,
        intricate: bool,
    ) -> None:
        async with self._request(chars) as request:
            start = size = 0
            for stop, cost in enumerate(costs, 1):
                size += cost
                if stop == len(costs) or size + costs[stop] > JOB_SIZE:
                    part = chat._replace(conversations=chat.conversations[start:stop])
                    source = chats.chat_frames(part, plan.mode, tokenize)
                    job = await (anyio.to_thread.run_sync(list, source) if intricate else paced(collect(source)))
                    await request.add(Job(job, size), handle)
                    start, size = stop, 0
            await request.drain()


def _add_texts(texts: list[str], counts: list[int], bulk: frames.Frames) -> Sliced[None]:
    source = iter(bulk)
    for count in counts:
        texts.append("".join((yield from collect(map(from_raw, islice(source, count))))))


def _add_ids(results: Results, counts: list[int], bulk: frames.Frames) -> Sliced[None]:
    source, encoded = iter(bulk), Encoded()
    for count in counts:
        ids = array("I")
        for frame in islice(source, count):
            ids.frombytes(frame)
            yield
        encoded.ids.append([ids])
    yield from results.add(encoded)
