import threading
from functools import partial

import anyio
import numpy as np
import pytest

from streamtok import GenerateStreamer, Tokenizer, push_all
from tests.decode.loops import on_every_loop
from tests.support import load

HELLO = [9707, 11, 1879, 0]


class Model:
    """Calls a streamer as `generate` does."""

    def __init__(self, ids, error=None):
        self.ids, self.error, self.steps, self.done = ids, error, 0, False

    def generate(self, streamer):
        try:
            streamer.put(np.array([[1, 2, 3]]))
            for token_id in self.ids:
                self.steps += 1
                streamer.put(np.array([token_id]))
            if self.error:
                raise self.error
            streamer.end()
        finally:
            self.done = True


@on_every_loop
async def test_ids_come_without_the_prompt():
    assert [token_id async for token_id in GenerateStreamer(Model(HELLO).generate, max_pending=1)] == HELLO


@on_every_loop
async def test_generate_may_run_in_the_callers_thread():
    streamer = GenerateStreamer()
    thread = threading.Thread(target=Model(HELLO).generate, kwargs={"streamer": streamer})
    thread.start()
    assert "".join([delta.text async for delta in load("qwen2").aiter_deltas(streamer)]) == "Hello, world!"
    thread.join()
    with pytest.raises(ValueError, match="new one"):
        streamer.put(np.array([[1]]))


@on_every_loop
async def test_generation_waits_for_the_reader_and_ends_when_it_leaves():
    model = Model(HELLO * 1000)
    deltas = load("qwen2").aiter_deltas(GenerateStreamer(model.generate, max_pending=4))
    await anext(deltas)
    await anyio.sleep(0.05)
    await deltas.aclose()
    assert model.done
    assert model.steps <= 1 + 4 + 1


@on_every_loop
async def test_a_stop_ends_generation():
    model = Model(HELLO * 1000)
    deltas = [delta async for delta in load("qwen2").aiter_deltas(GenerateStreamer(model.generate), stop="!")]
    assert (deltas[-1].finish_reason, model.done) == ("stop", True)
    assert model.steps < 30


@on_every_loop
async def test_the_models_exception_follows_its_ids():
    streamer = GenerateStreamer(Model([7], MemoryError("out of memory")).generate)
    assert await anext(streamer) == 7
    with pytest.raises(MemoryError, match="out of memory"):
        await anext(streamer)


@on_every_loop
async def test_a_cancelled_read_loses_nothing():
    streamer = GenerateStreamer()
    with anyio.move_on_after(0.01):
        await anext(streamer)
    Model(HELLO).generate(streamer)
    assert [token_id async for token_id in streamer] == HELLO


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="batch of 2"):
        GenerateStreamer().put(np.array([[1], [2]]))


@pytest.mark.heavy
def test_tensors():
    import torch

    tok, ids = load("qwen2"), torch.tensor(HELLO)
    assert tok.decode(ids) == tok.stream(prompt_ids=ids).push_many(ids) == "Hello, world!"
    assert tok.batch_decode(ids.reshape(2, 2)) == ["Hello,", " world!"]
    assert push_all([tok.stream(), tok.stream()], ids[:2]) == ["Hello", ","]
    assert tok.stream().push(ids[0]) == tok.decode(ids[0]) == "Hello"


@pytest.mark.heavy
def test_a_real_model():
    import torch
    from transformers import AutoModelForCausalLM

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tok, model = Tokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = torch.tensor([tok.encode("One, two, three,")])
    generate = partial(model.generate, prompt, attention_mask=torch.ones_like(prompt), do_sample=False)
    whole = tok.decode(generate(max_new_tokens=6)[0, prompt.shape[1] :])
    steps = []
    model.register_forward_hook(lambda *_: steps.append(None))

    async def streamed(arguments, **options):
        source = GenerateStreamer(partial(generate, **arguments), max_pending=1)
        return "".join([delta.text async for delta in tok.aiter_deltas(source, prompt_ids=prompt[0], **options)])

    assert anyio.run(streamed, {"max_new_tokens": 6}) == whole
    steps.clear()
    assert anyio.run(partial(streamed, {"max_new_tokens": 200}, stop=",")) == whole.partition(",")[0]
    assert len(steps) < 10
    with pytest.raises(ValueError, match="no_such_option"):
        anyio.run(streamed, {"max_new_tokens": 6, "no_such_option": 1})
