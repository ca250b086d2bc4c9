"""Importing this mocks what cannot load beside CPU torch: SGLang's kernels, torchvision, and the code that needs it."""

import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

from transformers.utils import is_torchvision_available

MOCKED = ("sgl_kernel.", "torchvision.", "sglang.srt.multimodal.exact_gpu_image_preprocess.")


class Finder:
    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if f"{name}.".startswith(MOCKED) else None

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec, __name__=spec.name)

    def exec_module(self, module):
        pass


assert not is_torchvision_available()  # transformers keeps this answer.
sys.meta_path.insert(0, Finder())
