"""Learns what a template takes: one question at a time, and only those that a conversation raises.

A question has a made-up conversation and some answers, the one that changes least first. The conversation is fitted
under each answer in turn, and the first answer wins under which the template writes every word once and in order,
with the least junk. If none does, nothing is changed, and the check of the real prompt decides.

Fitting the made-up conversation raises other questions. Where one of those would lead back to the first, its answer is
`given`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from os.path import commonprefix
from typing import Any, cast, get_args

from msgspec.structs import replace

from streamtok.chat.conversation import Conversation, Media, Message, Part, ToolCall
from streamtok.chat.learn.prober import Prober
from streamtok.chat.prompt.arranging import INSTRUCTIONS
from streamtok.chat.prompt.forms import RESULT_ROLES, CallForm, Forms, Placeholder, Question, ResultForm, ToolForm
from streamtok.chat.reading import EFFORTS, function_tool

_WORD = re.compile(r"Qz[a-z]+")
# Signs that a template got data in the wrong form: a printed null, or arguments printed by Python or encoded twice.
_JUNK = re.compile(r"""\bNone\b|'qzkey':|\\"qzkey""")
_PRINTED_PART = re.compile(r"""["'](text|thinking)\\?["']: ?\\?["'] ?Qz""")
_PRINTED_MESSAGE = re.compile(r"""["']role["']: ?["']user["']""")
_PARAMETERS = {"type": "object", "properties": {"qzkey": {"type": "string", "description": "A key."}}, "required": []}
_TOOLS = [function_tool("qz_first", "Qztool", _PARAMETERS), function_tool("qz_second", "A tool.", _PARAMETERS)]
_PLACEHOLDER_WORDS = 4  # A whole sentence tells the model that it cannot see the image.
_FILLERS = ("", " ")
_MEDIA_TYPES = {
    "image": ("image", "image_url"),
    "audio": ("audio", "input_audio", "audio_url"),
    "video": ("video", "video_url"),
    "file": ("file", "document"),
}
_REASONING_FIELDS = ("tool_plan", "thought", "think")
_SWITCH = re.compile(r"(enable_|use_)?(think(ing)?|reason(ing)?)(_mode|_enabled|_option|_budget)?")
_OFF_AND_ON = ((False, True), ("disabled", "enabled"), ("chat", "thinking"), ("off", "on"), ("no_think", "think"))


def learn_forms(prober: Prober, *, from_body: bool = False, thorough: bool = False) -> Forms:
    """Forms that answer each question by probing, when it is first asked."""

    def learn(forms: Forms, question: Question) -> Any:
        name, *situation = question
        return getattr(_Inquiry(prober, forms, question), name.replace(" ", "_"))(*situation)

    return Forms(learn, from_body, thorough)


class _Inquiry:
    """Each public method answers the question of its name, for the situation that its arguments give."""

    def __init__(self, prober: Prober, forms: Forms, question: Question) -> None:
        self._prober, self._template, self._forms, self._question = prober, prober.template, forms, question

    def content(self, role: str, shape: str) -> str:
        """Whether content that came as "text" or as "parts" goes in as "text", as "parts" or joined in "one part".

        An instruction that is not the first message has a role such as "later system". Where several forms work, a body
        gets the one that vLLM picks, and a caller's messages keep their own.
        """
        loops = self._template.loops_over_parts and role != "tool"
        prefers_parts = loops if self._forms.from_body else shape == "parts"
        chat, given = _around(role, ["Qzone ", "Qztwo"] if shape == "parts" else " Qzone\n")
        given["no reasoning",] = "empty"
        if role == "tool" and not self._forms[("calls",)]:
            chat[1:] = _said("assistant", "Qzanswer"), replace(chat[2], call_id=None)
        answers = ("parts", "text", "one part") if prefers_parts else ("text", "parts", "one part")
        form = self._best(answers, chat, given, ordered=False)
        if form is None:
            similar = role.removeprefix("later ") if role.startswith("later ") else "user"
            return answers[0] if role == "user" else str(self._forms["content", similar, shape])
        if shape == "text" and form != "text":
            written, as_text = (self._write(answer, chat, given) for answer in (form, "text"))
            # As a part, a text may get a separator behind it, which the client did not send.
            if "".join(written.split()) == "".join(as_text.split()):
                return "text" if len(written) >= len(as_text) else str(form)
        return str(form)

    def empty_parts(self) -> str:
        """Whether to "keep" a part without text or to "skip" it, which follows vLLM."""
        return "keep" if self._template.loops_over_parts or not self._forms.from_body else "skip"

    def instruction(self, previous: str, role: str, following: str, has_tools: bool, context: str) -> str:
        """Whether to "keep" an instruction here, to "join" it to the one before, or which role to give it.

        For the first one, `context` is the role of the chat's last message. For a late one it is "second" if an earlier
        instruction was kept.
        """
        answers = ["keep", "system"] if role == "developer" else ["keep"]
        if role == "developer" and self._forms.from_body and not self._template.quotes(role):
            answers = ["system"]
        if previous in INSTRUCTIONS:
            answers.insert(0 if self._forms.thorough else len(answers), "join")
        is_late = previous not in ("", *INSTRUCTIONS)
        answers.insert(0 if self._forms.thorough and is_late else len(answers), "user")
        chat = [*_ending_with(previous), _said(role, "Qzrule"), *_starting_with(following)]
        if context == "second":
            chat.insert(0, _said("system", "Qzlaw"))
        elif context == "tool":
            chat += self._exchange()
        elif context == "assistant" and following:
            chat.append(_said("assistant", "Qzlast"))
        given = _kept(previous if previous in INSTRUCTIONS else "system") if previous else {}
        also, is_open = self._listed(has_tools), context != "assistant"
        return self._best(answers, chat, given, also=also, has_tools=has_tools, is_open=is_open) or answers[0]

    def joins_developer(self) -> bool:
        """Whether the instructions at the start become one system message if one is a developer's, as in vLLM."""
        return self._forms.from_body and not self._template.quotes("developer")

    def pair(self, previous: str, role: str, has_calls: bool) -> str:
        """Whether to "keep" two turns that do not alternate, to "join" them, or the text of a turn to put between."""
        changes = ["join", *_FILLERS] if previous == role else [*_FILLERS, *(["join"] if previous == "tool" else [])]
        answers = [*changes, "keep"] if self._forms.thorough and previous == role else ["keep", *changes]
        following = self._exchange() if has_calls else _starting_with(role)
        answer = self._best(answers, _ending_with(previous) + following)
        return "keep" if answer is None else str(answer)

    def greeting(self, previous: str, has_user: bool, has_tools: bool) -> str:
        """Whether to "keep" an assistant's message that no user's precedes, or the text of a turn to put before it."""
        chat = _ending_with(previous) + _starting_with("assistant")
        if not has_user:
            chat[-1:] = self._exchange() if has_tools else []
        also = self._listed(has_tools)
        answer = self._best(("keep", *_FILLERS), chat, _kept(previous or "system"), also=also, has_tools=has_tools)
        return "keep" if answer is None else str(answer)

    def any_role(self) -> bool:
        """Whether the template writes whatever role a message has."""
        return "qzrole" in self._with_role("qzrole").lower()

    def named_roles(self) -> Callable[[str], bool]:
        """Tells whether a word could be a role of the template's own."""
        return lambda role: role.isidentifier() and self._template.quotes(role)

    def role(self, role: str) -> bool:
        """Whether the template does more with this role than with one that it does not know."""
        return self._with_role(role) != self._with_role("qzrole")

    def no_reasoning(self) -> str:
        """Whether the fields for reasoning are "omitted" or "empty" in a message that has none."""
        return self._best(("omitted", "empty"), _around("assistant", "Qzone")[0]) or "omitted"

    def reasoning(self, has_calls: bool) -> str | None:
        """Where reasoning goes: in the usual "fields", in a "part" of the content, or in the field of another name."""
        reply = _caller() if has_calls else _said("assistant", "Qzanswer")
        reply.reasoning = "Qzthought"
        answers = ["fields", "part", *(name for name in _REASONING_FIELDS if name in self._template.text)]
        chat = [_said("user", "Qzask"), reply]
        for thinking in (None, True):
            if answer := self._best(answers, chat, also=["Qzthought"], is_open=False, thinking=thinking):
                return str(answer)
        return None

    def switch(self, is_on: bool) -> dict[str, Any]:
        """The variables that turn reasoning on or off. vLLM sets `enable_thinking` under every template."""
        names = sorted(filter(_SWITCH.fullmatch, self._template.variables), key=lambda name: name != "enable_thinking")
        settings: list[tuple[str, tuple[Any, Any]]] = []
        for name in names:
            settings += product([name], [(0, -1)] if name.endswith("budget") else _OFF_AND_ON)
        settings += [("reasoning_effort", (off, "high")) for off in ("none", "no_think") if self._template.quotes(off)]
        for name, values in settings:
            off, on = (self._prompt({name: value}) for value in values)
            if off and on and off != on:
                return {"enable_thinking": is_on, name: values[is_on]}
        return {"enable_thinking": is_on}

    def effort(self, level: str) -> dict[str, Any]:
        """The variable for a level of effort, with the nearest level that the template does not refuse."""
        switch = self._forms["switch", level != "none"]
        nearest = sorted(EFFORTS[1:], key=lambda other: abs(EFFORTS.index(other) - EFFORTS.index(level) - 0.25))
        answers = [{"reasoning_effort": other} for other in (level, *nearest)]
        if level == "none" and "reasoning_effort" in switch:
            answers.insert(0, switch)
        elif level == "none" and self._prompt(switch) != self._prompt(self._forms["switch", True]):
            answers.insert(1, {})
        return next((answer for answer in answers if self._prompt(switch | answer)), answers[0])

    def tools(self) -> ToolForm | None:
        """Where the tools go, or None if the template lists none."""
        others = sorted(name for name in self._template.variables if re.fullmatch(r"\w*(tools|functions)", name))
        places = [(name, needs_system) for needs_system in (False, True) for name in dict.fromkeys(["tools", *others])]
        answers = [ToolForm(name, is_bare, system) for name, system in places for is_bare in (False, True)]
        answers.append(ToolForm(None, is_bare=True, needs_system=True))
        form = self._best(answers, [_said("user", "Qzask")], also=["qz_first", "qzkey"], has_tools=True)
        return cast("ToolForm | None", form)

    def no_tools(self, has_documents: bool) -> list[Any] | None:
        """What `tools` is in a chat without any. Some templates fail on None."""
        chat, given = [_said("user", "Qzask")], {("content", "user", "text"): "text"}
        documents = [{"title": "A title", "text": "A text."}] if has_documents else None
        if self._write(None, chat, given, documents=documents):
            return None
        return [] if self._write([], chat, given, documents=documents) else None

    def tool_without(self, key: str) -> str:
        """Whether to "keep" a tool that lacks this key as it is, or to "fill" that in."""
        tool = function_tool("qz_first", "A tool.", None if key == "parameters" else _PARAMETERS)
        tool.shown["function"][key] = None
        if not self._forms.from_body:
            del tool.shown["function"][key]
        return self._best(("keep", "fill"), [_said("user", "Qzask")], also=["qz_first"], tools=[tool]) or "keep"

    def calls(self) -> CallForm | None:
        """The form of a message with a call, or None if the template writes none."""
        arguments, no_content, ids = (get_args(kind) for kind in CallForm.__annotations__.values())
        answers = [CallForm(*form, kind) for kind in ids for form in product(arguments, no_content)]
        chat = [_said("user", "Qzask"), _caller(name="qz_called")]
        return cast("CallForm | None", self._best(answers, chat, also=["qz_called"], is_open=False))

    def id(self, is_given: bool) -> str:
        """Whether to "keep" a call's long id, or its lack of one, or to "replace" it with nine letters and digits."""
        call_id = "call_0123456789abcdef" if is_given else None
        chat = [_said("user", "Qzask"), _caller(call_id), _result(call_id)]
        return self._best(("replace",) if self._forms.thorough else ("keep", "replace"), chat) or "keep"

    def broken_arguments(self) -> str:
        """Whether to "keep" the text of a broken call, or to "wrap" it in an object."""
        caller = _caller()
        caller.calls[0].arguments = '{"qzkey": "Qzvalue'
        return self._best(("keep", "wrap"), [_said("user", "Qzask"), caller], is_open=False, junk=False) or "wrap"

    def remark(self, has_reasoning: bool) -> str:
        """Whether to "keep" text beside a call, to put it "in reasoning" or "apart", or to have it "left out"."""
        caller = _caller()
        caller.content, caller.reasoning = "A remark.", "A thought." if has_reasoning else None
        answers = ["keep", *(["in reasoning"] if has_reasoning else []), "apart", "left out"]
        return self._best(answers, [_said("user", "Qzask"), caller, _result()], also=["qz_first"]) or "keep"

    def several_calls(self) -> str:
        """Whether to "keep" several calls in one message, or to "split" it, with each result after its own call."""
        caller = _caller()
        caller.calls = [*caller.calls, ToolCall("qz_second", {"qzkey": "Qzother"}, "qzidother")]
        chat = [_said("user", "Qzask"), caller, _result(), _result("qzidother", "Qzlater")]
        answers = ("split", "keep") if self._forms.thorough else ("keep", "split")
        return self._best(answers, chat, ordered=False) or "keep"

    def result(self) -> ResultForm | None:
        """The form of a tool's result, or None if the template writes none."""
        roles = [role for role in RESULT_ROLES if role == "tool" or self._template.quotes(role)]
        roles += ["user"] if self._forms[("calls",)] else []
        for role, content in product(roles, ("text", "parts")):
            answers = ResultForm(role, False), ResultForm(role, True)
            given = {("content", "tool", "text"): content}
            chat = _ending_with("tool") if self._forms[("calls",)] else [*_ending_with("assistant"), _result(None)]
            if answer := self._best(answers, chat, given):
                return ResultForm(*answer)
        return None

    def result_ids(self) -> bool:
        """Whether a result is written with something that says which call it answers."""
        caller = _caller()
        caller.calls = [*caller.calls, ToolCall("qz_first", {"qzkey": "Qzother"}, "qzidother")]
        chats = ([_said("user", "Qzask"), caller, _result(call.id)] for call in caller.calls)
        one, other = (self._write(True, chat, {("several calls",): "keep"}) for chat in chats)
        return one != other and one.count("qzidfirst") != 1  # An id that the call does not show links nothing.

    def printed_ids(self) -> bool:
        """Whether the template writes the ids of calls. Any other may use them to look a call up."""
        return "qzidfirst" in self._write(True, _ending_with("tool"))

    def late_result(self) -> str:
        """Whether to "keep" a result that comes after another message, or to "gather" it to its call."""
        chat = [_said("user", "Qzask"), _caller(), _said("user", "Qzhurry"), _result()]
        answers = ("gather", "keep") if self._forms.thorough else ("keep", "gather")
        return self._best(answers, chat, ordered=False) or "keep"

    def media(self, role: str, kind: Any) -> Placeholder | None:
        """What the template writes for an image or the like in a message of this role, if anything."""
        for name in _MEDIA_TYPES[kind]:
            text = self._difference(role, Media(kind, 0), Placeholder(name, "")).strip()
            if 0 < len(text.split()) <= _PLACEHOLDER_WORDS:
                return Placeholder(name, text)
        return None

    def part(self, role: str, kind: str, *keys: str) -> bool:
        """Whether the template writes anything for a caller's own kind of part."""
        return bool(self._difference(role, {**dict.fromkeys(keys, "Qzpart"), "type": kind}, True).strip())

    def _with_role(self, role: str) -> str:
        return self._write(True, [*_ending_with("assistant"), _said(role, "Qzone")], {("any role",): True})

    def _listed(self, has_tools: bool) -> list[str]:
        """The name of a tool, which a rendering must hold if it has tools and the template lists them."""
        return ["qz_second"] if has_tools and self._forms[("tools",)] else []

    def _exchange(self) -> list[Message]:
        """A call and its result, if the template writes those."""
        return [_caller(), _result()] if self._forms[("calls",)] and self._forms[("result",)] else []

    def _difference(self, role: str, part: Part, answer: Any) -> str:
        """What one more part adds to the text. It must not be the part itself, printed."""
        (chat, given), (plain_chat, _) = _around(role, [part, "Qzone"]), _around(role, ["Qzone"])
        given["content", role, "parts"] = "parts"
        text, plain = self._write(answer, chat, given), self._write(answer, plain_chat, given)
        if "Qzone" not in text or _prints_parts(text):
            return ""
        plain = plain or self._write(answer, _around(role, "Qzone")[0], given)
        end = len(commonprefix([text[::-1], plain[::-1]]))  # noqa: RUF071
        start = len(commonprefix([text[: len(text) - end], plain[: len(plain) - end]]))  # noqa: RUF071
        # After `[INST]`, the difference `][IMG` is as short as `[IMG]`, so it is moved to where a marker starts.
        while end and start + end == len(plain) and text[start] == text[-end] and text[start] not in "<[":
            start, end = start + 1, end - 1
        return text[start : len(text) - end]

    def _best(
        self,
        answers: Iterable[Any],
        chat: list[Message],
        given: dict[Any, Any] | None = None,
        *,
        also: Sequence[str] = (),
        ordered: bool = True,
        junk: bool = True,
        **options: Any,
    ) -> Any:
        """The answer that wins, or None. The text must `also` hold some words, in any place and number."""
        words = _WORD.findall(repr([(message.content, message.calls) for message in chat]))
        best, least = None, None
        for answer in answers:
            text = self._write(answer, chat, given, **options)
            found = [word for word in _WORD.findall(text) if word in words]
            is_whole = found == words if ordered else sorted(found) == sorted(words)
            if is_whole and all(map(text.__contains__, also)) and not _prints_parts(text):
                if not junk or not (count := len(_JUNK.findall(text)) + max(text.count("Qztool") - 1, 0)):
                    return answer
                if least is None or count < least:
                    best, least = answer, count
        return best

    def _write(
        self,
        answer: Any,
        chat: list[Message],
        given: dict[Any, Any] | None = None,
        *,
        has_tools: bool = False,
        is_open: bool = True,
        **fields: Any,
    ) -> str:
        if has_tools or any(message.calls for message in chat):
            fields["tools"] = _TOOLS
        conversation = Conversation(chat, add_generation_prompt=is_open, **fields)
        return self._prober.write(conversation, self._forms.supposing({**(given or {}), self._question: answer}))

    def _prompt(self, variables: dict[str, Any]) -> str:
        return self._prober.write(Conversation([_said("user", "Qzask")], variables=variables), self._forms)


def _prints_parts(text: str) -> bool:
    """Whether a list of parts was printed as it is. A template that prints whole messages as JSON means to."""
    return bool(_PRINTED_PART.search(text)) and not _PRINTED_MESSAGE.search(text)


def _said(role: str, content: str | list[Part]) -> Message:
    return Message(role, content, 0)


def _caller(call_id: str | None = "qzidfirst", name: str = "qz_first") -> Message:
    return Message("assistant", "", 0, calls=[ToolCall(name, {"qzkey": "Qzvalue"}, call_id)])


def _result(call_id: str | None = "qzidfirst", text: str = "Qzresult") -> Message:
    return Message("tool", text, 0, call_id=call_id)


def _ending_with(role: str) -> list[Message]:
    """The shortest usual chat whose last message has this role."""
    if role in INSTRUCTIONS:
        return [_said(role, "Qzlaw")]
    later = {"assistant": [_said("assistant", "Qzanswer")], "caller": [_caller()], "tool": [_caller(), _result()]}
    return [_said("user", "Qzask"), *later.get(role, ())] if role else []


def _starting_with(role: str) -> list[Message]:
    """The shortest rest of a chat that starts with this role, and that a reply can follow."""
    return [*([_said("assistant", "Qzreply")] if role == "assistant" else ()), _said("user", "Qznext")] if role else []


def _around(role: str, content: str | list[Part]) -> tuple[list[Message], dict[Any, Any]]:
    """A usual chat in which a message has this role and content, and the answers that keep that message as it is."""
    if role.startswith("later "):
        role = role.removeprefix("later ")
        return [_said("user", "Qzask"), _said(role, content)], {
            ("instruction", "user", role, "", False, "user"): "keep"
        }
    chat = _ending_with(role)
    chat[-1].content = content
    given = _kept(role) if role in INSTRUCTIONS else {}
    return chat + _starting_with("user" if role in ("assistant", *INSTRUCTIONS) else ""), given


def _kept(role: str) -> dict[Any, Any]:
    """The answers that keep a first instruction of this role as it is, whatever follows it."""
    situations = product(("", "user", "assistant"), (False, True), ("user", "assistant", "tool"))
    return {("instruction", "", role, *situation): "keep" for situation in situations}
