"""Random graphs of states on the built-in vocabulary, and the slow, obvious walk through one."""

import copy
from dataclasses import dataclass
from functools import cache

from streamtok import Tokenizer
from streamtok.decode import DeltaMaker, MarkerStream
from streamtok.decode.graph import Exit, State, compile_graph
from streamtok.decode.options import check_options

tokenizer = cache(Tokenizer.builtin)
CONTROLS = ["<|im_start|>", "<|im_end|>"]


@dataclass(slots=True)
class Text:
    """What a state gives."""

    state: str
    text: str
    token_ids: list[int]


def giving(name, exits=(), **options):
    return State(DeltaMaker(Text, "text", state=name), exits, **options)


def open_walk(states, start, kind=MarkerStream, **options):
    decoder = tokenizer()._decoder
    return kind(decoder.table, check_options(**options), compile_graph(decoder, states), start)


def spelled(text):
    """The ids of a text with no special token among them."""
    return tokenizer().encode(text, split_special_tokens=True)


def check_random_walk(choose):
    """Compare one random stream with the oracle. `choose` picks an item of a sequence."""
    tok, names = tokenizer(), ["content", "one", "two"]

    def several(make, most, least=0):
        return [make() for _ in range(choose(range(least, most + 1)))]

    def marker():
        return "".join(several(lambda: choose(["a", "b", "<", "é", *CONTROLS]), 3, least=1))

    states = {}
    for name in names:
        targets = {text: choose([*names, *names, None]) for text in several(marker, 3)}
        exits = [Exit(text, target, note=text) for text, target in targets.items()]
        states[name] = giving(name, exits, stops=name == "content", early_ids=choose([False, True]))
    words = [*map(spelled, ["a", "b", "ab", "a b", "<", "é", *CONTROLS]), *map(tok.encode, CONTROLS * 2)]
    steps = several(lambda: choose(words), 25)
    stop, skip = several(marker, 2), choose([False, True])

    errors = choose(["replace", "strict"])
    stream, events = open_walk(states, "content", stop=stop, skip_special_tokens=skip, errors=errors), []
    for ids in steps:
        if choose([False, False, True]):
            stream, left = copy.copy(stream), stream
            left.push_many(choose(words))
        events += stream.push_many(ids) if choose([False, True]) else [e for i in ids for e in stream.push(i)]
    events += stream.finish()

    ids = [token_id for step in steps for token_id in step]
    texts = [event for event in events if isinstance(event, Text)]
    assert [token_id for text in texts for token_id in text.token_ids] + stream._rest() == ids[: stream.token_count]
    found = []
    for event in events:
        found += [(event.state, part) for part in event.text] if isinstance(event, Text) else [("marker", event)]
    assert (found, stream.finish_reason) == _walk(states, ids, stop, skip)


def _walk(states, ids, stops, skip):
    """Each character with its state, and each marker; and why the stream ends."""
    tok, name, found, cells = tokenizer(), "content", [], []
    stream = tok.stream()

    def tagged(marker):
        for text in CONTROLS:
            marker = marker.replace(text, f"\0{text}\0")
        return [(character, part in CONTROLS and part) for part in marker.split("\0") for character in part]

    def stops_in(cells):
        text, ended = "".join(character for character, _, _ in cells), False
        for end in range(len(text) + 1) if states[name].stops else ():
            if length := max((len(stop) for stop in stops if text[:end].endswith(stop)), default=0):
                cells, ended = cells[: end - length], True
                break
        found.extend((name, character) for character, token, _ in cells if not (skip and token))
        return ended

    for token_id in ids:
        text = stream.push(token_id)
        token = text in CONTROLS and text
        by_id = token and any(token in exit.marker for exit in states[name].exits)
        for character in text:
            cells.append((character, token, by_id and token))
            symbols = [(character, tag) for character, _, tag in cells]
            matches = [exit for exit in states[name].exits if symbols[-len(exit.marker) :] == tagged(exit.marker)]
            if matches:
                exit = max(matches, key=lambda exit: len(exit.marker))
                if stops_in(cells[: -len(exit.marker)]):
                    return found, "stop"
                found.append(("marker", exit.marker))
                if exit.target is None:
                    return found, "stop"
                name, cells = exit.target, []
    return (found, "stop") if stops_in(cells) else (found, "end")
