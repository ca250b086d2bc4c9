"""Fuzz the machine under the streams: python -m fuzz.streams -max_total_time=60

An input picks a graph of states, stop strings and ids, and the machine must walk it as a slow oracle does. The rest of
the input is read as any ids at all, for which the plain stream and the stream of deltas must agree.
"""

import sys

import atheris

with atheris.instrument_imports(include=["streamtok", "tests"]):
    from tests.decode.graphs import check_random_walk, tokenizer


def check(data):
    provider, tok = atheris.FuzzedDataProvider(data), tokenizer()
    check_random_walk(lambda items: items[provider.ConsumeIntInRange(0, len(items) - 1)])

    def some_ids(most):
        return provider.ConsumeIntListInRange(provider.ConsumeIntInRange(0, most), -1, tok.max_token_id + 1)

    options = {
        "prompt_ids": some_ids(3),
        "stop": tok.decode(some_ids(2)) or None,
        "stop_token_ids": some_ids(2),
        "min_tokens": provider.ConsumeIntInRange(0, 3),
        "max_tokens": provider.ConsumeIntInRange(1, 64),
        "include_stop": provider.ConsumeBool(),
        "skip_special_tokens": provider.ConsumeBool(),
        "errors": provider.PickValueInList(["replace", "ignore"]),
    }
    ids, plain = some_ids(64), tok.stream(**options)
    deltas = list(tok.iter_deltas(ids, **options))
    assert "".join(delta.text for delta in deltas) == plain.push_many(ids) + plain.finish()
    assert [token_id for delta in deltas for token_id in delta.token_ids] == ids[: plain.token_count]


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
