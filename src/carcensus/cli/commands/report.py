"""`carcensus report`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

import carcensus
from carcensus.cli.commands.census import IdColumn
from carcensus.cli.options import Areas, Fleet, SurveyArgument


def command(
    survey: SurveyArgument,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE.html",
            help="Where to write it.",
            show_default="SURVEY/report.html",
        ),
    ] = None,
    areas: Areas = None,
    id_column: IdColumn = None,
    census: Annotated[
        Path | None, Option(metavar="FILE", help="Show this map file from `census`, with its filters.")
    ] = None,
    fleet: Fleet = None,
    min_vehicles: Annotated[
        int | None,
        Option(
            metavar="N", help="Areas with fewer recognised vehicles show only a count.", show_default="10"
        ),
    ] = None,
    gallery: Annotated[
        bool, Option("--gallery", help="Add thumbnails. They may show plates or people.")
    ] = False,
    title: Annotated[str | None, Option(help="The headline.")] = None,
) -> None:
    """Write one web page about a survey, safe to share."""
    minimum = {} if min_vehicles is None else {"min_vehicles": min_vehicles}
    echo(
        carcensus.report(
            survey,
            output=output,
            areas=areas,
            id_column=id_column,
            census=census,
            fleet=fleet,
            gallery=gallery,
            title=title,
            **minimum,
        )
    )
