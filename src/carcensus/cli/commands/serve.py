"""`carcensus serve`."""

from typing import Annotated

from typer import Argument, Option, echo

import carcensus
from carcensus.cli.options import Areas, Device, Fleet


def command(
    surveys: Annotated[list[str], Argument(metavar="SURVEY...", help="Survey folders.")],
    port: Annotated[int | None, Option(metavar="N", show_default="8765, or any free port")] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Beyond loopback, a token is needed.")] = "127.0.0.1",
    areas: Areas = None,
    fleet: Fleet = None,
    basemap: Annotated[
        str | None,
        Option(metavar="URL", help="Map tiles, with {z}, {x} and {y}. Their owner learns where you look."),
    ] = None,
    device: Device = "cpu",
) -> None:
    """See the census, search, count and check the labels in a browser."""
    server = carcensus.serve(
        surveys, port=port, host=host, areas=areas, fleet=fleet, basemap=basemap, device=device
    )
    echo(server.url)
    echo("Open that address in a browser. Ctrl+C stops the app.", err=True)
    server.wait()
