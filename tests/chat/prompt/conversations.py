"""Random conversations of every shape that clients send, in which each text is a word that can be found again."""

import copy
import itertools
import json
import re

from transformers.utils.chat_template_utils import render_jinja_template

from tests.chat.chats import pair_for

WORD = re.compile(r"Zq[a-z]+\d+x")
# A printed list of parts, a printed null, and JSON within JSON.
JUNK = re.compile(r"""["']type\\?["']: ?\\?["']text|\bNone\b|\\"city\\\"""")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}, "required": ["city"]}
PLAIN = [{"role": role, "content": f"Zq{role}{number}x"} for number, role in enumerate(["user", "assistant", "user"])]


def tool(name, **more):
    return {"type": "function", "function": {"name": name, **more, "parameters": SCHEMA}}


def call(call_id, city, name="look"):
    function = {"name": name, "arguments": json.dumps({"city": city})}
    return {"id": call_id, "type": "function", "function": function}


LOOP = {
    "messages": [
        PLAIN[0],
        {"role": "assistant", "content": "", "tool_calls": [call("abcdefghi", "Zqcity1x")]},
        {"role": "tool", "content": "Zqresult2x", "tool_call_id": "abcdefghi"},
    ],
    "tools": [tool("look", description="Zqtool3x")],
}


def random_body(rng, with_tools, text=None):
    """`text` makes each text of a word. Reasoning and remarks, which a template may leave out, hold no word."""
    numbers = itertools.count()

    def word(kind):
        planted = f"Zq{kind}{next(numbers)}x"
        return text(planted) if text else planted

    def said(role):
        parts = [{"type": "text", "text": word(role)} for _ in range(rng.choice([1, 2, 2]))]
        return {"role": role, "content": parts if rng.random() < 0.25 else word(role)}

    def exchange():
        form = rng.choice(["call{:05}", "call_{:024}", "toolu_{}"])
        calls = [
            call(form.format(next(numbers)), word("city"), rng.choice(["look", "find"]))
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        caller = {"role": "assistant", "content": rng.choice([None, "", "Looking."]), "tool_calls": calls}
        caller |= {"reasoning_content": "Hm."} if rng.random() < 0.3 else {}
        return [caller, *(said("tool") | {"tool_call_id": made["id"]} for made in calls)]

    messages = [said(rng.choice(["system", "developer"])) for _ in range(rng.choice([0, 1, 1, 2]))]
    kinds = ["user", "user", "assistant", "assistant", "system", "developer", *["calls"] * 3 * with_tools]
    for kind in [rng.choice(["user"] * 5 + ["assistant"]), *rng.choices(kinds, k=rng.randrange(6))]:
        messages += exchange() if kind == "calls" else [said(kind)]
    if messages[-1]["role"] == "assistant":
        messages.append(said("user"))
    if not with_tools:
        return {"messages": messages}
    described = [{"description": word("tool")} if rng.random() < 0.8 else {} for _ in range(2)]
    return {"messages": messages, "tools": [tool("look", **described[0]), tool("find", **described[1])]}


def words(value):
    return WORD.findall(json.dumps(value))


def names(text):
    """How often a prompt names a function. Some templates write a call's id in place of its name."""
    return text.count("look") + text.count("find")


def with_objects(messages):
    """The messages as `transformers` takes them, with objects for arguments and no null."""
    messages = copy.deepcopy(messages)
    for message in messages:
        message["content"] = message["content"] or ""
        for made in message.get("tool_calls", ()):
            made["function"]["arguments"] = json.loads(made["function"]["arguments"])
    return messages


def stock(source, body):
    """The prompt of `transformers`, which is empty if that fails."""
    try:
        return pair_for(source)[1].apply_chat_template(
            with_objects(body["messages"]),
            tools=body.get("tools"),
            chat_template=source,
            add_generation_prompt=True,
            tokenize=False,
        )
    except Exception:
        return ""


def plainest(source, body):
    """What the template writes for a simple body, in whichever form of content shows all of it, or else None."""
    for wrap in (str, lambda text: [{"type": "text", "text": text}]):
        messages = [message | {"content": wrap(message["content"])} for message in with_objects(body["messages"])]
        try:
            [text], _ = render_jinja_template(
                [messages], body.get("tools"), chat_template=source, bos_token="<bos>", eos_token="<eos>"
            )
        except Exception:
            continue
        if all(word in text for word in words(body)):
            return text
    return None


def flaw(text, body, plain):
    """What is wrong with a prompt, or None. `plain` is the template's text for a simple body."""
    if sorted(WORD.findall(text)) != sorted(words(body)):
        return "a text is lost or repeated"
    if set(JUNK.findall(text)) - set(JUNK.findall(plain)):
        return "junk"
    # Some templates write the first instructions into the last turn, and a call may be parted from its fellows.
    first = next(at for at, message in enumerate(body["messages"]) if message["role"] not in ("system", "developer"))
    in_order = words([message["content"] for message in body["messages"][first:]])
    if [word for word in WORD.findall(text) if word in in_order] != in_order:
        return "a text has moved"
    return None
