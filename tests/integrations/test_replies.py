"""Where an engine is told to stop."""

import pytest

from streamtok import RequestError
from streamtok.integrations.replies import Asked
from tests.chat import makers
from tests.chat.speakers import speaking
from tests.integrations.serving import TOOLS

SEPARATOR = "<|message_sep|>"


def asked(tok, tools):
    model = tok._pipeline.reply_model(None, True)
    options = {"stop": None, "stop_token_ids": None, "skip_special_tokens": True}
    return Asked(model, None, tools=tools, tool_choice=None, is_parallel=True, ignores_eos=False, **options)


@pytest.fixture
def tok():
    return speaking(makers.source("GigaChat3-10B-A1.8B"), [SEPARATOR, "<|role_sep|>"])


def test_a_token_that_leads_to_a_call_stops_only_a_request_without_tools(tok):
    separator, plain, calling = tok.convert_tokens_to_ids(SEPARATOR), asked(tok, None), asked(tok, TOOLS)
    assert separator in plain.engine_stop_ids() and not plain.engine_stop_strings()
    assert separator not in (calling.engine_stop_ids() or ())
    assert f"{SEPARATOR}\n\nuser<|role_sep|>" in calling.engine_stop_strings()


def test_tools_are_refused_if_the_engine_itself_stops_before_each_call(tok):
    tok.eos_token = SEPARATOR
    with pytest.raises(RequestError, match="before a call"):
        asked(tok, TOOLS).engine_stop_ids()
