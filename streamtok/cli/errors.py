"""The failures that are the command line's own."""


class CommandError(Exception):
    """A command cannot go on. The message names the cause and the way out."""
