from pathlib import Path

import pytest

from tests.integrations.engines import run_in_sglang


@pytest.mark.heavy
def test_the_parts_of_sglang_that_need_no_gpu():
    run_in_sglang(Path(__file__).with_name("inside.py"))
