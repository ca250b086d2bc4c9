"""Fuzz the streams of replies: python -m fuzz.replies -max_total_time=60

An input picks a kind of format, and then either damages a reply in it or spells a reply of its own. The stream must not
raise, must give the same message however the ids are grouped, and must lose no text.
"""

import os
import random
import sys

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    import streamtok.chat.model  # noqa: F401
    from tests.chat.speakers import KINDS, TOOLS, check_damaged, checked, model, prompt_of


def check(data):
    provider = atheris.FuzzedDataProvider(data)
    kind = provider.PickValueInList(list(KINDS))
    if provider.ConsumeBool():
        check_damaged(kind, random.Random(data))
        return
    tok = model(kind)
    markers = sorted(tok.get_added_vocab().values())
    ids = []
    for byte in provider.ConsumeBytes(len(data)):
        ids += tok.encode(chr(byte)) if byte < 128 else [markers[byte % len(markers)] if byte < 224 else byte]
    checked(tok, ids, prompt_ids=prompt_of(tok), tools=TOOLS)


if __name__ == "__main__":
    os.environ["STREAMTOK_CACHE"] = "off"
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
