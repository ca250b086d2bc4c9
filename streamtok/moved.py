"""Keeps the pickles of earlier releases opening.

A pickle names the module in which its class was defined. Each such module that has moved stays importable under its
old name, which nothing else may use.
"""

import sys

from streamtok import inputs
from streamtok.inputs import batch, framing

sys.modules["streamtok.encode.inputs"] = inputs
sys.modules["streamtok.encode.inputs.batch"] = batch
sys.modules["streamtok.encode.inputs.framing"] = framing
