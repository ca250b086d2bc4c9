"""`vllm serve --tokenizer-mode streamtok` beside stock vLLM: the time to the first token, and the detokenizer's cost.

python -m benchmarks.vllm [--turns 200] [--chars 300 2000]

Both servers are real but for the worker, which plays given ids at once. So the times hold all that vLLM does on the CPU
for a request, and nothing of a model. A turn is a user's message and its reply.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

ROUNDS = 15
REPLY_TOKENS = 500
STREAMS = 16
CONTEXT = 400_000
MODES = ("auto", "streamtok")
FLAGS = (
    *("--max-model-len", CONTEXT, "--max-num-batched-tokens", CONTEXT),
    *("--hf-overrides", json.dumps({"max_position_embeddings": CONTEXT})),
    *("--middleware", "benchmarks.vllm.DetokenizerTimer"),
)


class DetokenizerTimer:
    """Runs inside the server, and times its own detokenizer on its own tokenizer. HTTP would drown a microsecond."""

    def __init__(self, app) -> None:
        self.app = app

    async def __call__(self, scope, receive, send) -> None:
        if scope.get("path") != "/detokenizer":
            return await self.app(scope, receive, send)
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        body = await Request(scope, receive).json()
        tokenizer = scope["app"].state.engine_client.output_processor.tokenizer
        await JSONResponse(detokenize(tokenizer, **body))(scope, receive, send)


def detokenize(tokenizer, text: str, stop: list[str]) -> dict[str, object]:
    """Open a detokenizer for each reply, and make the two calls of the output processor for each token."""
    from vllm import SamplingParams
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    ids, prompt = tokenizer.encode(text), tokenizer.encode("Go on with the text. " * 20)
    request = SimpleNamespace(request_id="", prompt_token_ids=prompt, sampling_params=SamplingParams(stop=stop))
    replies = [[[one] for one in ids[n * REPLY_TOKENS : (n + 1) * REPLY_TOKENS]] for n in range(STREAMS)]
    texts = []
    start = time.perf_counter()
    for steps in replies:
        detokenizer = IncrementalDetokenizer.from_new_request(tokenizer, request)
        for step in steps:
            detokenizer.update(step, False)
            detokenizer.get_next_output_text(False, True)
        texts.append(detokenizer.output_text)
    return {"seconds": (time.perf_counter() - start) / sum(map(len, replies)), "result": texts}


def first_token(client, messages: list[dict[str, str]]) -> dict[str, object]:
    body = {"messages": messages, "max_tokens": 1, "vllm_xargs": {"script": "1000,1000"}}
    content = json.dumps(body | {"stream": True, "stream_options": {"include_usage": True}}).encode()
    headers = {"content-type": "application/json"}
    start = time.perf_counter()
    with client.stream("POST", "/v1/chat/completions", content=content, headers=headers) as response:
        lines = response.raise_for_status().iter_lines()
        events = [(json.loads(line[6:]), time.perf_counter()) for line in lines if line.startswith("data: {")]
    seen = next(at for event, at in events if event["choices"] and event["choices"][0]["delta"].get("content"))
    return {"seconds": seen - start, "result": events[-1][0]["usage"]["prompt_tokens"]}


def race(clients, measure, inputs) -> tuple[float, float, object]:
    """The median seconds of each server, which take turns on the same inputs. The first input only warms them up."""
    rounds = [[measure(client, given) for client in clients] for given in inputs][1:]
    assert all(stock["result"] == ours["result"] for stock, ours in rounds), "the servers' results differ"
    stock, ours = (statistics.median(run["seconds"] for run in runs) for runs in zip(*rounds, strict=True))
    return stock, ours, rounds[-1][0]["result"]


def report(clients, turns: int, sizes: list[int]) -> None:
    from benchmarks import data

    def line(case: str, stock: float, ours: float, unit: str, target: float) -> None:
        scale = {"ms": 1e3, "µs": 1e6}[unit]
        figures = f"stock {stock * scale:7.2f} {unit}, streamtok {ours * scale:7.2f} {unit}"
        print(f"{case:72} {figures}, ratio {ours / stock:.2f} (target {target})", flush=True)

    english = data.corpus_path("english").read_text(encoding="utf-8")
    for chars in sizes:
        said = [english[n * chars : (n + 1) * chars] for n in range(2 * (turns + ROUNDS))]
        chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
        growing = [chat[: 2 * (turns + n - ROUNDS // 2) - 1] for n in range(ROUNDS + 1)]
        stock, ours, tokens = race(clients, first_token, growing)
        line(f"first token, {turns} turns, {chars} characters a message, {tokens:,} tokens", stock, ours, "ms", 0.2)

    def post(client, body):
        return client.post("/detokenizer", json=body).raise_for_status().json()

    size = 6 * STREAMS * REPLY_TOKENS
    for kind, stop in (("english", []), ("english", ["\nObservation:"]), ("cjk", [])):
        text = data.corpus_path(kind).read_text(encoding="utf-8")
        bodies = [{"text": text[n * size : (n + 1) * size], "stop": stop} for n in range(ROUNDS + 1)]
        stock, ours, _ = race(clients, post, bodies)
        line(f"detokenizer, a token of {kind}{', with a stop string' * len(stop)}", stock, ours, "µs", 0.5)


def main() -> None:
    from tests.vllm_cpu.host import vllm_server

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--chars", type=int, nargs="+", default=[300, 2000])
    arguments = parser.parse_args()
    with ExitStack() as servers, ThreadPoolExecutor() as threads:
        clients = list(threads.map(servers.enter_context, [vllm_server("--tokenizer-mode", m, *FLAGS) for m in MODES]))
        report(clients, arguments.turns, arguments.chars)


if __name__ == "__main__":
    main()
