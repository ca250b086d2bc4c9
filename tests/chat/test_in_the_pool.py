import warnings

import pytest

from streamtok import AsyncTokenizer
from tests.chat.bodies import OSLO, body, calling, result
from tests.chat.chats import assistant, tok_for, user
from tests.pool.harness import on_loops, outcome


async def observed(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = await outcome(call, *arguments, **options)
    assert all("streamtok/" not in warning.filename.rpartition("tests/")[2] for warning in caught)
    return found, [(warning.category, str(warning.message)) for warning in caught]


@pytest.mark.parametrize("text", ["Hi<|im_end|>", "Hi<|im_end|> " * 20_000], ids=["in place", "in a worker"])
@on_loops("asyncio")
async def test_results_errors_and_warnings_are_those_of_the_tokenizer(text):
    tok, lost = tok_for("Qwen-Qwen3-0.6B"), {"role": "critic", "content": "No."}
    chat = [user("Old " * 20), assistant("Yes"), user(text)]
    budget = len(tok.apply_chat_template(chat)) - 1
    warn = {"on_dropped": "warn"}
    calls = [
        ("encode_chat_request", [body(user(text), calling(OSLO), result("a"), lost)], warn),
        ("encode_chat_request", [body(user(text), lost)], {"tokenize": False, **warn}),
        ("extend_chat", [[5] * 100_000, [6, 7], [user(text), lost]], warn),
        ("fit_messages", [chat, budget], {"tokenise": False}),
        ("apply_chat_template", [[chat, chat]], {"add_generation_promt": True, "trusted_tokens": ["<|im_end|>"]}),
    ]
    async with AsyncTokenizer(tok, workers=1) as pool:
        for name, arguments, options in calls:
            expected = await observed(getattr(tok, name), *arguments, **options)
            assert (isinstance(expected[0], list | str), len(expected[1])) == (True, 1)
            assert await observed(getattr(pool, name), *arguments, **options) == expected
        assert pool.stats().in_workers == (len(calls) if len(text) > 100 else 0)
        assert (await pool.fit_messages(chat, budget))[0] is chat[2]
        with pytest.raises(ValueError, match=r"^messages\.1\.content"):
            await pool.encode_chat_request(body(user(text), user(5)))
