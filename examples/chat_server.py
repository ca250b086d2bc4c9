"""An OpenAI-style chat backend on the CPU. `transformers` runs the model, and streamtok does all the tokenizing.

Requests may have tools, and replies have reasoning and tool calls, for any model whose chat template has them.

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


class Chat(BaseModel):
    """What this server reads of a request. The messages, the tools and all else are for streamtok to check."""

    tools: list[dict] | None = None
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
    tok.reply_format()  # is learned now, and not while the first request waits

    @asynccontextmanager
    async def lifespan(app):
        async with pool:
            yield

    app = FastAPI(title="streamtok chat", lifespan=lifespan)

    def generate(chat: Chat, prompt: list[int], limit: int):
        """The engine: a source of ids. It starts at the first read, and ends when it is closed."""
        temperature = 0.7 if chat.temperature is None else chat.temperature
        sampling = {"do_sample": True, "temperature": temperature} if temperature > 1e-4 else {"do_sample": False}
        inputs = torch.tensor([prompt])
        return GenerateStreamer(
            partial(model.generate, inputs, attention_mask=torch.ones_like(inputs), max_new_tokens=limit, **sampling)
        )

    async def in_turn(deltas, request: Request):
        async with turn, aclosing(deltas):
            while not await request.is_disconnected() and (delta := await anext(deltas, None)):
                yield delta

    @app.post("/v1/chat/completions")
    async def complete(chat: Chat, request: Request):
        prompt = await pool.encode_chat_request(await request.json())
        if len(prompt) >= context:
            return refusal(f"the messages take {len(prompt)} tokens, and the model's context is {context}")
        limit = min(chat.max_completion_tokens or chat.max_tokens or context, context - len(prompt))
        options = {"prompt_ids": prompt, "tools": chat.tools, "stop": chat.stop, "max_tokens": limit}
        options["skip_special_tokens"] = True
        deltas = in_turn(tok.aiter_reply(generate(chat, prompt, limit), **options), request)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        if chat.stream:
            with_usage = (chat.stream_options or {}).get("include_usage", False)
            return StreamingResponse(events(head, prompt, deltas, with_usage), media_type="text/event-stream")
        reply = [delta async for delta in deltas]
        ids = [token_id for delta in reply for token_id in delta.token_ids]
        reason = reply[-1].finish_reason if reply else None
        choice = {"index": 0, "message": tok.parse_reply(ids, **options), "finish_reason": reason}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage(prompt, reply)}

    @app.get("/v1/models")
    async def models():
        return {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "local"}]}

    @app.get("/", include_in_schema=False)
    async def page():
        return FileResponse(Path(__file__).with_suffix(".html"))

    @app.exception_handler(StreamtokError)
    @app.exception_handler(ValueError)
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
            yield event(choices=[{"index": 0, "delta": delta.to_openai(), "finish_reason": delta.finish_reason}])
    if with_usage:
        yield event(choices=[], usage=usage(prompt, reply))
    yield "data: [DONE]\n\n"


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
