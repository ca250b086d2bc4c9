"""Tokenize a data set with Ray Data: JSON Lines or Parquet in, Parquet with a column `input_ids` out.

pip install . "ray[data]"
python examples/ray_data.py texts.jsonl tokenized/ --model openai-community/gpt2

It starts a local cluster, or joins the one that RAY_ADDRESS names.
"""

import argparse

import pyarrow as pa
import ray

from streamtok import Tokenizer


class Encode:
    """One to an actor. Ray supplies the processes, so a plain `Tokenizer` is all it takes."""

    def __init__(self, tok: Tokenizer, field: str) -> None:
        self.tok, self.field = tok, field

    def __call__(self, batch: pa.Table) -> pa.Table:
        rows = [None if text is None else self.tok.encode(text) for text in batch[self.field].to_pylist()]
        return batch.append_column("input_ids", pa.array(rows, pa.large_list(pa.uint32())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tokenize a data set with Ray Data.")
    parser.add_argument("source", help="a file or a folder")
    parser.add_argument("output", help="a new folder for the Parquet files")
    parser.add_argument("--format", choices=["jsonl", "parquet"], default="jsonl", help="of the source")
    parser.add_argument("--field", default="text")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub id, a folder or a file")
    parser.add_argument("--actors", type=int, help="the most to use; by default Ray decides")
    args = parser.parse_args()
    tok = Tokenizer.from_pretrained(args.model)
    ray.init(include_dashboard=False)
    read = ray.data.read_json if args.format == "jsonl" else ray.data.read_parquet
    read(args.source).map_batches(
        Encode,
        fn_constructor_args=(tok, args.field),
        batch_format="pyarrow",
        batch_size=1024,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=args.actors),
    ).write_parquet(args.output, mode=ray.data.SaveMode.ERROR)
