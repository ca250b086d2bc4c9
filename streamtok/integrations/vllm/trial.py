"""Tries the plug-in out at the start of a vLLM that we have not tested.

We override private methods. If a release stopped calling them, the server would run on, with the guard silently off.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from vllm import SamplingParams
from vllm.renderers import ChatParams
from vllm.renderers.hf import HfRenderer
from vllm.v1.engine.detokenizer import IncrementalDetokenizer

from streamtok.integrations.vllm.detokenizer import StreamingTokenizer
from streamtok.integrations.vllm.renderer import GuardedRenderer

_TEMPLATE = "{{ messages[0].content }}"


def try_out(renderer: GuardedRenderer) -> None:
    """Raise a `RuntimeError` unless a chat gets the guard's ids, and ids come back as their text."""
    tokenizer = renderer.tokenizer
    if not isinstance(tokenizer, StreamingTokenizer) or renderer.model_config.is_encoder_decoder:
        return
    tok = tokenizer.native
    params = ChatParams(
        chat_template=_TEMPLATE if isinstance(renderer, HfRenderer) else None, chat_template_kwargs={"tokenize": False}
    )
    chats = [[{"role": "user", "content": f"Hello {word} world"}] for word in ("all the", tok.eos_token or "")]
    arguments = chats, params, renderer.default_chat_tok_params.with_kwargs(add_special_tokens=False)
    with ThreadPoolExecutor(1) as thread:  # This thread may be running an event loop already.
        results = (
            renderer.render_chat(*arguments),
            thread.submit(asyncio.run, renderer.render_chat_async(*arguments)).result(),
        )
    for _, prompts in results:
        harmless, ids = (prompt["prompt_token_ids"] for prompt in prompts)
        if ids.count(tok.eos_token_id) != harmless.count(tok.eos_token_id):
            raise RuntimeError("a chat's ids bypass the guard")

    request = SimpleNamespace(request_id="trial", prompt_token_ids=[], sampling_params=SamplingParams())
    detokenizer = IncrementalDetokenizer.from_new_request(tokenizer, request)
    for token_id in ids:
        detokenizer.update([token_id], False)
    if detokenizer.get_next_output_text(True, False) != tok.decode(ids, skip_special_tokens=True):
        raise RuntimeError("the detokenizer gives the wrong text")
