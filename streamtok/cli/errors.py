"""The failures and the warnings that are the command line's own. Each is one line on standard error."""

import sys

from streamtok.cli.escaping import printable


class CommandError(Exception):
    """A command cannot go on. The message names the cause and the way out."""


def note(message: str) -> None:
    """Tell the user of something that may not be what they meant."""
    print("streamtok: note:", printable(message), file=sys.stderr)
