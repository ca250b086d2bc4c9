"""From texts to a model's inputs, in three steps that may run in different processes.

1. `options.resolve` checks a call's options and gives a `Plan`, before any work is done.
2. `samples` turns each text or pair into ids, and stops early where the plan truncates.
3. `assembly` frames, truncates and pads those ids, as rows of ids or as a `BatchEncoding`.
"""

from streamtok.inputs.batch import BatchEncoding

__all__ = ["BatchEncoding"]
