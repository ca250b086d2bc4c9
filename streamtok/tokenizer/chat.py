"""Chat prompts. The work is split in three, so that the pool can run the middle part in a worker."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streamtok.chat.request import ChatRequest, prepare
from streamtok.inputs import assembly
from streamtok.inputs.options import INPUT_OPTIONS, Plan, TensorType
from streamtok.tokenizer.encoding import Encoding

if TYPE_CHECKING:
    from streamtok.chat.prompts import Prompter

_OPTIONS = INPUT_OPTIONS - {"is_split_into_words", "return_offsets_mapping"}
_NOT_SUPPORTED = {
    "return_assistant_tokens_mask": "streamtok makes no masks for training",
    "sanitize_control_tokens": "the guard is on unless you pass allow_control_tokens=True",
}


class Chat(Encoding):
    """docs/chat.md states what the guard promises."""

    def apply_chat_template(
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
        """The ids of a conversation, or of each in a list of them, as the model's chat template lays it out.

        Control tokens in messages, tools and documents are encoded as ordinary text, unless `allow_control_tokens`.
        `tokenize=False` gives the text, which cannot carry that guard. `token_budget` drops the oldest turns until
        the prompt fits, or raises `InputTooLongError`. Other keywords are the template's variables.
        """
        options = {
            "padding": padding,
            "truncation": truncation,
            "max_length": max_length,
            "return_tensors": return_tensors,
        }
        request, plan = self._chat_request(
            messages,
            tools=tools,
            documents=documents,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            chat_template=chat_template,
            token_budget=token_budget,
            allow_control_tokens=allow_control_tokens,
            options={**options, **(tokenizer_kwargs or {})} if tokenize else {},
            variables=variables,
        )
        if not tokenize:
            texts = self._prompter.texts(request, plan.mode)
            return texts if request.batched else texts[0]
        return self._chat_result(self._prompter.ids(request, plan.mode), plan, request.batched, return_dict)

    def _chat_request(
        self, messages: Any, *, options: dict[str, Any], variables: dict[str, Any], **arguments: Any
    ) -> tuple[ChatRequest, Plan]:
        """Check a call before any work is done. `options` are those of calling the tokenizer."""
        for name, reason in _NOT_SUPPORTED.items():
            if variables.get(name):
                raise TypeError(f"apply_chat_template() has no option {name!r}: {reason}")
        if options.get("truncation") is None and self._config.truncation_length is None:
            options = {**options, "truncation": False}  # Here `max_length` alone truncates nothing.
        plan = self._plan("apply_chat_template", _OPTIONS, False, options)
        is_chatml = {"<|im_start|>", "<|im_end|>"} <= self._added_ids.keys()
        return prepare(self._config, messages, is_chatml=is_chatml, variables=variables, **arguments), plan

    @cached_property
    def _prompter(self) -> "Prompter":
        from streamtok.chat.prompts import Prompter

        return Prompter(self._tables, self._encoder)

    def _chat_result(self, rows: Sequence["array[int]"], plan: Plan, batched: bool, return_dict: bool) -> Any:
        """Truncate, pad and convert the ids of each conversation."""
        samples = [[ids] for ids in rows]
        if return_dict or plan.tensors:
            inputs = assembly.assemble(samples, plan, batched=batched, token_of=self._known_token)
            return inputs if return_dict else inputs["input_ids"]
        lists = list(map(self._encoder.to_list, assembly.frame_ids(samples, plan)))
        return lists if batched else lists[0]
