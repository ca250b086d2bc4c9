"""vLLM's detokenizer on our stream. Each step gives the text that the stock one gives, and vLLM still decides stops.

Most tokens are whole characters and end nothing. Those take a short way, and all others go through vLLM's `update`.
"""

from copy import copy
from functools import cache, cached_property
from typing import Any

from vllm.tokenizers.hf import ThreadSafeHFTokenizerMixin
from vllm.v1.engine.detokenizer import BaseIncrementalDetokenizer, IncrementalDetokenizer

from streamtok.integrations.guarded import GuardedTokenizer

_REPLACEMENT = "\ufffd"


class StreamingTokenizer(GuardedTokenizer, ThreadSafeHFTokenizerMixin):  # type: ignore[misc]
    """The renderer's tokenizer. Its second base tells vLLM that threads need no copies of it."""

    @cached_property
    def added_by_id(self) -> dict[int, str]:
        """The text of each added token."""
        return {token_id: token for token, token_id in self.native.get_added_vocab().items()}

    @cached_property
    def irregular_ids(self) -> frozenset[int]:
        """The added tokens, and those that are not whole characters."""
        texts = (piece.decode(errors="replace") for piece in self.native.vocab_bytes())
        return frozenset([*self.added_by_id, *(index for index, text in enumerate(texts) if _REPLACEMENT in text)])


class StreamDetokenizer(BaseIncrementalDetokenizer):  # type: ignore[misc]
    """Turns the ids of one request into text."""

    output_text: str

    def __init__(self, tokenizer: StreamingTokenizer, request: Any) -> None:
        super().__init__(request)
        params = request.sampling_params
        self._stream = tokenizer.native.stream(
            prompt_ids=request.prompt_token_ids, skip_special_tokens=params.skip_special_tokens, unknown_ids="skip"
        )
        self._irregular_ids = tokenizer.irregular_ids
        is_spaced = params.skip_special_tokens or params.spaces_between_special_tokens
        self._unspaced = {} if is_spaced else tokenizer.added_by_id
        self._stop_endings = frozenset(stop[-1:] for stop in self.stop)
        self._held = ""
        self._decoded: str | None = None
        self._follows_unspaced = False
        self._is_settled = True

    def update(self, new_token_ids: list[int], stop_terminated: bool) -> Any:
        """Take the ids of one step, and return the stop string that they complete, if any."""
        if self._is_settled and not stop_terminated and len(new_token_ids) == 1:
            token_id = new_token_ids[0]
            if token_id not in self._irregular_ids:
                text = self._stream.push(token_id)
                if not self.stop or self._stop_endings.isdisjoint(text):
                    self.token_ids.append(token_id)
                    self.output_text += text
                    return None
                self._decoded = text
        return super().update(new_token_ids, stop_terminated)

    def decode_next(self, next_token_id: int) -> str:
        """The text that one more id makes final."""
        if self._decoded is not None:
            text, self._decoded = self._decoded, None
            return text
        text = self._stream.push(next_token_id)
        if self._is_settled and next_token_id not in self._irregular_ids:
            return text
        # The stock detokenizer gives nothing, not even the whole characters, while its text ends in a broken one.
        text = self._held + text
        is_broken = (text + copy(self._stream).finish()).endswith(_REPLACEMENT)
        text, self._held = ("", text) if is_broken else (text, "")
        is_unspaced = next_token_id in self._unspaced
        if is_unspaced and self._follows_unspaced:
            text = self._unspaced[next_token_id]
        self._follows_unspaced, self._is_settled = is_unspaced, not (is_broken or is_unspaced)
        return text


@cache
def install_detokenizer() -> None:
    """Have vLLM, which has no registry of detokenizers, use ours for our tokenizers and its own for all others."""
    stock = IncrementalDetokenizer.from_new_request

    def from_new_request(tokenizer: Any, request: Any) -> Any:
        if isinstance(tokenizer, StreamingTokenizer):
            return StreamDetokenizer(tokenizer, request)
        return stock(tokenizer, request)

    IncrementalDetokenizer.from_new_request = staticmethod(from_new_request)
