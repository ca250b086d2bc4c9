"""Running the installed command."""

import os
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("streamtok"))


def environment(**variables):
    cleared = ("NO_COLOR", "FORCE_COLOR", "STREAMTOK_API_KEY", "PYTHONUNBUFFERED")
    inherited = {name: value for name, value in os.environ.items() if name not in cleared}
    return {**inherited, "STREAMTOK_MODEL": "builtin", "TERM": "xterm-256color", **variables}


def run(*arguments, stdin=b"", **variables):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=environment(**variables), timeout=120)


def output(*arguments, **options):
    """Standard output of a command that must succeed in silence."""
    result = run(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def failure(*arguments, status=1, **options):
    """The one line of a command that must fail."""
    result = run(*arguments, **options)
    assert result.returncode == status
    (line,) = result.stderr.decode().splitlines()
    assert line.startswith("streamtok: error: ")
    return line


def start(*arguments, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([COMMAND, *map(str, arguments)], env=environment(**variables), **pipes)


def on_terminal(*arguments, **variables):
    """All that a command writes to a terminal."""
    ours, theirs = os.openpty()
    command, shown = [COMMAND, *map(str, arguments)], b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment(**variables)):
        os.close(theirs)
        try:
            while data := os.read(ours, 2**16):
                shown += data
        except OSError:  # How Linux reports that the other end has closed.
            pass
    os.close(ours)
    return shown
