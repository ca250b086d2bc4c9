"""Stops a runaway template. A count of its steps catches it early, and a clock catches one whose steps are huge."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from streamtok.errors import ChatTemplateError

MAX_STEPS = 2**22
MAX_CPU_SECONDS = 20

_STEPS_AT_A_TIME = 128


class TemplateLimitError(ChatTemplateError):
    """The template ran too long."""


class Allowance:
    """The work that one rendering may still do."""

    def __init__(self, message_count: int) -> None:
        self._steps = self._checked_at = 0
        self._max_steps = MAX_STEPS + message_count**2  # Real templates look through all later messages at each one.
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def charge(self, steps: int) -> None:
        """Count steps, and raise if that is too much."""
        self._steps += steps
        if self._steps - self._checked_at < _STEPS_AT_A_TIME:
            return
        self._checked_at = self._steps
        if self._steps > self._max_steps or time.thread_time() > self._deadline:
            raise TemplateLimitError(
                f"the chat template takes more than {self._max_steps:,} steps or {MAX_CPU_SECONDS} s; "
                "look for a runaway loop or macro in it"
            )

    def loop(self, items: Iterable[Any]) -> Iterable[Any]:
        """The items, at a step each."""
        if type(items) is list and len(items) <= _STEPS_AT_A_TIME:
            self.charge(len(items) + 1)
            return items
        return chain.from_iterable(self._batches(iter(items)))

    def _batches(self, items: Iterator[Any]) -> Iterator[list[Any]]:
        while batch := list(islice(items, _STEPS_AT_A_TIME)):
            self.charge(len(batch) + 1)
            yield batch
