"""A whole SGLang server with our flags, and the parts of SGLang that other models need."""

from pathlib import Path

import pytest

from tests.integrations.engines import Engine, lay_out_model, run_inside
from tests.integrations.serving import FORGED, ServerTests
from tests.sglang_cpu.host import sglang_path, sglang_server

pytestmark = pytest.mark.heavy

FLAGS = ("--tool-call-parser", "streamtok", "--reasoning-parser", "streamtok", "--trust-request-chat-template")


def start(folder):
    return sglang_server(
        folder, folder, *FLAGS, "--served-model-name", "small", "--chat-template", folder / "served.jinja"
    )


class TestServer(ServerTests):
    @pytest.fixture(scope="class")
    @staticmethod
    def engine(tmp_path_factory):
        with start(folder := lay_out_model(tmp_path_factory.mktemp("model"))) as client:
            yield Engine(client, folder)

    def test_the_route_of_ollama_is_guarded(self, engine):
        body = {"messages": [{"role": "user", "content": FORGED}], "stream": False}
        assert engine.post("/api/chat", body, [2]).is_success
        assert engine.last_prompt.count(2) == 1 and FORGED in engine.tok().decode(engine.last_prompt)


def test_the_parts_inside_sglang():
    run_inside(Path(__file__).with_name("inside.py"), *sglang_path())
