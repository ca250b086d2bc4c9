"""`streamtok vocab search` and `streamtok vocab prune`. Both match a token's plain text, not its `Ġ` spelling."""

import json
import os
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from streamtok.cli import options
from streamtok.cli.errors import CommandError
from streamtok.cli.escaping import printable, quoted
from streamtok.cli.inspecting import describe
from streamtok.cli.writing import output_file

app = typer.Typer(help="Search or prune a vocabulary.", rich_markup_mode=None)

_IgnoreCase = Annotated[bool, typer.Option("--ignore-case", "-i", help="Match both cases.")]


@app.command()
def search(
    model: options.Model,
    query: Annotated[str, typer.Argument(help="Text that a token must hold.", show_default=False)],
    regex: Annotated[bool, typer.Option("--regex", help=r"The query is a pattern, such as '\p{Han}{3}'.")] = False,
    ignore_case: _IgnoreCase = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the first N alone.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the tokens that hold a text, by id."""
    matches = _matcher(query, literal=not regex, ignore_case=ignore_case)
    tokenizer = options.load(model)
    # As in the editor, a WordPiece token keeps its `##`.
    marked = tokenizer.kind == "wordpiece"
    found = [
        (token_id, spelling, data)
        for spelling, token_id in sorted(tokenizer.get_vocab().items(), key=itemgetter(1))
        if matches(data := spelling.encode() if marked else tokenizer.token_bytes(token_id))
    ]
    if as_json:
        print(json.dumps({"count": len(found), "tokens": [describe(*token) for token in found[:limit]]}))
        return
    from streamtok.cli.terminal import Terminal

    rows = [[(str(i), ""), (quoted(data), "cyan"), (printable(spelling), "dim")] for i, spelling, data in found[:limit]]
    terminal = Terminal()
    terminal.table(["id", "text", "token"], rows)
    terminal.show((f"\n{len(found):,} of {len(tokenizer):,} tokens match", "dim"))


@app.command()
def prune(
    model: options.Model,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder to save in.")
    ] = None,
    patterns: Annotated[
        list[str] | None, typer.Option("--regex", metavar="PATTERN", help="Remove tokens with a match. Repeatable.")
    ] = None,
    tokens: Annotated[
        list[str] | None, typer.Option("--token", metavar="TEXT", help="Remove this token. Repeatable.")
    ] = None,
    ignore_case: _IgnoreCase = False,
    compact: Annotated[bool, typer.Option("--compact", help="Renumber the ids, and write id_map.json.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and save nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove tokens, and those made of them. Special tokens and the base alphabet stay."""
    if not patterns and not tokens:
        raise typer.BadParameter("say what to remove, with --regex or --token")
    if output is None and not dry_run:
        raise typer.BadParameter("give --output, or --dry-run")
    output = None if dry_run else output
    if output and output.exists() and any(output.iterdir()):
        raise CommandError(f"{output} is not empty, and a tokenizer in it would be lost; choose another --output")
    matchers = [_matcher(pattern, literal=False, ignore_case=ignore_case) for pattern in patterns or ()]
    named = set(map(os.fsencode, tokens or ()))
    editor = options.load(model).edit()
    if unknown := [token for token in sorted(named) if token not in editor]:
        raise CommandError(f"{quoted(unknown[0])} is not a token; give its plain text, as `vocab search` shows it")
    removed = editor.remove_where(lambda token: token in named or any(matches(token) for matches in matchers))
    if output:
        editor.build(compact=compact).save_pretrained(output)
        if compact:
            with output_file(output / "id_map.json") as file:
                file.write(json.dumps(editor.id_map).encode())
    if as_json:
        print(json.dumps({"removed": removed, "remaining": len(editor)}))
    else:
        outcome = f"saved in {printable(str(output))}" if output else "nothing was saved"
        print(f"Removed {len(removed):,} of {len(editor) + len(removed):,} tokens; {outcome}")


def _matcher(pattern: str, *, literal: bool, ignore_case: bool) -> Callable[[bytes], object]:
    import regex

    try:
        find = regex.compile(regex.escape(pattern) if literal else pattern, regex.I if ignore_case else 0).search
    except (regex.error, RecursionError) as error:
        raise CommandError(f"{quoted(pattern)} is not a valid pattern: {error}") from None
    return lambda token: find(token.decode(errors="surrogateescape"))
