"""The pruning example, on the Qwen 2 files that the tests have."""

import subprocess
import sys
from pathlib import Path

from streamtok import Tokenizer
from tests.support import model_path

EXAMPLE = Path(__file__).parents[2] / "examples" / "prune_vocabulary.py"


def test_it_removes_the_long_chinese_tokens(tmp_path):
    command = [sys.executable, "-X", "utf8", "-W", "error", EXAMPLE, model_path("qwen2"), tmp_path]
    result = subprocess.run(command, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    pruned = Tokenizer.from_pretrained(tmp_path)
    assert pruned.batch_decode(pruned.encode("中华人民共和国")) == ["中华", "人民", "共和", "国"]
