"""The public conformance suite `canitoolcall`, from its installed package."""

import pytest

from tests.support import model_path, templates_path

# These replies go on after the token at which the model's generation stops.
PAST_THEIR_END = {"gpt-oss/vllm-sequential-calls", "gpt-oss/vllm-call-then-final"}


@pytest.mark.heavy
def test_every_case_holds_but_two_that_go_on_past_their_end():
    from benchmarks import conformance

    templates_path(), model_path("o200k"), model_path("smollm2")
    results = conformance.results()
    assert {name for name, failure in results.items() if failure} == PAST_THEIR_END
    assert len(results) >= 300
