"""This package is the `streamtok` command, a thin layer on the public API.

Results go to standard output, and all else to standard error. A failure is one line, with status 1, or 2 for wrong
usage. A signal or a closed pipe ends a command quietly, with the shell's status for it, once it has cleaned up.
"""

import os
import signal
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from streamtok import StreamtokError, __version__
from streamtok.cli import decoding, demo, encoding, inspecting, serving, vocab
from streamtok.cli.errors import CommandError
from streamtok.cli.escaping import printable

_INTERRUPTED, _PIPE_CLOSED = 130, 141

_app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for _command in (encoding.encode, decoding.decode, encoding.count, inspecting.inspect, serving.serve, demo.demo):
    _app.command()(_command)
_app.add_typer(vocab.app, name="vocab")


def _show_version(asked: bool) -> None:
    if asked:
        print("streamtok", __version__)
        raise typer.Exit


@_app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Encode, decode, count and inspect tokens, prune a vocabulary, or serve a tokenizer."""


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit."""
    if sys.stdout is None:
        sys.exit(_fail("standard output is closed; redirect it to /dev/null instead"))
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) == signal.SIG_DFL:  # Under nohup, it is ignored.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        status = _run(sys.argv[1:] or ["--help"])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _PIPE_CLOSED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        status = _fail(f"{place}{error.strerror or error}")
    except (CommandError, StreamtokError, ValueError) as error:
        status = _fail(str(error))
    if status:
        # Python flushes again as it exits, and would report a closed pipe or a full disk a second time.
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    command = typer.main.get_command(_app)
    try:
        with command.make_context("streamtok", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "streamtok")
        _fail(f"{error.format_message().rstrip('.')}; see {path} --help")
        return 2
    return 0


def _fail(message: str) -> int:
    print("streamtok: error:", printable(message.replace("\n", " ")), file=sys.stderr)
    return 1
