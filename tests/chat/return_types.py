"""The return types of the calls that take messages. `mypy` checks this file, and nothing runs it."""

from typing import Any, assert_type

from streamtok import AsyncTokenizer, BatchEncoding, Tokenizer


async def calls(tok: Tokenizer, pool: AsyncTokenizer) -> None:
    chat = [{"role": "user", "content": "a"}]
    assert_type(tok.apply_chat_template(chat, add_generation_prompt=True, x=1), list[int])
    assert_type(tok.apply_chat_template([{"role": "user"}]), list[int])
    assert_type(tok.apply_chat_template([chat, chat]), list[list[int]])
    assert_type(tok.apply_chat_template(chat, tokenize=False), str)
    assert_type(tok.apply_chat_template([chat], tokenize=False), list[str])
    assert_type(tok.apply_chat_template(chat, return_dict=True, return_tensors="pt"), BatchEncoding)
    assert_type(tok.apply_chat_template(chat, return_tensors="pt"), Any)
    assert_type(await pool.apply_chat_template(chat), list[int])
    assert_type(await pool.encode_chat_request({}, token_budget=3), list[int])
    assert_type(tok.fit_messages(chat, 3), list[dict[str, str]])
    loose: list[dict[str, Any]] = []
    assert_type(tok.apply_chat_template(loose), list[int])
    assert_type(tok.apply_chat_template(loose, tokenize=False), str)
