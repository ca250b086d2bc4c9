from typing import Any

from streamtok.chat.conversation import Conversation, Media
from streamtok.chat.prompt.forms import Forms
from streamtok.chat.prompt.ledger import Ledger
from streamtok.chat.prompt.trust import Trust

PREFILL_TAG: str

class Fitter:
    ledger: Ledger
    media: list[tuple[Media, str, int]]
    def __init__(self, forms: Forms, trust: Trust) -> None: ...
    def variables(self, conversation: Conversation, special_tokens: dict[str, Any]) -> dict[str, Any]: ...
