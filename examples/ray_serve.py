"""The tokenizer service as replicas on Ray Serve.

pip install ".[server]" "ray[serve]"
python examples/ray_serve.py --model openai-community/gpt2 --replicas 2 --port 8000

It starts a local cluster, or joins the one that RAY_ADDRESS names.
"""

import argparse

import ray
from ray import serve

from streamtok import Tokenizer
from streamtok.server import create_app


def build(tok: Tokenizer, *, replicas: int, workers: int, cpus: float) -> serve.Application:
    """The tokenizer travels with the deployment, so the nodes need neither its files nor the hub."""
    deployment = serve.deployment(
        serve.ingress(lambda: create_app(tok, workers=workers))(),
        name="streamtok",
        num_replicas=replicas,
        ray_actor_options={"num_cpus": cpus},
        max_ongoing_requests=256,  # with Ray's default of 5, short requests would queue behind long ones
    )
    return deployment.bind()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The tokenizer service as replicas on Ray Serve.")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub id, a folder or a file")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--workers", type=int, default=1, help="worker processes of each replica")
    parser.add_argument("--cpus", type=float, default=1, help="cores that Ray reserves for each replica")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    app = build(Tokenizer.from_pretrained(args.model), replicas=args.replicas, workers=args.workers, cpus=args.cpus)
    ray.init(include_dashboard=False)
    serve.start(http_options={"host": args.host, "port": args.port})
    serve.run(app, blocking=True)
