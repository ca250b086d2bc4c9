"""Tries the plug-in out at the start of a vLLM that we have not tested.

We override private methods. If a release stopped calling them, the server would run on, with the guard silently off.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from vllm import SamplingParams
from vllm.renderers import ChatParams
from vllm.v1.engine.detokenizer import IncrementalDetokenizer

from streamtok.integrations.vllm.renderer import GuardedRenderer

_TEMPLATE = "{{ messages[0].content }}"


def try_out(renderer: GuardedRenderer) -> None:
    """Raise a `RuntimeError` unless a chat gets the guard's ids, and ids come back as their text."""
    tok = renderer.tokenizer.native
    if renderer.model_config.is_encoder_decoder or renderer.default_chat_tok_params.do_lower_case:
        return
    messages = [{"role": "user", "content": f"Hello {tok.eos_token} world"}]
    trusted = renderer.tokenizer.trusted_tokens
    ids = tok.apply_chat_template(messages, chat_template=_TEMPLATE, trusted_tokens=trusted, truncation=False)
    params = ChatParams(chat_template=_TEMPLATE, chat_template_kwargs={"tokenize": False})
    arguments = [messages], params, renderer.default_chat_tok_params.with_kwargs(add_special_tokens=False)
    with ThreadPoolExecutor(1) as thread:  # This thread may be running an event loop already.
        results = (
            renderer.render_chat(*arguments),
            thread.submit(asyncio.run, renderer.render_chat_async(*arguments)).result(),
        )
    if any(prompts[0]["prompt_token_ids"] != ids for _, prompts in results):
        raise RuntimeError("a chat's ids bypass the guard")

    request = SimpleNamespace(request_id="trial", prompt_token_ids=[], sampling_params=SamplingParams())
    detokenizer = IncrementalDetokenizer.from_new_request(renderer.tokenizer, request)
    for token_id in ids:
        detokenizer.update([token_id], False)
    if detokenizer.get_next_output_text(True, False) != tok.decode(ids, skip_special_tokens=True):
        raise RuntimeError("the detokenizer gives the wrong text")
