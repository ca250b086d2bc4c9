"""All that a client sends is in the prompt, once and in its place, under every real template."""

import random

import pytest

from streamtok import ChatTemplateError
from tests.chat import makers
from tests.chat.chats import tok_with
from tests.chat.prompt.conversations import LOOP, PLAIN, flaw, names, plainest, random_body, stock, with_objects

ROUNDS = 12


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize("name", makers.names())
def test_random_conversations(name, with_tools):
    """A template that shows the simplest chat of a kind takes all of that kind, and no other loses anything."""
    source, rng = makers.source(name), random.Random(name)
    tok = tok_with(source)
    plain = plainest(source, LOOP if with_tools else {"messages": PLAIN})
    for _ in range(ROUNDS):
        body = random_body(rng, with_tools)
        options = {"tools": body.get("tools"), "add_generation_prompt": True, "tokenize": False}
        try:
            of_the_body = tok.encode_chat_request(body, tokenize=False)
            of_the_call = tok.apply_chat_template(with_objects(body["messages"]), **options)
        except ChatTemplateError as error:
            assert plain is None, (error, body)
            continue
        theirs = stock(source, body)
        for text in (of_the_body, of_the_call):
            assert flaw(text, body, plain or text) is None, (text, body)
        if flaw(theirs, body, plain or "") is None and names(theirs) >= names(of_the_call):
            assert of_the_call == theirs, body
