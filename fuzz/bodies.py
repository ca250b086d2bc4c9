"""Fuzz the bodies of the three APIs: python -m fuzz.bodies -max_total_time=60

An input picks an API, and then either damages a body in it, is itself a body, or is the text of a reply. A body must be
answered or refused with a `RequestError`, and each event must be one line of JSON.
"""

import os
import random
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    import streamtok.chat.apis.prepared  # noqa: F401
    from streamtok import RequestError
    from tests.chat.apis.exchanges import APIS, body_of, check_damaged_body, respond
    from tests.chat.speakers import encode, model


def check(data):
    provider, tok = atheris.FuzzedDataProvider(data), model("json")
    api, way = provider.PickValueInList(list(APIS)), provider.ConsumeIntInRange(0, 3)
    if way == 0:
        with suppress(RequestError):
            tok.prepare_request(provider.ConsumeBytes(len(data)), api=api, allow_media=True)
    elif way == 1:
        respond(tok.prepare_request(body_of(api), api=api), encode(tok, provider.ConsumeUnicode(len(data))))
    else:
        check_damaged_body(tok, api, random.Random(data))


if __name__ == "__main__":
    os.environ["STREAMTOK_CACHE"] = "off"
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
