import dataclasses
import math
import random

import pytest

from streamtok import InputTooLongError
from streamtok.chat.conversation import Message
from streamtok.chat.prompt.budget import fit
from tests.chat.chats import assistant, pair_with, system, tool_round, user

SOURCE = (
    "{% for m in messages %}<bos>{{ m.role }}{{ m.content if m.content is string }}"
    "{% for part in m.content if m.content is not string %}{{ part.text or part.type }}{% endfor %}"
    "{{ m.tool_calls|tojson if m.tool_calls }}<eos>{% endfor %}{{ '<bos>' if add_generation_prompt }}"
)


def prompt(messages, **options):
    return pair_with(())[0].apply_chat_template(messages, chat_template=SOURCE, add_generation_prompt=True, **options)


def fitted(messages, budget, **options):
    return pair_with(())[0].fit_messages(messages, budget, chat_template=SOURCE, add_generation_prompt=True, **options)


def test_every_budget_keeps_the_most_whole_turns():
    rng = random.Random(0)
    call, result = tool_round()
    turns = [
        [assistant("Welcome")],
        [user("a" * 30), assistant("中" * 9)],
        [user("b"), *tool_round(), *tool_round(call_id="other"), assistant("c")],
        [user("d"), call, user("Hurry"), assistant("Wait"), result],
        [user("e"), assistant("<tool_call>"), user("<tool_response>f"), user([{"type": "tool_result"}])],
        [system("Context"), user("g")],
        *([user("h" * rng.randrange(40)), assistant("<eos>")] for _ in range(8)),
        [user("Last"), *tool_round()],
    ]
    chats = [[system("s"), *(message for turn in turns[at:] for message in turn)] for at in range(len(turns))]
    prompts = list(map(prompt, chats))
    for budget in range(len(prompts[-1]), len(prompts[0]) + 2):
        assert prompt(chats[0], token_budget=budget) == next(ids for ids in prompts if len(ids) <= budget)
    for chat, ids in zip(chats, prompts, strict=True):
        assert list(map(id, fitted(chats[0], len(ids)))) == list(map(id, [chats[0][0], *chat[1:]]))
    assert prompt(chats[0], token_budget=len(prompts[3]), tokenize=False) == prompt(chats[3], tokenize=False)


@pytest.mark.parametrize("earlier", [[], [user("a"), assistant("b")]])
def test_too_long_gives_both_numbers(earlier):
    needed = len(prompt([system("s"), user("x" * 50)]))
    with pytest.raises(InputTooLongError, match=f"takes {needed} tokens.*token_budget is {needed - 1}"):
        prompt([system("s"), *earlier, user("x" * 50)], token_budget=needed - 1)


def test_each_chat_of_a_batch_is_fitted():
    short = prompt([user("b")])
    assert prompt([[user("a"), user("b")], [user("b")]], token_budget=len(short)) == [short, short]
    assert fitted([[user("a"), user("b")], [user("b")]], len(short)) == [[user("b")]] * 2


def test_fit_messages_gives_the_callers_own_objects():
    @dataclasses.dataclass
    class Said:
        role: str
        content: str

    chat = [Said("system", "s"), Said("user", "a" * 50), Said("user", "b")]
    assert list(map(id, fitted(iter(chat), 30, tokenize=False, return_dict=True))) == list(map(id, chat[::2]))
    with pytest.raises(InputTooLongError):
        fitted(chat, 3)
    with pytest.raises(TypeError, match="token_budget"):
        fitted(chat, None)


@pytest.mark.parametrize(("power", "most"), [(1, 5), (3, 10 + math.log2(2048))])
@pytest.mark.parametrize("kept", [1, 2, 700, 2047])
def test_few_prompts_are_built(power, most, kept):
    built = []

    def build(messages):
        built.append(len(messages))
        return "x" * len(messages), range(len(messages) ** power)

    (text, _), left_out = fit([Message("user", "a", 0)] * 2048, kept**power, build)
    assert (len(text), left_out) == (kept, range(2048 - kept))
    assert len(built) <= most
