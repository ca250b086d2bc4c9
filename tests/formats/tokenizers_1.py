"""The oracle for version 2.0 of `tokenizer.json`: `tokenizers` 1.0, which runs this file in an environment of its own.

It reads a list of jobs from its input. For each it saves the `source` as `target`, loads that, and reports on `texts`.
"""

import json
import sys

from tokenizers import Tokenizer


def report(source, target, texts):
    Tokenizer.from_file(source).save(target, pretty=False)
    tok = Tokenizer.from_file(target).compile()
    plain = {"padding": None, "truncation": None}
    ids = [tok.encode(text, **plain).ids for text in texts]
    pair = tok.encode(["Hello there", " and more"], **plain)
    return {
        "ids": ids,
        "split": [tok.encode(text, encode_special_tokens=True, **plain).ids for text in texts],
        "text": [tok.decode(row, skip_special_tokens=False) for row in ids],
        "skipped": [tok.decode(row) for row in ids],
        "pair": [pair.ids, pair.type_ids],
    }


if __name__ == "__main__":
    json.dump([report(**job) for job in json.load(sys.stdin)], sys.stdout)
