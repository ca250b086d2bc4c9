"""The facade. Each group of its methods has a file here; they delegate, and hold no algorithm."""

from streamtok.tokenizer.chat import Chat
from streamtok.tokenizer.decoding import Decoding
from streamtok.tokenizer.editing import Editing
from streamtok.tokenizer.storage import Storage


class Tokenizer(Chat, Decoding, Storage, Editing):
    """Turns text into a model's ids, and ids into text, whole or as they are generated.

    Load one with `from_pretrained`, `from_file` or `builtin`. A call's options never change the tokenizer, so threads
    and tasks share one freely.
    """
