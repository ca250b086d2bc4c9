"""`streamtok serve` starts the HTTP service. It imports the service only when run, since that needs an extra."""

from typing import Annotated

import typer

from streamtok.cli import options
from streamtok.cli.errors import CommandError


def serve(
    model: options.Model,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Worker processes; by default one for each CPU, up to 8.")
    ] = None,
    api_key: Annotated[
        str | None, typer.Option(envvar="STREAMTOK_API_KEY", metavar="KEY", help="Require this bearer token.")
    ] = None,
) -> None:
    """Serve the tokenizer over HTTP, with a playground."""
    try:
        from streamtok.server import running
    except ImportError as error:
        raise CommandError(
            f'the server needs its extra ({error}); in a clone of streamtok, run: pip install ".[server]"'
        ) from None
    running.serve(options.load(model), host=host, port=port, workers=workers, api_key=api_key, source=model)
