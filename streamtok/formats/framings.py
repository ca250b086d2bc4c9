"""Builds the usual framings. A framing is the special tokens that go around one text or a pair of texts."""

from streamtok.spec import Framing, Slot


def bert_framing(cls: int, sep: int) -> Framing:
    """`[CLS] A [SEP] B [SEP]`."""
    single = (Slot(cls), Slot("A"), Slot(sep))
    return Framing(single, (*single, Slot("B", 1), Slot(sep, 1)))


def roberta_framing(cls: int, sep: int, *, trim_offsets: bool = False, add_prefix_space: bool = False) -> Framing:
    """`<s> A </s> </s> B </s>`, all of type 0."""
    single = (Slot(cls), Slot("A"), Slot(sep))
    return Framing(single, (*single, Slot(sep), Slot("B"), Slot(sep)), trim_offsets, add_prefix_space)


def bos_eos_framing(bos: int | None, eos: int | None) -> Framing:
    """`<s> A </s> <s> B </s>`, without whichever token is None."""
    first = tuple(Slot(content) for content in (bos, Slot("A").content, eos) if content is not None)
    second = tuple(Slot("B" if slot.content == "A" else slot.content, 1) for slot in first)
    return Framing(first, first + second)
