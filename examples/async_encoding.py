"""Encode a huge document while short requests go on being answered, with a deadline and the pool's statistics.

python examples/async_encoding.py
"""

import asyncio

import uvloop

from streamtok import AsyncTokenizer, Tokenizer

DOCUMENT = "The quick brown fox 跳过了 the lazy dog. " * 100_000


async def main() -> None:
    async with AsyncTokenizer(Tokenizer.builtin(), workers=2) as pool:
        document, answered = asyncio.create_task(pool.encode(DOCUMENT)), 0
        while not document.done():
            await pool.encode("Are you still there?")
            answered += 1
        print(f"{len(document.result()):,} tokens; {answered:,} short requests were answered meanwhile")

        over = await pool.count_tokens(DOCUMENT, limit=8192) > 8192
        print(f"over 8,192 tokens: {over}, known without reading the rest")

        try:
            async with asyncio.timeout(0.001):
                await pool.encode(DOCUMENT)
        except TimeoutError:
            print("a request past its deadline has left the queue")
        print(pool.stats())


if __name__ == "__main__":
    uvloop.run(main())
