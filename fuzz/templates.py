"""Fuzz the evaluator of chat templates: python -m fuzz.templates -max_total_time=60

An input makes up a template, which must render as in `transformers` and lend no trust to data. Then it damages that
template, which must still give well-formed runs or one of our errors.
"""

import contextlib
import random
import sys

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from streamtok import ChatTemplateError, InputTooLongError
    from streamtok.chat.template import Template, TooDear
    from tests.chat.template import generated


def check(data):
    rng = random.Random(data)
    source = generated.Maker(rng).template()
    generated.check(source)
    variables = {name: generated.with_origins(value) for name, value in generated.DATA.items()}
    for _ in range(8):
        at, other, size = rng.randrange(len(source)), rng.randrange(len(source)), rng.randrange(6)
        patch = rng.choice([source[other : other + size], data[:size].decode("latin-1"), "9" * size])
        damaged = source[:at] + patch + source[at + rng.randrange(4) :]
        with contextlib.suppress(ChatTemplateError, InputTooLongError, TooDear):
            generated.check_runs(Template(damaged).render(variables, max_chars=10_000, max_steps=10**6))


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
