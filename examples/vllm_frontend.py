"""The three APIs in front of vLLM's token-in, token-out route, with several choices, logprobs and forced calls.

vLLM needs no chat template and no parser for tool calls here, since it sees only ids and a grammar.

pip install ".[server]" httpx
vllm serve MODEL --port 8001 --enable-scale-out --enable-prompt-tokens-details
python examples/vllm_frontend.py MODEL --vllm http://127.0.0.1:8001 --port 8000
"""

import argparse
import json
import logging
from contextlib import aclosing, asynccontextmanager
from functools import partial

import httpx
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.background import BackgroundTask

from streamtok import AsyncTokenizer, PreparedRequest, RequestError, ResponseWriter, Tokenizer

APIS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
SAMPLING = ("temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty", "logit_bias")


def for_vllm(request: PreparedRequest) -> dict:
    sampling = {name: request.body[name] for name in SAMPLING if request.body.get(name) is not None}
    sampling |= {"n": request.n, "max_tokens": request.max_tokens, "logprobs": request.top_logprobs}
    sampling |= {"stop_token_ids": request.stop_token_ids, "detokenize": False}
    if tag := request.structural_tag():
        sampling["structured_outputs"] = {"structural_tag": json.dumps(tag)}
    body = {"token_ids": request.prompt_ids, "sampling_params": sampling, "cache_salt": request.body.get("cache_salt")}
    # The tag covers reasoning too, so vLLM must apply it from the first token.
    return body | {"reasoning_ended": True, "stream": True, "stream_options": {"include_usage": True}}


async def relay(generation: httpx.Response, request: PreparedRequest, writer: ResponseWriter):
    """The response's events. Closing the connection to vLLM ends its generation."""
    cached, running = 0, set(range(request.n))
    async with aclosing(generation):
        async for line in generation.aiter_lines():
            if not line.startswith("data: {"):
                continue
            chunk = json.loads(line.removeprefix("data: "))
            if "error" in chunk or any(choice["finish_reason"] == "abort" for choice in chunk["choices"]):
                raise httpx.StreamError(line)
            cached = ((chunk.get("usage") or {}).get("prompt_tokens_details") or {}).get("cached_tokens", cached)
            for choice in chunk["choices"]:
                steps = (choice["logprobs"] or {}).get("content") or ()
                logprobs = [
                    {one["token_id"]: one["logprob"] for one in (step, *step["top_logprobs"])} for step in steps
                ]
                yield writer.push(choice["token_ids"], index=choice["index"], logprobs=logprobs)
                running -= {choice["index"]} if choice["finish_reason"] else set()
            if running and all(map(writer.is_finished, range(request.n))):  # A stop string, which vLLM does not know.
                break
    yield writer.finish(cached_tokens=cached)


async def with_errors(events, writer: ResponseWriter):
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    except (httpx.HTTPError, httpx.StreamError):
        logging.exception("vLLM failed")
        yield writer.fail("The model failed while it was answering.")


def create_app(tok: Tokenizer, address: str) -> FastAPI:
    pool = AsyncTokenizer(tok)
    vllm = httpx.AsyncClient(base_url=address, timeout=None, limits=httpx.Limits(max_connections=None))

    @asynccontextmanager
    async def lifespan(app):
        async with pool, vllm:
            app.state.models = (await vllm.get("/v1/models")).raise_for_status().json()
            yield

    async def answer(api: str, http: Request):
        try:
            context = app.state.models["data"][0]["max_model_len"]
            request = await pool.prepare_request(await http.body(), api=api, max_model_len=context)
            sent = vllm.build_request("POST", "/inference/v1/generate", content=json.dumps(for_vllm(request)))
            sent.headers["Content-Type"] = "application/json"
            generation = await vllm.send(sent, stream=True)
            if not generation.is_success:
                logging.warning("vLLM refused a request: %r", await generation.aread())
                if generation.is_client_error:
                    raise request.error("the model refused the request's sampling fields or its schemas")
                generation.raise_for_status()
        except RequestError as error:
            return JSONResponse(error.body, error.status)
        events = relay(generation, request, writer := request.writer())
        if request.stream:
            closing = BackgroundTask(generation.aclose)
            return StreamingResponse(with_errors(events, writer), media_type="text/event-stream", background=closing)
        async with aclosing(events):
            async for _ in events:
                if await http.is_disconnected():
                    return JSONResponse(None)
        return JSONResponse(writer.response())

    app = FastAPI(title="streamtok in front of vLLM", lifespan=lifespan)
    for api, path in APIS.items():
        app.add_route(path, partial(answer, api), ["POST"])
    app.get("/v1/models")(lambda: app.state.models)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The three APIs in front of vLLM's token-in, token-out route.")
    parser.add_argument("model", help="the hub id or the folder that vLLM serves")
    parser.add_argument("--vllm", default="http://127.0.0.1:8001", help="vLLM's address")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(create_app(Tokenizer.from_pretrained(args.model), args.vllm), host=args.host, port=args.port)
