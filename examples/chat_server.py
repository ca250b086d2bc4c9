"""A backend on the CPU for OpenAI's and Anthropic's clients. `transformers` runs the model, and streamtok all else.

pip install ".[server]" torch transformers xgrammar
python examples/chat_server.py --port 8000    # a chat page at /, and the three APIs under /v1
"""

import argparse
import asyncio
from contextlib import aclosing, asynccontextmanager
from functools import cache, partial
from pathlib import Path

import torch
import uvicorn
import xgrammar
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from transformers import AutoModelForCausalLM
from xgrammar.contrib.hf import LogitsProcessor

from streamtok import AsyncTokenizer, GenerateStreamer, PreparedRequest, RequestError, Tokenizer

APIS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}


def create_app(tok: Tokenizer, model, name: str) -> FastAPI:
    pool = AsyncTokenizer(tok, workers=1)
    turn = asyncio.Semaphore()  # One generation already uses every core.

    @asynccontextmanager
    async def lifespan(app):
        async with pool:
            yield

    @cache
    def compiler():
        size = model.config.vocab_size
        return xgrammar.GrammarCompiler(
            xgrammar.TokenizerInfo(tok.vocab_bytes(), vocab_size=size, stop_token_ids=list(tok.stop_token_ids))
        )

    def generate(request: PreparedRequest, temperature: float, streamer: GenerateStreamer):
        options = {"do_sample": True, "temperature": float(temperature)} if temperature > 1e-4 else {"do_sample": False}
        if tag := request.structural_tag():
            options["logits_processor"] = [LogitsProcessor(compiler().compile_structural_tag(tag))]
        prompt = torch.tensor([request.prompt_ids])
        options |= {"max_new_tokens": request.max_tokens, "eos_token_id": request.stop_token_ids}
        model.generate(prompt, attention_mask=torch.ones_like(prompt), streamer=streamer, **options)

    async def engine(request: PreparedRequest, temperature: float, http: Request):
        async with turn, aclosing(GenerateStreamer(partial(generate, request, temperature))) as ids:
            while not await http.is_disconnected() and (token_id := await anext(ids, None)) is not None:
                yield token_id

    async def answer(api: str, http: Request):
        try:
            context = model.config.max_position_embeddings
            request = await pool.prepare_request(await http.body(), api=api, max_model_len=context)
            temperature = 0.7 if request.body.get("temperature") is None else request.body["temperature"]
            if not isinstance(temperature, int | float) or not 0 <= temperature <= 2:
                raise request.error("must be a number from 0 to 2", "temperature")
            ids = engine(request, temperature, http)
            if request.stream:
                return StreamingResponse(request.aiter_sse(ids), media_type="text/event-stream")
            return JSONResponse(await request.collect(ids))
        except RequestError as error:
            return JSONResponse(error.body, error.status)

    app = FastAPI(title="streamtok chat", lifespan=lifespan)
    for api, path in APIS.items():
        app.add_route(path, partial(answer, api), ["POST"])
    models = {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "local"}]}
    app.get("/v1/models")(lambda: models)
    app.get("/")(lambda: FileResponse(Path(__file__).with_suffix(".html")))
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A backend on the CPU for OpenAI's and Anthropic's clients.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub id or a folder")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    uvicorn.run(create_app(Tokenizer.from_pretrained(args.model), model, args.model), host=args.host, port=args.port)
