import copy
import random
from array import array
from os.path import commonprefix

import numpy as np
import pytest

from streamtok import ChatTemplateError
from tests.chat.chats import TEMPLATES, assistant, pair_for, pair_with, source_of, system, tok_for, tools, user
from tests.support import fast_reference, generated_texts, load

# Where each model stops. GLM has no token for that, and stops at the one that opens the next turn.
ENDS = (
    *("<|im_end|>", "<eos>", "<|eot_id|>", "<end_of_turn>", "<turn|>", "<|tool_response>", "<|END_OF_TURN_TOKEN|>"),
    *("<｜end▁of▁sentence｜>", "<|end|>", "<|call|>", "<|user|>", "<|observation|>"),
)
# The others write an earlier reply without the reasoning that its generation prompt opened.
KEEP_HISTORY = ("smollm2", "Qwen-Qwen2.5", "Qwen3-Coder", "google-gemma-2", "meta", "moonshot", "Mistral", "mistral")
WITHOUT_CALLS = ("smollm2", "google-gemma-2-2b-it", "HuggingFaceTB-SmolLM3-3B")
WITHOUT_TOOLS = (*WITHOUT_CALLS, "deepseek-ai-DeepSeek-V3.1")
TOOLS = [*tools(name="city"), *tools(name="clock")]
NEXT = [user("Why?")]
CHATML_NEXT = "\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n"


def encode(tok, text):
    return tok.encode(text, add_special_tokens=False)


def added(tok, reply, messages=NEXT, **options):
    """The text that `extend_chat` puts after a reply, which is given as ids or as text."""
    prompt = tok.apply_chat_template([user("Weather?")], add_generation_prompt=True, **options)
    reply = encode(tok, reply) if isinstance(reply, str) else reply
    ids = tok.extend_chat(prompt, reply, messages, **options)
    assert ids[: len(prompt) + len(reply)] == prompt + reply
    return tok.decode(ids[len(prompt) + len(reply) :])


@pytest.mark.parametrize("name", TEMPLATES)
def test_content_in_parts_is_its_text(name):
    tok = tok_for(name)
    assert added(tok, "Sunny.", [user([{"type": "text", "text": "Why?"}])]) == added(tok, "Sunny.")


def result(content, **fields):
    return {"role": "tool", "tool_call_id": "call00001", "content": content, **fields}


def exchanges(rng, name):
    """Replies, each with a word that only it holds, and the messages that follow it."""
    texts = [text for text in generated_texts(40, rng.randrange(99)) if not set("<[") & set(text)]
    for turn in range(5):
        word = f"Reply{turn}"
        if name in WITHOUT_CALLS or rng.random() < 0.4:
            yield assistant(f"{word}{rng.choice(texts)}."), word, [user(f"{rng.choice(texts)}?")]
            continue
        count = 1 if name.startswith(("meta", "openai")) else rng.randint(1, 3)
        functions = [{"name": rng.choice(["city", "clock"]), "arguments": {"city": word}} for _ in range(count)]
        calls = [{"id": f"call{turn}000{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
        results = [result(rng.choice(texts), tool_call_id=call["id"]) for call in calls]
        yield assistant("") | {"tool_calls": calls}, word, results


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("name", TEMPLATES)
def test_each_turn_agrees_with_a_whole_rendering(name, thinks):
    tok, oracle, rng = tok_for(name), pair_for(source_of(name))[1], random.Random(f"{name}{thinks}")
    ends = {token: number for token, number in tok.get_added_vocab().items() if token in ENDS}
    options = {"enable_thinking": thinks, "tools": None if name in WITHOUT_TOOLS or "istral" in name else TOOLS}

    def render(chat, **more):
        given = {"chat_template": tok.chat_template, "add_generation_prompt": True, "return_dict": False}
        return oracle.apply_chat_template(chat, **given, **options, **more)

    chat = [*([system("Be brief.")] if thinks and "gemma-2" not in name and "Nemo" not in name else []), user("Hi")]
    for message, word, following in exchanges(rng, name):
        prompt, chat = render(chat), [*chat, message, *following]
        whole, before = render(chat), render(chat, tokenize=False).partition(word)[0]
        stops = [-1, *(at for at, number in enumerate(whole) if number in ends.values())]
        previous, end = stops[sum(map(before.count, ends)) :][:2]
        start = max(len(commonprefix([prompt, whole])), previous + 1)  # noqa: RUF071
        if name.startswith(KEEP_HISTORY):
            assert whole[:start] == prompt
        for stop in (end + 1, end):  # Engines differ in whether they hand over the token at which they stopped.
            assert tok.extend_chat(prompt, whole[start:stop], following, **options) == prompt + whole[start:]


@pytest.mark.parametrize(
    ("model", "end"), [("llama2", "</s>"), ("mistral", " </s>"), ("deepseek", "<｜end▁of▁sentence｜>"), ("t5", "</s>")]
)
@pytest.mark.parametrize("stripped", [False, True])
def test_the_text_after_a_token_is_split_as_in_a_whole_rendering(model, end, stripped):
    tok, source = load(model), "{% for m in messages %}{{ m.role }}: {{ m.content }}" + end + "{% endfor %}assistant:"
    chat = [user("Hi"), assistant("Hello"), user("Why?")]
    prompt, whole = (
        fast_reference(model).apply_chat_template(part, chat_template=source)["input_ids"] for part in (chat[:1], chat)
    )
    reply = whole[len(prompt) : whole.index(tok.eos_token_id, len(prompt)) + (not stripped)]
    assert tok.extend_chat(prompt, reply, chat[2:], chat_template=source) == whole


@pytest.mark.parametrize(
    ("name", "reply", "rest"),
    [
        ("Qwen-Qwen3-0.6B", "<think>\nLook out.\n</think>\n\nSunny.<|im_end|>", CHATML_NEXT),
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>Look out.<|end|><|start|>assistant<|channel|>final<|message|>Hi<|return|>",
            "<|start|>user<|message|>Why?<|end|><|start|>assistant",
        ),
    ],
)
def test_reasoning_stays_where_a_new_rendering_drops_it(name, reply, rest):
    tok = tok_for(name)
    chat = [user("Weather?"), assistant("Sunny.") | {"reasoning": "Look out."}, *NEXT]
    assert "Look out." not in tok.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    assert added(tok, reply) == rest


@pytest.mark.parametrize(
    ("reply", "closing"),
    [
        ("Sunny.<|im_end|>", ""),
        ("Sunny.", "<|im_end|>"),
        ("", "<|im_end|>"),
        ("<think>\nCut o", "<|im_end|>"),
        ("Sunny.<|endoftext|>", "<|im_end|>"),
        ([50, 84, 77, 77, 88, 151645], ""),  # Letter by letter.
        ([27, 91, 318, 6213, 91, 29], "<|im_end|>"),  # The marker in ordinary tokens.
        ([9707, 151900, 160], "<|im_end|>"),  # A padding row, and half a character.
    ],
)
def test_the_turn_is_ended_once(reply, closing):
    assert added(load("qwen2"), reply, chat_template=source_of("Qwen-Qwen3-0.6B")) == closing + CHATML_NEXT


@pytest.mark.parametrize(
    ("name", "reply", "start"),
    [
        ("smollm2", "Hi<|im_end|>\n", "<|im_start|>user"),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", "<|START_RESPONSE|>Hi", "<|END_RESPONSE|><|END_OF_TURN"),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", "<|START_RESPONSE|>Hi<|END_RESPONSE|>", "<|END_OF_TURN"),
        ("openai-gpt-oss-120b", "<|channel|>final<|message|>", "<|end|><|start|>user"),
        ("GLM-4.6", "Hi", "<|user|>\nWhy?"),
        ("GLM-4.6", "Hi<|user|>", "\nWhy?"),
    ],
)
def test_only_what_the_reply_lacks_is_added(name, reply, start):
    assert added(tok_for(name), reply).startswith(start)


@pytest.mark.parametrize("reply", ["Hi", "Hi.<end_of_turn>", "Hi.<end_of_turn>\n"])
def test_markers_need_not_be_tokens(reply):
    rest = added(load("qwen2"), reply, chat_template=source_of("google-gemma-2-2b-it"), bos_token="")
    assert (reply + rest).endswith("<end_of_turn>\n<start_of_turn>user\nWhy?<end_of_turn>\n<start_of_turn>model\n")
    assert (reply + rest).count("<end_of_turn>") == 2


def test_a_result_takes_its_name_from_the_message_or_the_reply():
    tok, call = tok_for("openai-gpt-oss-120b"), "<|channel|>commentary to=functions.clock json<|message|>{}<|call|>"
    assert added(tok, call, [result("3")], tools=TOOLS).startswith("<|start|>functions.clock to=assistant")
    assert added(tok, call, [result("3")]).startswith("<|start|>functions.clock to=assistant")
    assert added(tok, "{", [result("3", name="city")]).startswith("<|call|><|start|>functions.city to=assistant")
    with pytest.raises(ChatTemplateError, match="name of its call"):
        added(tok, "<|channel|>analysis<|message|>Cut o", [result("3")])


def test_a_calls_id_cannot_end_the_turn():
    tok = tok_for("mistralai-Mistral-Nemo-Instruct-2407")
    rest = added(tok, "[TOOL_CALLS][]<eos>", [result("3", tool_call_id="<eos>1234")])
    assert rest == '[TOOL_RESULTS]{"content": 3, "call_id": "<eos>1234"}[/TOOL_RESULTS]'


@pytest.mark.parametrize(
    ("name", "reply", "messages", "options", "reason"),
    [
        ("mistralai-Mistral-Nemo-Instruct-2407", "Hi<eos>", NEXT, {"tools": TOOLS}, "moves the tools"),
        ("GLM-4.6", "Hi<|observation|>", NEXT, {}, r"ends with <\|observation\|>"),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", "Hi", [result("3")], {"tools": TOOLS}, "states no number"),
        ("google-gemma-2-2b-it", "Hi", [result("3")], {}, "roles must alternate|no place"),
    ],
)
def test_what_cannot_be_extended_says_why(name, reply, messages, options, reason):
    with pytest.raises(ChatTemplateError, match=reason):
        added(tok_for(name), reply, messages, **options)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% for m in messages %}[Round {{ loop.index }}]{{ m.content }}<eos>{% endfor %}", "depends on the turns"),
        ("{% for m in messages %}{{ m.content }}<eos>{% endfor %}{{ messages|length }}", "depends on the turns"),
        ("{% for m in messages %}{{ m.content }}<eos>{% endfor %}{{ messages[0].content }}", "depends on the turns"),
        ("{{ messages[-1].content }}", "does not write an assistant's text"),
    ],
)
def test_a_template_that_needs_the_whole_chat_is_refused(source, reason):
    with pytest.raises(ChatTemplateError, match=reason):
        added(pair_with(())[0], "Hi", chat_template=source)


def test_a_dropped_message_is_refused_or_gives_a_warning():
    tok, messages = tok_for("Qwen-Qwen3-0.6B"), [*NEXT, {"role": "critic", "content": "No."}]
    with pytest.raises(ChatTemplateError, match=r"^messages\.1\.role: .*on_dropped"):
        added(tok, "Hi", messages)
    with pytest.warns(UserWarning, match=r"^messages\.1\.role: "):
        assert added(tok, "Hi", messages, on_dropped="warn") == added(tok, "Hi")


@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_late_instruction_stays_in_its_place(name, role):
    tok, messages = tok_for(name), [{"role": role, "content": "Be brief."}, *NEXT]
    whole = tok.apply_chat_template([user("Weather?"), assistant("Hi"), *messages], add_generation_prompt=True)
    assert tok.decode(whole).endswith("Hi" + added(tok, "Hi", messages))


def test_a_message_that_the_template_moves_to_the_start_is_refused():
    named_first = "messages|selectattr('name')|list + messages|rejectattr('name')|list"
    source = "{% for m in " + named_first + " %}{{ m.content }}<eos>{% endfor %}"
    with pytest.raises(ChatTemplateError, match=r"messages\.0 into an earlier part"):
        added(pair_with(())[0], "Hi", [user("Why?") | {"name": "Ann"}], chat_template=source)


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "google-gemma-4-31B-it", "meta-llama-Llama-3.1-8B-Instruct"])
@pytest.mark.parametrize("first", [[], [system("Be brief.")]])
def test_other_tools_than_the_prompt_shows_are_refused(name, first):
    tok, bare = tok_for(name), {"type": "function", "function": {"parameters": {"type": "object"}, "name": "bare"}}
    shown = [*TOOLS, bare, *tools(name="last")]
    prompts = (
        tok.apply_chat_template([*first, user("Hi")], tools=shown, add_generation_prompt=True),
        tok.encode_chat_request({"messages": [*first, user("Hi")], "tools": shown}),
    )
    for prompt in prompts:
        assert tok.extend_chat(prompt, encode(tok, "Hi"), NEXT, tools=shown)[: len(prompt)] == prompt
        fewer = shown[1:] if "llama" in name else shown[:-1]  # Nothing of the template's own follows Llama's tools.
        for other in ([*shown, *tools(name="more")], fewer, [*tools("Other", "city"), *shown[1:]]):
            with pytest.raises(ChatTemplateError, match="other tools"):
                tok.extend_chat(prompt, encode(tok, "Hi"), NEXT, tools=other)
    with pytest.raises(ChatTemplateError, match="other tools"):
        tok.extend_chat(tok.encode_chat_request({"messages": [user("Hi")]}), encode(tok, "Hi"), NEXT, tools=shown)


def test_a_clients_text_in_a_variable_is_not_kept():
    tok, note = tok_for("smollm2"), "A note that only this client should know of."
    assert tok.extend_chat([], [], NEXT, chat_template_kwargs={"note": note}) == tok.extend_chat([], [], NEXT)
    learned = tok._pipeline.runner.chat_model(tok._pipeline.chat_options({}), False)._learned
    assert learned
    assert note not in repr(list(learned))


def test_a_clients_variables_are_guarded():
    tok, source = pair_with(())[0], "{% for m in messages %}{{ m.content }}<eos>{% endfor %}{{ turn_token }}"
    trusted, untrusted = (
        tok.extend_chat([], [], NEXT, chat_template=source, **options)
        for options in ({"turn_token": "<bos>"}, {"chat_template_kwargs": {"turn_token": "<bos>"}})
    )
    assert tok.decode(trusted) == tok.decode(untrusted)
    assert (tok.bos_token_id in trusted, tok.bos_token_id in untrusted) == (True, False)
    with pytest.raises(ValueError, match=r"^chat_template_kwargs\.allow_control_tokens"):
        tok.extend_chat([], [], NEXT, chat_template=source, chat_template_kwargs={"allow_control_tokens": True})


def test_a_string_reaches_a_template_that_reads_only_parts():
    source = "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}<eos>{% endfor %}"
    assert added(pair_with(())[0], "Hi<eos>", chat_template=source) == "Why?<eos>"


@pytest.mark.parametrize(
    "kind", [list, tuple, iter, np.array, lambda ids: array("I", ids), lambda ids: [*np.array(ids)]]
)
def test_ids_come_in_any_container(kind):
    tok, prompt, reply = copy.copy(load("smollm2")), [1, 5, 6], [7, 2]
    expected = [*prompt, *reply, *encode(tok, CHATML_NEXT)]
    ids = tok.with_truncation(4).extend_chat(kind(prompt), kind(reply), NEXT)
    assert (ids, set(map(type, ids)), prompt, reply) == (expected, {int}, [1, 5, 6], [7, 2])


@pytest.mark.parametrize(
    ("prompt", "reply", "messages", "options", "error", "reason"),
    [
        ("text", [1], NEXT, {}, TypeError, "prompt_ids"),
        ([[1]], [1], NEXT, {}, TypeError, "prompt_ids"),
        ([1], [1, "2"], NEXT, {}, TypeError, "reply_ids"),
        ([1], [-1], NEXT, {}, ValueError, "reply_ids"),
        ([1], [1], [], {}, ValueError, "at least one message"),
        ([1], [1], NEXT[0], {}, TypeError, "must be a list"),
        ([1], [1], [NEXT], {}, TypeError, "one conversation"),
        ([1], [1], NEXT, {"token_budget": 9}, TypeError, "no option 'token_budget'"),
    ],
)
def test_wrong_arguments(prompt, reply, messages, options, error, reason):
    with pytest.raises(error, match=reason):
        load("smollm2").extend_chat(prompt, reply, messages, **options)
