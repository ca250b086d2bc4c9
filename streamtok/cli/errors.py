"""This module defines the error that a command raises when the fault is not one of the library's."""


class CommandError(Exception):
    """A command cannot go on. The message names the cause and the way out."""
