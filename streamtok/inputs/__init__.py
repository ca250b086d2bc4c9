"""Turns a call's texts into a model's inputs.

`options` resolves the call's options into a `Plan`, and `samples` checks and encodes its texts. Then `assembly` frames,
truncates and pads the ids. The encoding may happen in another process than the other two steps.
"""

from streamtok.inputs._shortcuts import Shortcuts
from streamtok.inputs.batch import BatchEncoding

__all__ = ["BatchEncoding", "Shortcuts"]
