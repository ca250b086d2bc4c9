"""Single cases in which a template needs another form than clients send."""

import json

import pytest

from streamtok import ChatTemplateError, RequestError
from tests.chat import makers
from tests.chat.bodies import OSLO, QUESTION, TOOLS, body, calling, developer, result
from tests.chat.chats import assistant, pair_with, system, tok_with, tools, user

THINKING = [{"type": "thinking", "thinking": "add them"}, {"type": "text", "text": "4"}]
BOTH = [*TOOLS, *tools(name="clock")]


def prompt(name, *messages, **fields):
    return tok_with(makers.source(name)).encode_chat_request(body(*messages, **fields), tokenize=False)


def two_calls():
    caller = calling(OSLO, '{"city": "Lima"}')
    caller["tool_calls"][1]["function"]["name"] = "clock"
    return caller


@pytest.mark.parametrize("name", ["gemma4_v7", "gemma4_v10"])
def test_a_system_message_is_written_with_nothing_around_it(name):
    assert "<|turn>system\nBe brief.<turn|>" in prompt(name, system("Be brief."), QUESTION)


def test_one_call_a_message():
    text = prompt("gptoss", QUESTION, two_calls(), result("cold"), result("noon", 1), tools=BOTH)
    turns = [turn.partition("<|channel|>")[0] for turn in text.split("<|start|>")[-5:-1]]
    assert turns == [
        *("assistant to=functions.weather", "functions.weather to=assistant"),
        *("assistant to=functions.clock", "functions.clock to=assistant"),
    ]
    assert text.index("Oslo") < text.index("cold") < text.index("Lima") < text.index("noon")


def test_results_that_show_no_id_follow_the_order_of_their_calls():
    in_order = prompt("qwen3", QUESTION, two_calls(), result("cold"), result("noon", 1), tools=BOTH)
    assert prompt("qwen3", QUESTION, two_calls(), result("noon", 1), result("cold"), tools=BOTH) == in_order


@pytest.mark.parametrize("name", ["qwen3", "qwen3_8", "gptoss", "gemma3", "llama3_1", "deepseekv3", "mistral_v3"])
def test_a_late_instruction_keeps_the_prefix(name):
    chat = [QUESTION, assistant("Sunny."), user("Why?"), assistant("So.")]
    before, after = prompt(name, *chat, user("Go on")), prompt(name, *chat, developer("Be brief."), user("Go on"))
    assert after.partition("So.")[0] == before.partition("So.")[0]
    assert after.partition("So.")[2].count("Be brief.") == 1


@pytest.mark.parametrize("name", ["qwen3", "qwen3_coder", "gemma4_v10", "gptoss", "glm5_3", "mistral_medium_3_5"])
def test_a_parsed_reply_goes_back_into_the_template(name):
    tok = tok_with(makers.source(name))
    asked = tok.encode_chat_request(body(QUESTION, tools=TOOLS))
    whole = tok.encode_chat_request(body(QUESTION, calling(OSLO), tools=TOOLS, add_generation_prompt=False))
    shared = next((at for at, (one, other) in enumerate(zip(asked, whole, strict=False)) if one != other), len(asked))
    message = tok.parse_reply(whole[shared:], prompt_ids=whole[:shared], tools=TOOLS)
    chat = [QUESTION, message, result("3") | {"tool_call_id": message["tool_calls"][0]["id"]}]
    ids = tok.apply_chat_template(chat, tools=TOOLS, add_generation_prompt=True)
    assert ids == tok.encode_chat_request(body(*chat, tools=TOOLS))
    assert tok.decode(ids).count("Oslo") == 1


@pytest.mark.parametrize("name", ["qwen3", "qwen3_coder", "gemma4_v10", "gptoss", "llama3_1", "lfm2_2_5_v3"])
def test_the_model_sees_its_broken_call(name):
    text = prompt(name, QUESTION, calling('{"city": "/data/"old logs'), result("Not JSON"), tools=TOOLS)
    assert "old logs" in text


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("qwen3", "<think>\nadd them\n</think>\n\n4<|im_end|>"),
        ("gptoss", "analysis<|message|>add them<|end|><|start|>assistant<|channel|>final<|message|>4"),
        ("mistral_large_4", "[THINK]add them[/THINK]4"),
        ("qwen2_5", "assistant\n4<|im_end|>"),
    ],
)
def test_a_part_of_thinking_is_reasoning(name, written):
    assert written in prompt(name, user("2 + 2?"), assistant(THINKING), add_generation_prompt=False)


@pytest.mark.parametrize("name", ["qwen3_5_think", "qwen3", "glm5_3", "olmo3_think"])
def test_a_message_that_has_only_reasoning_is_continued_inside_it(name):
    text = prompt(name, QUESTION, assistant(None) | {"reasoning": "Let me"}, continue_final_message=True)
    assert text.rpartition("<think>")[2].strip() == "Let me"


@pytest.mark.parametrize(
    ("name", "off"),
    [
        ("qwen3", {"enable_thinking": False}),
        ("qwen3_8", {"enable_thinking": False}),
        ("Kimi-K2.5", {"thinking": False}),
        ("MiniMax-M3", {"thinking_mode": "disabled"}),
        ("mistral_medium_3_5", {"reasoning_effort": "none"}),
    ],
)
def test_no_effort_turns_reasoning_off_in_every_call(name, off):
    tok, chat = tok_with(makers.source(name)), [QUESTION]
    expected = tok.encode_chat_request(body(*chat, chat_template_kwargs=off))
    assert expected != tok.encode_chat_request(body(*chat, reasoning_effort="high"))
    assert tok.encode_chat_request(body(*chat, reasoning_effort="none")) == expected
    assert tok.apply_chat_template(chat, add_generation_prompt=True, reasoning_effort="none") == expected
    assert tok.extend_chat([], [], chat, reasoning_effort="none")[-9:] == expected[-9:]


def test_an_effort_that_the_template_refuses_becomes_the_nearest():
    nearest = prompt("mistral_medium_3_5", QUESTION, reasoning_effort="high")
    assert prompt("mistral_medium_3_5", QUESTION, reasoning_effort="medium") == nearest


def test_ids_take_the_form_that_the_template_needs():
    caller, call_id = calling(OSLO), "call_0123456789abcdef"
    caller["tool_calls"][0]["id"] = call_id
    chat = QUESTION, caller, result("3") | {"tool_call_id": call_id}
    assert prompt("Kimi-K2.5", *chat, tools=TOOLS).count("functions.weather:0") == 2
    text = prompt("mistralai-Mistral-Nemo-Instruct-2407", *chat, tools=TOOLS)
    assert text.count(json.loads(text.partition("[TOOL_CALLS]")[2].partition("<eos>")[0])[0]["id"]) == 2


def lone_call(name, call_id):
    function = {"name": name, "arguments": "{}"}
    return assistant(None) | {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def answer(text, call_id, **more):
    return {"role": "tool", "content": text, "tool_call_id": call_id, **more}


@pytest.mark.parametrize("name", ["gptoss", "qwen3", "gemma4_v10", "llama3_1"])
def test_a_result_that_comes_late_is_brought_to_its_call(name):
    one, two, cold, noon = lone_call("weather", "a"), lone_call("clock", "b"), answer("cold", "a"), answer("noon", "b")
    expected = prompt(name, QUESTION, one, cold, two, noon, tools=BOTH)
    assert prompt(name, QUESTION, one, two, noon, cold, tools=BOTH) == expected
    assert prompt(name, QUESTION, one, two, cold, noon, tools=BOTH) == expected


def test_a_missing_result_keeps_its_place():
    expected = prompt("qwen3", QUESTION, two_calls(), result(""), result("noon", 1), tools=BOTH)
    assert prompt("qwen3", QUESTION, two_calls(), result("noon", 1), tools=BOTH) == expected


@pytest.mark.parametrize("call_id", [None, "", "call_0"])
@pytest.mark.parametrize("name", ["gptoss", "gemma4_v10"])
def test_calls_without_ids_of_their_own_get_their_own_results(name, call_id):
    expected, caller = prompt(name, QUESTION, two_calls(), result("cold"), result("noon", 1), tools=BOTH), two_calls()
    for call in caller["tool_calls"]:
        call["id"] = call_id
    assert prompt(name, QUESTION, caller, answer("cold", call_id), answer("noon", call_id), tools=BOTH) == expected
    named = answer("noon", None, name="clock"), answer("cold", None, name="weather")
    assert prompt(name, QUESTION, caller, *named, tools=BOTH) == expected


@pytest.mark.parametrize(
    ("name", "start"),
    [("qwen3", ""), ("glm4moe", ""), ("qwen3", "<think>Hm</think>"), ("deepseek_r1_distill", "Hm</think>")],
)
def test_an_answer_may_quote_the_end_of_reasoning(name, start):
    text = prompt(name, QUESTION, assistant(f"{start}Close it with </think> \U000f0000 and go on"), user("Why?"))
    assert "Close it with </think> \U000f0000 and go on" in text
    assert "Hm" not in text


def test_a_notice_that_the_model_is_blind_is_no_placeholder():
    request = body(user([{"type": "image_url", "image_url": {"url": "data:,"}}]))
    assert len(tok_with(makers.source("qwen3_vl")).prepare_request(request, allow_media=True).media) == 1
    with pytest.raises(RequestError, match=r"^messages\.0\.content: .*no place"):
        tok_with(makers.source("glm5_3")).prepare_request(request, allow_media=True)


def test_a_word_of_the_template_is_no_role():
    with pytest.raises(ChatTemplateError, match=r"^messages\.1\.role"):
        prompt("qwen3_5_think", QUESTION, {"role": "image", "content": "Z"})


def test_a_choice_may_have_a_default_that_is_no_text():
    schema = {"type": "object", "properties": {"days": {"type": "integer", "enum": [1, 2], "default": 1}}}
    tool = {"function": {"name": "f", "description": "d", "parameters": schema}}
    assert "// default: 1" in prompt("gptoss", QUESTION, tools=[tool])


@pytest.mark.parametrize("name", ["mistral_medium_3_5", "mistralai-Mistral-Nemo-Instruct-2407"])
@pytest.mark.parametrize("reply", [calling(OSLO), assistant("")])
def test_a_user_may_interrupt(name, reply):
    assert prompt(name, QUESTION, reply, user("Stop"), tools=TOOLS).endswith("Stop[/INST]")


def test_a_prompt_needs_nothing_of_the_format_of_replies():
    source = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{% for c in m.tool_calls %}"
        "{{ c.function.arguments|tojson }}{{ c.function.name }}{% endfor %}<eos>{% endfor %}"
    )
    tok = tok_with(source)
    assert tok.apply_chat_template([user("Hi")], tokenize=False) == "user: Hi<eos>"
    assert "reply_format" not in vars(tok._pipeline.runner.chat_model(tok._pipeline.chat_options({}), False))


def test_a_template_that_cannot_run_gives_its_cause():
    with pytest.raises(ChatTemplateError, match="append"):
        pair_with(())[0].apply_chat_template([user("Hi")], chat_template="{% set a = [] %}{{ a.append(1) }}")
