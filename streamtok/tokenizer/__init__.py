"""The facade. Each group of its methods has a file here; they delegate, and hold no algorithm."""

from streamtok.tokenizer.decoding import Decoding
from streamtok.tokenizer.encoding import Encoding
from streamtok.tokenizer.storage import Storage


class Tokenizer(Encoding, Decoding, Storage):
    """Turns text into a model's ids, and ids into text, whole or as they are generated.

    Load one with `from_pretrained`, `from_file` or `builtin`. A call's options never change the tokenizer, so threads
    and tasks share one freely.
    """
