import copy

import pytest

from streamtok.server import create_app
from streamtok.server.running import bounded_connections
from tests.servers import serving
from tests.support import load

TEMPLATE = (
    "{{ greeting }}{{ lead_token }}{% if mode %}<|{{ mode }}|>{% endif %}{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="session")
def qwen():
    """A client of a server of Qwen 2, with a template that shows tools, their calls and variables."""
    tok = copy.copy(load("qwen2"))
    tok.chat_template = TEMPLATE
    app = create_app(tok, workers=1)
    with serving(app, **bounded_connections(app)) as client:
        yield client
