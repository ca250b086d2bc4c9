"""vLLM's detokenizer on our stream. Each step gives the text that the stock one gives, and vLLM still decides stops.

Most tokens are whole characters and end nothing, so each `update` begins with a short way for those.
"""

from functools import cache, cached_property
from typing import Any

from vllm.tokenizers.hf import ThreadSafeHFTokenizerMixin
from vllm.v1.engine.detokenizer import BaseIncrementalDetokenizer, IncrementalDetokenizer

from streamtok import Tokenizer

_REPLACEMENT = "\ufffd"


class StreamingTokenizer(ThreadSafeHFTokenizerMixin):  # type: ignore[misc]
    """A renderer's tokenizer that is on our kernels. Its base tells vLLM that threads need no copies of it."""

    native: Tokenizer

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

    def __init__(self, tokenizer: StreamingTokenizer, request: Any) -> None:
        super().__init__(request)
        params = request.sampling_params
        self._stream = tokenizer.native.stream(
            prompt_ids=request.prompt_token_ids, skip_special_tokens=params.skip_special_tokens, unknown_ids="skip"
        )
        self._irregular_ids = tokenizer.irregular_ids
        is_spaced = params.skip_special_tokens or params.spaces_between_special_tokens
        self._unspaced = {} if is_spaced else tokenizer.added_by_id
        self._held = ""
        self._follows_unspaced = False
        self._is_settled = True

    def decode_next(self, next_token_id: int) -> str:
        """The text that one more id makes final."""
        text = self._stream.push(next_token_id)
        if self._is_settled and next_token_id not in self._irregular_ids:
            return text
        # The stock detokenizer gives nothing, not even the whole characters, while its text ends in a broken one.
        text = self._held + text
        is_broken = (self._stream.__copy__().finish() or text).endswith(_REPLACEMENT)
        text, self._held = ("", text) if is_broken else (text, "")
        is_unspaced = next_token_id in self._unspaced
        if is_unspaced and self._follows_unspaced:
            text = self._unspaced[next_token_id]
        self._follows_unspaced, self._is_settled = is_unspaced, not (is_broken or is_unspaced)
        return text


class StoppingDetokenizer(StreamDetokenizer):
    """Serves a request with stop strings. vLLM searches for them only after a token that could complete one."""

    output_text: str

    def __init__(self, tokenizer: StreamingTokenizer, request: Any) -> None:
        super().__init__(tokenizer, request)
        self._stop_endings = frozenset(stop[-1:] for stop in self.stop)
        self._decoded: str | None = None

    def update(self, new_token_ids: list[int], stop_terminated: bool) -> Any:
        """Take the ids of one step, and return the stop string that they complete, if any."""
        if len(new_token_ids) == 1 and not stop_terminated:
            token_id = new_token_ids[0]
            is_regular = self._is_settled and token_id not in self._irregular_ids
            text = self._stream.push(token_id) if is_regular else super().decode_next(token_id)
            if self._stop_endings.isdisjoint(text):
                self.token_ids.append(token_id)
                self.output_text += text
                return None
            self._decoded = text
        return super().update(new_token_ids, stop_terminated)

    def decode_next(self, next_token_id: int) -> str:
        """The text that one more id makes final, which `update` may have worked out already."""
        text, self._decoded = self._decoded, None
        return super().decode_next(next_token_id) if text is None else text


class AppendingDetokenizer(StreamDetokenizer):
    """Serves a request without stop strings. Its text only grows, so it is kept in pieces and never copied."""

    @property
    def output_text(self) -> str:
        """All the text so far."""
        return "".join(self._sent) + self._unsent

    @output_text.setter
    def output_text(self, text: str) -> None:
        self._sent: list[str] = []
        self._unsent = text

    def update(self, new_token_ids: list[int], stop_terminated: bool) -> None:
        """Take the ids of one step."""
        if len(new_token_ids) == 1 and not stop_terminated:
            token_id = new_token_ids[0]
            self.token_ids.append(token_id)
            if self._is_settled and token_id not in self._irregular_ids:
                self._unsent += self._stream.push(token_id)
            else:
                self._unsent += self.decode_next(token_id)
            return
        self.token_ids.extend(new_token_ids)
        hides_last = stop_terminated and not self.include_stop_str_in_output
        self._unsent += "".join(map(self.decode_next, new_token_ids[:-1] if hides_last else new_token_ids))

    def get_next_output_text(self, finished: bool, delta: bool) -> str:
        """The text since the last `delta`, or all of it."""
        if not delta:
            return self.output_text
        text, self._unsent = self._unsent, ""
        self._sent.append(text)
        return text


def stream_with(tokenizer: Any) -> None:
    """Have a guarded tokenizer's replies decoded by our streams."""
    own = type(tokenizer)
    tokenizer.__class__ = type(own.__name__, (own, StreamingTokenizer), {"__module__": __name__})
    _ = tokenizer.irregular_ids  # It reads the whole vocabulary, which no request should wait for.
    _install()


@cache
def _install() -> None:
    """Have vLLM, which has no registry of detokenizers, use ours for our tokenizers and its own for all others."""
    stock = IncrementalDetokenizer.from_new_request

    def from_new_request(tokenizer: Any, request: Any) -> Any:
        if isinstance(tokenizer, StreamingTokenizer):
            return (StoppingDetokenizer if request.sampling_params.stop else AppendingDetokenizer)(tokenizer, request)
        return stock(tokenizer, request)

    IncrementalDetokenizer.from_new_request = staticmethod(from_new_request)
