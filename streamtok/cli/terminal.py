"""This module draws colours, tables and the progress bar. Rich is slow to import, so commands import it late.

Users' text goes to Rich as `Text`, never as markup, and has been through `escaping`.
"""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from streamtok.cli.reading import Input

Cell = tuple[str, str]
"""Text and its style."""

_TOKEN_STYLES = [f"color(16) on color({shade})" for shade in (153, 223, 157, 218, 189, 229)]
_WIDEST_COLUMN = 40  # One long token does not push all the other rows aside.


class Terminal(Console):
    """A console that writes UTF-8, honours `NO_COLOR`, and leaves a closed pipe to `main`."""

    def __init__(self, *, stderr: bool = False) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        super().__init__(stderr=stderr, soft_wrap=True, color_system=None if os.environ.get("NO_COLOR") else "auto")

    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1."""
        raise BrokenPipeError

    def show(self, *cells: Cell) -> None:
        """Print cells side by side."""
        if self.color_system:
            self.print(Text.assemble(*cells))
        else:
            print("".join(text for text, _ in cells), file=self.file)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        """Print rows in columns. Rich's own tables take seconds for the thousands of rows of a vocabulary."""
        rows = [[(title, "bold") for title in header], *rows]
        widths = [min(max(cell_len(text) for text, _ in column), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
        for row in rows:
            gaps = [
                (" " * (max(width - cell_len(text), 0) + 2), "") for (text, _), width in zip(row, widths, strict=True)
            ]
            self.show(*[cell for pair in zip(row, gaps, strict=True) for cell in pair][:-1])


def token_style(index: int) -> str:
    """A colour that differs from those of a token's neighbours."""
    return _TOKEN_STYLES[index % len(_TOKEN_STYLES)]


@contextmanager
def progress_bar(inputs: list[Input]) -> Iterator[None]:
    """Show on standard error how much of the inputs has been read."""
    from rich import progress

    sizes = [source.size for source in inputs]
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    with progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=Terminal(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)))
        for source in inputs:
            source.on_read = lambda size: bar.advance(task, size)
        yield
