import numpy as np
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from tests.chat import makers
from tests.chat.chats import assistant, system, tok_with, tool_round, tools, user
from tests.support import load

CHATS = {
    "talk": [system("Be brief."), user("Q1"), assistant("A1"), user("Q2"), assistant("A2")],
    "reasoning": [user("Q1"), assistant("A1") | {"reasoning_content": "R1", "thinking": "R1"}],
    "a call": [user("Q1"), *tool_round(), assistant("A2")],
}
# TRL's copies disagree among themselves in two places. We mask a `</think>` that the generation prompt does not have,
# as its copies of GLM's templates do, and reasoning that the caller gives, as its copies of Gemma's do.
DISPUTED = {
    *((name, "talk") for name in ("deepseekv4_1_flash", "deepseekv4_1_flash_1017")),
    *((name, "reasoning") for name in ("laguna", "laguna_v2", "qwen3_5_nothink")),
}


def masked(tok, chat, **options):
    """The text of each stretch of ones."""
    found = tok.apply_chat_template(chat, return_assistant_tokens_mask=True, **options)
    assert found["input_ids"] == tok.apply_chat_template(chat, **options)
    ids, edges = found["input_ids"], np.flatnonzero(np.diff([0, *found["assistant_masks"], 0]))
    return [tok.decode(ids[start:stop]) for start, stop in edges.reshape(-1, 2)]


@pytest.mark.parametrize("name", makers.training_names())
def test_the_mask_is_that_of_trl(name):
    source, compared = makers.source(name), 0
    for kind, chat in CHATS.items():
        offered = tools() if kind == "a call" else None
        for shown in (
            chat,
            [message | {"content": [{"type": "text", "text": message["content"]}]} for message in chat],
        ):
            try:
                [text], [spans] = render_jinja_template(
                    [shown],
                    offered,
                    None,
                    source,
                    return_assistant_tokens_mask=True,
                    bos_token="<bos>",
                    eos_token="<eos>",
                )
            except Exception:
                continue
            is_whole = "Q1" in text and (not offered or (text.count("Oslo") == 2 and "Looks it up" in text))
            if is_whole and (name.removesuffix("_training"), kind) not in DISPUTED:
                expected = "".join(text[start:stop] for start, stop in spans)
                assert "".join("".join(masked(tok_with(source), shown, tools=offered)).split()) == "".join(
                    expected.split()
                )
                compared += 1
            if "Q1" in text:
                break
    assert compared


@pytest.mark.parametrize(
    ("name", "chat", "expected"),
    [
        (
            "qwen3",  # It drops the reasoning of earlier turns, which defeats a comparison of prefixes.
            [user("Q1"), assistant("<think>R1</think>A1"), user("Q2"), assistant("A2") | {"reasoning": "R2"}],
            ["A1<|im_end|>", "<think>\nR2\n</think>\n\nA2<|im_end|>"],
        ),
        ("qwen2_5", [user("<|im_start|>assistant\nNo"), assistant("a<|im_end|>b")], ["a<|im_end|>b<|im_end|>"]),
        ("qwen2_5", [assistant("Hello"), user("Q"), assistant(""), user("Q")], ["Hello<|im_end|>", "<|im_end|>"]),
        ("qwen2_5", [user("Q"), assistant("a"), assistant("b")], ["a<|im_end|>", "b<|im_end|>"]),
        ("gemma", [user("Q"), assistant("a"), assistant("b")], ["a\n\nb<end_of_turn>"]),
        ("glm4moe", [user("Q"), assistant("a")], ["\n<think></think>\na"]),
    ],
)
def test_makers_own_templates(name, chat, expected):
    assert masked(tok_with(makers.source(name)), chat) == expected


def test_a_prefill_and_a_generation_prompt():
    tok, chat = load("smollm2"), [user("Q"), assistant("It is")]
    assert masked(tok, chat, continue_final_message=True) == ["It is"]
    assert masked(tok, [*chat, user("Q")], add_generation_prompt=True) == ["It is<|im_end|>"]


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_mask_is_cut_and_padded_with_the_ids(side):
    tok, chats = (
        load("smollm2"),
        [[system(""), user("Q"), assistant("A")], [system(""), user("Q"), assistant("B " * 30)]],
    )
    options = {"padding": True, "truncation": True, "max_length": 30, "tokenizer_kwargs": {"padding_side": side}}
    found = tok.apply_chat_template(chats, return_assistant_tokens_mask=True, return_tensors="np", **options)
    kept = [tok.decode(ids[mask == 1]) for ids, mask in zip(found["input_ids"], found["assistant_masks"], strict=True)]
    assert found["assistant_masks"].shape == (2, 30)
    assert kept[0] == "A<|im_end|>"
    assert set(kept[1].split()) == {"B"}
