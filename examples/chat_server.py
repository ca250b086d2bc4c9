"""An OpenAI-style chat backend on the CPU. `transformers` runs the model, and streamtok does all the tokenizing.

pip install ".[server]" torch transformers
python examples/chat_server.py --port 8000    # a chat page at /, the API at /v1
"""

import argparse
import asyncio
import json
import time
import uuid
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import torch
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM

from streamtok import AsyncTokenizer, GenerateStreamer, StreamtokError, Tokenizer

Stop = Annotated[str, Field(min_length=1, max_length=256)]


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str | list[Part]

    def for_template(self) -> dict[str, str]:
        text = self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)
        return {"role": self.role, "content": text}


class Chat(BaseModel):
    messages: list[Message] = Field(min_length=1)
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: dict[str, bool] | None = None


def create_app(tok: Tokenizer, model, name: str) -> FastAPI:
    pool = AsyncTokenizer(tok, workers=1)
    turn = asyncio.Semaphore()  # one generation already uses every core
    context = model.config.max_position_embeddings
    end = model.generation_config.eos_token_id
    end_ids = list({tok.eos_token_id, *(end if isinstance(end, list) else [end])} - {None})

    @asynccontextmanager
    async def lifespan(app):
        async with pool:
            yield

    app = FastAPI(title="streamtok chat", lifespan=lifespan)

    async def generate(chat: Chat, prompt: list[int], request: Request):
        """The reply's deltas. A stop, or leaving this loop for any reason, ends the generation."""
        limit = min(chat.max_completion_tokens or chat.max_tokens or context, context - len(prompt))
        temperature = 0.7 if chat.temperature is None else chat.temperature
        sampling = {"do_sample": True, "temperature": temperature} if temperature > 1e-4 else {"do_sample": False}
        inputs = torch.tensor([prompt])
        ids = GenerateStreamer(
            partial(model.generate, inputs, attention_mask=torch.ones_like(inputs), max_new_tokens=limit, **sampling)
        )
        deltas = tok.aiter_deltas(
            ids, prompt_ids=prompt, stop=chat.stop, stop_token_ids=end_ids, max_tokens=limit, skip_special_tokens=True
        )
        async with turn, aclosing(deltas):
            while not await request.is_disconnected() and (delta := await anext(deltas, None)):
                yield delta

    @app.post("/v1/chat/completions")
    async def complete(chat: Chat, request: Request):
        messages = [message.for_template() for message in chat.messages]
        prompt = await pool.apply_chat_template(messages, add_generation_prompt=True)
        if len(prompt) >= context:
            return refusal(f"the messages take {len(prompt)} tokens, and the model's context is {context}")
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        deltas = generate(chat, prompt, request)
        if chat.stream:
            with_usage = (chat.stream_options or {}).get("include_usage", False)
            return StreamingResponse(events(head, prompt, deltas, with_usage), media_type="text/event-stream")
        reply = [delta async for delta in deltas]
        message = {"role": "assistant", "content": "".join(delta.text for delta in reply)}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason(reply[-1]) if reply else None}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage(prompt, reply)}

    @app.get("/v1/models")
    async def models():
        return {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "local"}]}

    @app.get("/", include_in_schema=False)
    async def page():
        return FileResponse(Path(__file__).with_suffix(".html"))

    @app.exception_handler(StreamtokError)
    async def refuse_messages(request, error):
        return refusal(str(error))

    @app.exception_handler(RequestValidationError)
    async def refuse_body(request, error):
        fault = error.errors()[0]
        return refusal(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")

    return app


async def events(head, prompt, deltas, with_usage):
    def event(**fields) -> str:
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    reply = []
    async with aclosing(deltas):
        yield event(choices=[{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}])
        async for delta in deltas:
            reply.append(delta)
            yield event(choices=[{"index": 0, "delta": {"content": delta.text}, "finish_reason": finish_reason(delta)}])
    if with_usage:
        yield event(choices=[], usage=usage(prompt, reply))
    yield "data: [DONE]\n\n"


def finish_reason(delta) -> str | None:
    return "stop" if delta.finish_reason == "end" else delta.finish_reason


def usage(prompt, reply) -> dict[str, int]:
    count = sum(len(delta.token_ids) for delta in reply)
    return {"prompt_tokens": len(prompt), "completion_tokens": count, "total_tokens": len(prompt) + count}


def refusal(message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, 400)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="An OpenAI-style chat backend on the CPU.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub id or a folder")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    uvicorn.run(create_app(Tokenizer.from_pretrained(args.model), model, args.model), host=args.host, port=args.port)
