"""Learns which markers end an assistant's turn.

The *tail* of a rendering, after its last part, may hold closers of that part, the end of the turn, and the start of the
next. A tag that also stands *within* replies, before some part, ends nothing.
"""

from typing import NamedTuple

from streamtok.chat.learn.samples import FIRST_CALL, TEXT, Sampler
from streamtok.chat.symbols import TAG, TOKEN


class Endings(NamedTuple):
    """`header` is what the template writes between a user's text and the reply, and `within` all seen in replies."""

    sampler: Sampler
    header: str
    within: str
    eos: str

    def after_text(self) -> list[str]:
        """The marker that ends a turn of content, in a list of at most one."""
        last, earlier = (
            written.partition(TEXT)[2] for written in (self.sampler.reply(TEXT), self.sampler.earlier(TEXT))
        )
        after_call = self.sampler.reply(calls=[FIRST_CALL]).rpartition(FIRST_CALL.name)[2]
        for tail in (last, earlier):
            word = "".join(tail.split()[:1])
            if word and word in self.header and not TAG.match(word) and not word.isalnum():
                return [word]  # It looks like no tag, but it ends the user's turn as well.
            outer = [tag for tag in TAG.findall(tail) if tag not in self.within or tag == self.eos]
            shared = [tag for tag in outer if tag in self.header or tag == self.eos]
            if outer:
                return ([tag for tag in shared if tag in after_call] or shared or outer[-1 if tail is last else 0 :])[
                    :1
                ]
        return [earlier.rstrip()] if earlier.startswith("\n") and earlier.strip() and not TAG.search(earlier) else []

    def after_calls(self, tail: str, earlier: str) -> tuple[str, list[str]]:
        """What closes the last call, and any marker that ends only such turns.

        `tail` follows the call at the end of a conversation, and `earlier` stands between the call and its result.
        """
        known = [end for end in (*self.after_text(), self.eos) if end]
        outer = [tag for tag in TAG.finditer(tail) if tag[0] not in self.within]
        found = [(tail.index(end), end) for end in known if end in tail]
        found += [(tag.start(), tag[0]) for tag in outer if tag[0] in self.header]
        if found:
            at, end = min(found)
            return tail[:at], [end, *self._with_builtin_tools()]
        following = earlier.removeprefix(tail.rstrip()).lstrip() if earlier.startswith(tail.rstrip()) else ""
        if following.startswith(tuple(known)):
            return tail, []
        if outer and TOKEN.search(outer[-1][0]):
            return tail[: outer[-1].start()], [outer[-1][0]]
        return tail, [following[0]] if TOKEN.match(following) and following[0] not in self.within else []

    def _with_builtin_tools(self) -> list[str]:
        """The token that ends a call once the variable `builtin_tools` is set, if that is another than usual.

        The models of such templates write that token whether or not the variable is set.
        """
        usual, variant = (
            self.sampler.reply(calls=[FIRST_CALL]),
            self.sampler.reply(calls=[FIRST_CALL], builtin_tools=[]),
        )
        return [tag for tag in TAG.findall(variant)[-1:] if tag not in usual]
