"""Describes what one template takes. `learn.forms` finds that out, and says what each question and answer means."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Question = tuple[Any, ...]
"""The name of a question, and then the situation that it is about, as in `("content", "user", "parts")`."""

RESULT_ROLES = ("tool", "ipython", "function", "observation", "tool_response", "tool_results")
"""The roles under which templates know a tool's result."""

_MOST_ANSWERS = 4096  # Only a caller's own kinds of parts can make this many questions.


class CallForm(NamedTuple):
    """How a template takes a message with a call."""

    arguments: Literal["object", "text"] = "object"
    no_content: Literal["empty", "null", "omitted"] = "empty"
    ids: Literal["plain", "named"] = "plain"
    """A template that writes the id and not the name needs ids such as `functions.NAME:0`."""


class ResultForm(NamedTuple):
    """How a template takes a tool's result."""

    role: str = "tool"
    needs_name: bool = False


class ToolForm(NamedTuple):
    """How a template takes the tools."""

    variable: str | None = "tools"
    """None if it reads them from the system message, as JSON."""
    is_bare: bool = False
    """It reads each function itself, and not `{"type": "function", "function": ...}`."""
    needs_system: bool = False


class Placeholder(NamedTuple):
    """The type of a part that a template knows, and what it writes for one."""

    type: str
    text: str


class Forms(dict[Question, Any]):
    """The answers to questions about a template. Each is learned when it is first asked for.

    `thorough` answers make every change that the template takes, where the others make only those that it needs. They
    are for a conversation that fails in a way which no question foresaw.
    """

    def __init__(self, learn: Callable[["Forms", Question], Any], from_body: bool, thorough: bool) -> None:
        self._learn, self.from_body, self.thorough = learn, from_body, thorough

    def __missing__(self, question: Question) -> Any:
        answer = self._learn(self, question)
        if len(self) < _MOST_ANSWERS:
            self[question] = answer
        return answer

    def supposing(self, answers: dict[Question, Any]) -> "Forms":
        """These forms, with some answers that are to be tried."""
        trial = Forms(lambda _, question: self[question], self.from_body, self.thorough)
        trial.update(answers)
        return trial
