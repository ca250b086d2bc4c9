"""An image from a body, through SmolVLM's own processor and model, to the response."""

import base64
import io
import json

import pytest

from streamtok import Tokenizer
from tests.chat.apis.exchanges import APIS, said
from tests.chat.apis.test_reading import with_parts

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What color is this image?"


def part_of(api, data):
    url = f"data:image/png;base64,{data}"
    if api == "messages":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return (
        {"type": "image_url", "image_url": {"url": url}} if api == "chat" else {"type": "input_image", "image_url": url}
    )


def test_smolvlm_answers_from_the_prompt_that_its_processor_would_make():
    import torch
    from PIL import Image
    from transformers import AutoModelForImageTextToText, AutoProcessor

    tok, processor = Tokenizer.from_pretrained(MODEL), AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    Image.new("RGB", (64, 64), "red").save(file := io.BytesIO(), "PNG")
    bodies = [with_parts(api, part_of(api, base64.b64encode(file.getvalue()).decode()), QUESTION) for api in APIS]
    requests = [
        tok.prepare_request(json.dumps(body).encode(), api=api, allow_media=True)
        for api, body in zip(APIS, bodies, strict=True)
    ]
    assert len({(*request.prompt_ids, *request.media[0][1:]) for request in requests}) == 1

    ids, [(part, start, stop)] = requests[0].prompt_ids, requests[0].media
    image = Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2])))
    inputs = processor(text=tok.decode(ids[start:stop]), images=[image], return_tensors="pt", add_special_tokens=False)
    prompt = torch.tensor([ids[:start] + inputs["input_ids"][0].tolist() + ids[stop:]])
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    assert prompt.tolist() == processor(text=text, images=[image])["input_ids"]

    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    inputs.update(input_ids=prompt, attention_mask=torch.ones_like(prompt))
    reply = model.generate(**inputs, do_sample=False, max_new_tokens=12, eos_token_id=requests[0].stop_token_ids)
    for api, request in zip(APIS, requests, strict=True):
        writer = request.writer()
        writer.push(reply[0, prompt.shape[1] :])
        writer.finish()
        assert "red" in said(api, writer.response())[0].lower()
