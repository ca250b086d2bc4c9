"""Reads a `response_template`, the description of replies that `transformers` defines for a model's config.

Its delimiters are regular expressions, which a stream cannot search for in linear time or by id. So each is turned into
the markers that it can match, with a slot for each named group. Assertions are left out, as a stream cannot look ahead.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice, product
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from streamtok.chat.learn.headers import with_free_headers
from streamtok.chat.reading import REASONING_FIELDS
from streamtok.chat.reply_format import CallFormat, Envelope, Padding, ReplyFormat, Tags
from streamtok.chat.symbols import (
    ANYTHING,
    ID,
    KEY,
    NAME,
    SLOT,
    TAG,
    TYPE,
    VALUE,
    Symbols,
    leading_space,
    trailing_space,
    units,
)
from streamtok.errors import ChatTemplateError

_MAX_MARKERS = 32  # for one pattern
_NAMED_TAG = re.compile(rf"<(\w+)[^<>]*{NAME}[^<>]*>")
_STRIPPED = Padding(" \t\r\n" * 4, ("\n\n", " "))


def read_declared(source: str, learned: ReplyFormat) -> ReplyFormat:
    """The learned format, with each part that the response template describes replaced. `source` is its JSON."""
    try:
        template = json.loads(source)
        if template.get("version", 1) != 1:
            raise ValueError(f"its version is {template['version']}, and only 1 is known")
        form, fields = replace(learned, source="response_template"), template["fields"]
        if name := next((name for name in REASONING_FIELDS if name in fields), None):
            form = _with_reasoning(form, fields[name])
        if "content" in fields:
            form = _with_content(form, fields["content"])
        if "tool_calls" in fields:
            form = _with_calls(form, fields["tool_calls"])
        return with_free_headers(_with_anchors(form, _markers(form.symbols, template, "start_anchor")))
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError, re.error) as error:
        reason = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ChatTemplateError(f"the model's response_template cannot be read: {reason}") from error


def _with_reasoning(form: ReplyFormat, field: Mapping[str, Any]) -> ReplyFormat:
    openers, closers = (_markers(form.symbols, field, side) for side in ("open", "close"))
    if not any(map(str.strip, closers)):
        raise ValueError("nothing closes its reasoning")
    padding = Padding(trailing_space(max(openers, key=len, default="")), tuple(map(leading_space, closers)))
    written = (
        _stripped(openers) or form.reasoning_openers or _stripped([form.symbols.fold(_opener_of(form, closers[0]))])
    )
    return replace(
        form,
        reasoning_openers=written,
        reasoning_closers=_stripped(closers),
        reasoning_padding=_STRIPPED if _strips(field) else padding,
        after_content=(*form.after_content, *written),
    )


def _opener_of(form: ReplyFormat, closer: str) -> str:
    spelled = form.symbols.spell(closer).strip()
    return spelled.replace("/", "", 1) if spelled[1:2] == "/" else ""


def _with_content(form: ReplyFormat, field: Mapping[str, Any]) -> ReplyFormat:
    """Add the markers of the field `content`.

    If it has no opener, content is whatever the other fields leave, and so its closer ends the whole turn.
    """
    openers, closers = (_stripped(_markers(form.symbols, field, side)) for side in ("open", "close"))
    ends = (
        () if openers else tuple(closer for closer in closers if closer not in form.joints and not SLOT.search(closer))
    )
    inner = tuple(closer for closer in closers if closer not in ends + form.ends)
    return replace(
        form,
        ends=tuple(dict.fromkeys(form.ends + ends)),
        joints=tuple(dict.fromkeys(form.joints + openers + inner)),
        after_content=form.after_content + openers + inner,
        last_padding=_STRIPPED if _strips(field) else form.last_padding,
        first_padding=_STRIPPED.before if _strips(field) else form.first_padding,
        content_padding=_STRIPPED if _strips(field) else Padding("\n\n", ("\n",)),
    )


def _with_anchors(form: ReplyFormat, anchors: list[str]) -> ReplyFormat:
    """Add the texts after which a reply starts. Each is cut before a reasoning marker, which the stream must see."""
    for marker in (*form.reasoning_openers, *form.reasoning_closers):
        anchors = [anchor.partition(marker)[0] for anchor in anchors]
    found = tuple(anchor for anchor in _stripped(anchors) if not SLOT.search(anchor))
    joints = tuple(anchor for anchor in found if TAG.match(anchor))
    return replace(form, anchors=tuple(dict.fromkeys(found + form.anchors)), joints=form.joints + joints)


def _with_calls(form: ReplyFormat, field: Mapping[str, Any]) -> ReplyFormat:
    transform = field.get("transform") or {"function": "{content}"}
    function = transform.get("function", transform) if isinstance(transform, dict) else transform
    if isinstance(function, str):
        function = {key: f"{function[:-1]}.{key}}}" for key in ("name", "arguments")}
    name, arguments, call_id = (
        path.strip("{}") if isinstance(path, str) else ""
        for path in (function["name"], function["arguments"], _id_of(transform))
    )
    openers = _stripped(_markers(form.symbols, field, "open", {name: NAME, call_id: ID})) or ("",)
    closers = [unit for closer in _markers(form.symbols, field, "close") for unit in units(closer)]
    parser, options = field.get("content", "text"), field.get("content_args", {})
    calls = CallFormat(openers, (), (), "json", is_declared=True)
    if parser == "python-call-list":
        calls = replace(
            calls, openers=tuple(f"{opener}[{NAME}" for opener in openers), followers=(NAME,), notation="python"
        )
        closers.append("]")
    elif parser == "json" and arguments != "content":
        name_key, arguments_key, id_key = (path.rpartition(".")[2] or None for path in (name, arguments, call_id))
        envelope = Envelope(name_key, arguments_key, id_key, others=("tool_call_id",))
        listed = tuple(f"{opener}[" for opener in openers)
        calls = replace(calls, openers=openers + listed, followers=("",), envelope=envelope)
        closers.append("]")
    elif not all(NAME in opener for opener in openers):
        raise ValueError("nothing in it names the function of a call")
    elif all(opener.endswith("(") for opener in openers):
        followers = tuple(opener[1:-1].strip() for opener in openers if opener.startswith(","))
        leading = tuple(opener[:-1] for opener in openers if not opener.startswith(","))
        calls = replace(calls, openers=leading, followers=followers or (NAME,), notation="python")
        closers = [closer.removeprefix(")") for closer in closers]
    elif parser != "json":
        calls = replace(calls, notation="tags", tags=_tags(form.symbols, parser, options))
        # A pattern for arguments passes over other text, so a template need not mention the tag that closes the name's.
        closers = [*(form.symbols.fold(f"</{tag}>") for tag in _NAMED_TAG.findall(openers[0])), *closers]
    if parser == "json":
        quotes = [
            opener for opener, closer in options.get("string_delims", ()) if opener == closer and opener not in "\"'"
        ]
        calls = replace(calls, quote=form.symbols.fold("".join(quotes[:1])))
    known = form.calls.closers if form.calls else ()
    closers = [*known, *closers] if set(closers) & set(known) else closers
    calls = replace(calls, closers=_stripped(closers))
    return replace(form, calls=calls, after_content=(*form.after_content, *(opener or "{" for opener in calls.openers)))


def _id_of(transform: Any) -> Any:
    return transform.get("id") if isinstance(transform, dict) else None


def _tags(symbols: Symbols, parser: str, options: Mapping[str, Any]) -> Tags:
    is_text = (options.get("value_parser") or {}).get("name", "text") == "text"
    if parser == "kv-lines":
        separator = symbols.fold(options.get("kv_sep", ":"))
        return Tags("", separator, options.get("line_sep", "\n"), Padding(" "), untyped_is_text=is_text)
    if parser != "xml-inline":
        raise ValueError(f"the content of a call cannot be {parser!r}")
    typed = options.get("value_parser_by") or {}
    slots = {"key": KEY, "value": VALUE, typed.get("group", ""): TYPE}
    example = symbols.fold(max(_examples(options["tag_pattern"], slots), key=len))
    before_key, before_value, after_value = re.split(f"[{KEY}{VALUE}]", example)
    parsers = typed.get("parsers", {}).items()
    strings = [word for word, by in parsers if by.get("name", "text") == "text"]
    others = [word for word, _ in parsers if word not in strings]
    string_type = strings[0] if strings else {"false": "true"}.get("".join(others))
    padding = Padding(trailing_space(before_value), (leading_space(after_value),))
    tags = Tags(before_key.strip(), before_value.rstrip(), after_value.strip() or after_value, padding, string_type)
    return tags._replace(untyped_is_text=is_text, merges=bool(options.get("merge_duplicates")))


def _strips(field: Mapping[str, Any]) -> bool:
    return bool(field.get("content_args", {}).get("strip", True))


def _stripped(markers: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, markers))))


def _markers(symbols: Symbols, field: Mapping[str, Any], key: str, slots: Mapping[str, str] | None = None) -> list[str]:
    """The markers of a delimiter, which is a string, a list of strings or a pattern."""
    if f"{key}_pattern" in field:
        return list(map(symbols.fold, _examples(field[f"{key}_pattern"], slots or {})))
    given = field.get(key, [])
    return list(map(symbols.fold, [given] if isinstance(given, str) else given[:_MAX_MARKERS]))


def _examples(pattern: str, slots: Mapping[str, str]) -> list[str]:
    # The names of groups and the classes of Unicode are written as the `regex` package allows.
    tree = _parser.parse(re.sub(r"\\p\{\w+\}", r"\\w", re.sub(r"\(\?<(?=\w)", "(?P<", pattern)))
    return _sequence(tree, {index: slots[name] for name, index in tree.state.groupdict.items() if name in slots})


def _sequence(items: Any, slots: Mapping[int, str]) -> list[str]:
    choices = product(*(_choices(str(kind), value, slots) for kind, value in items))
    return list(dict.fromkeys(map("".join, islice(choices, _MAX_MARKERS))))


def _choices(kind: str, value: Any, slots: Mapping[int, str]) -> list[str]:
    match kind:
        case "LITERAL":
            return [chr(value)]
        case "SUBPATTERN":
            return [slots[value[0]]] if value[0] in slots else _sequence(value[3], slots)
        case "ATOMIC_GROUP":
            return _sequence(value, slots)
        case "BRANCH":
            return [example for branch in value[1] for example in _sequence(branch, slots)]
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            once = _sequence(value[2], slots)
            if all(example.isspace() or example == ANYTHING for example in once):
                return once[-1:]
            return [example * min(value[0], 16) for example in once] if value[0] else [*once, ""]
        case "IN" if all(str(member[0]) == "LITERAL" for member in value):
            return [chr(member[1]) for member in value]
        case "IN" if [str(member[1]) for member in value] == ["CATEGORY_SPACE"]:
            return ["\n"]
        case "AT" | "ASSERT" | "ASSERT_NOT":
            return [""]
    return [ANYTHING]
