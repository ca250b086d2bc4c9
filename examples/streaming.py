"""Stream a reply as a server would: reasoning apart from the answer, whole characters only, and no stop string leaked.

python examples/streaming.py
"""

import asyncio
from collections.abc import AsyncIterator

from streamtok import Tokenizer

tok = Tokenizer.builtin()
REPLY = "The user wants Chinese.</think>你好 😊\nUser: the model rambles on"


async def engine() -> AsyncIterator[int]:
    """Stands in for a model."""
    try:
        for token_id in tok.encode(REPLY, add_special_tokens=False):
            await asyncio.sleep(0.005)
            yield token_id
    finally:
        print("(generation ended)")


async def main() -> None:
    prompt = tok.encode("Say hello in Chinese.\n<think>\n")
    channels = {"reasoning": ("<think>", "</think>")}
    async for delta in tok.aiter_deltas(engine(), prompt_ids=prompt, channels=channels, stop="\nUser:"):
        print(f"{delta.channel:<10} {delta.text!r:<12} {delta.token_ids}")
        if delta.finish_reason:
            print(f"finish_reason={delta.finish_reason!r} matched_stop={delta.matched_stop!r}")


if __name__ == "__main__":
    asyncio.run(main())
