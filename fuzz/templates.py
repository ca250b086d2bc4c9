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
    source = generated.Maker(random.Random(data[:8])).template()
    generated.check(source)
    provider = atheris.FuzzedDataProvider(data[8:])
    while provider.remaining_bytes():
        at, other = (provider.ConsumeIntInRange(0, len(source)) for _ in range(2))
        size = provider.ConsumeIntInRange(0, 12)
        patch = source[other : other + size] if provider.ConsumeBool() else provider.ConsumeUnicode(size)
        source = source[:at] + patch + source[at + provider.ConsumeIntInRange(0, 12) :]
        variables = {name: generated.with_origins(value) for name, value in generated.DATA.items()}
        with contextlib.suppress(ChatTemplateError, InputTooLongError, TooDear):
            generated.check_runs(Template(source).render(variables, max_chars=10_000, max_steps=10**6))


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
