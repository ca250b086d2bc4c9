"""Stops a runaway template. A count of its steps catches it early, and a clock catches one whose steps are huge."""

import time

from streamtok.errors import TemplateLimitError

MAX_STEPS = 2**27
MAX_CPU_SECONDS = 2

_MOST_AT_ONCE = 2**28


class Allowance:
    """The work that one rendering may still do. A rendering makes one only when it has run for a while."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def check(self, steps: int, coming: int) -> None:
        """Raise if the rendering has run too long, or if the one operation that is `coming` would.

        This is Python code on purpose: on entering it, the interpreter handles signals and lets other threads run.
        """
        if steps > MAX_STEPS or coming > _MOST_AT_ONCE or time.thread_time() > self._deadline:
            raise TemplateLimitError(
                f"the chat template takes more than {MAX_STEPS:,} steps or {MAX_CPU_SECONDS} s; "
                "the chat is too long for it, or it has a runaway loop or macro"
            )
