"""`carcensus run`."""

from typing import Annotated, Any

from typer import Argument, Option, echo

import carcensus
from carcensus.cli import options
from carcensus.cli.commands import fetch
from carcensus.cli.commands.census import IdColumn
from carcensus.cli.commands.scan import Columns, Output, Ray, Workers, parse_columns, stopping_cleanly


def command(
    output: Output,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT", help="Folders, photos, videos or a manifest. Or give --place."),
    ] = None,
    areas: options.Areas = None,
    id_column: IdColumn = None,
    gallery: Annotated[bool, Option("--gallery", help="Add thumbnails of cars to the report.")] = False,
    quality: options.Quality = None,
    fleet: options.Fleet = None,
    model: options.Model = None,
    catalog: options.CatalogFile = None,
    device: options.Device = "cpu",
    column: Columns = None,
    limit: fetch.Limit = None,
    workers: Workers = None,
    ray: Ray = None,
    place: fetch.Place = None,
    box: fetch.Box = None,
    polygon: fetch.Polygon = None,
    streets: fetch.Streets = None,
    source: fetch.Source = None,
    since: fetch.Since = None,
    until: fetch.Until = None,
    kind: fetch.Kind = None,
    spacing_m: fetch.Spacing = None,
    google_agreement: fetch.GoogleAgreement = None,
) -> None:
    """Turn photos, or the name of a place, into a census and a report. Run it again to resume."""
    chosen: dict[str, Any] = locals() | {"inputs": inputs or None, "columns": parse_columns(column)}
    del chosen["column"]
    with stopping_cleanly():
        echo(carcensus.run(**chosen))
