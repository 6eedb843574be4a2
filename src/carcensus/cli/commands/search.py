from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import carcensus
from carcensus.cli import options

FILTERS, HAND_OVER = "Filters", "Hand over"


def command(
    arguments: Annotated[
        list[str],
        Argument(metavar="SURVEY... [QUERY]", help='Surveys, then words such as "silver Toyota pickup".'),
    ],
    like: Annotated[
        list[str] | None, Option(metavar="IMAGE", help="A photo of the vehicle. Each is its own query.")
    ] = None,
    cropped: options.Cropped = False,
    vehicle: Annotated[str | None, Option(metavar="ID", help="A vehicle already found.")] = None,
    within_min: Annotated[
        float | None, Option(help="Seen within this many minutes of --vehicle.", rich_help_panel=FILTERS)
    ] = None,
    after: Annotated[
        str | None,
        Option(metavar="TIME", help="Local time: 14:00 or 2024-01-31T14:00.", rich_help_panel=FILTERS),
    ] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Likewise.", rich_help_panel=FILTERS)] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="One camera.", rich_help_panel=FILTERS)] = None,
    direction: Annotated[
        str | None,
        Option(metavar="WAY", help="north, east… or up, right… in the picture.", rich_help_panel=FILTERS),
    ] = None,
    area: Annotated[
        str | None,
        Option(metavar="FILE|W,S,E,N", help="Polygons, or a box in degrees.", rich_help_panel=FILTERS),
    ] = None,
    limit: Annotated[int, Option(help="Hits for each query.")] = 10,
    fleet: options.Fleet = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A table of the hits, such as hits.csv.", rich_help_panel=HAND_OVER),
    ] = None,
    sheet: Annotated[
        Path | None, Option(help="A contact sheet: .png, .jpg or .pdf.", rich_help_panel=HAND_OVER)
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="DIR", help="A clip of each hit in footage.", rich_help_panel=HAND_OVER)
    ] = None,
) -> None:
    """Find vehicles by words, by photos, or by one already found."""
    count = next((n for n, text in enumerate(arguments) if n and not _names_survey(text)), len(arguments))
    results = carcensus.search(
        arguments[:count],
        " ".join(arguments[count:]),
        like=like or (),
        cropped=cropped,
        vehicle=vehicle,
        within_min=within_min,
        after=after,
        before=before,
        camera=camera,
        direction=direction,
        area=area,
        limit=limit,
        fleet=fleet,
        device=device,
        output=output,
        sheet=sheet,
        clips=clips,
    )
    if not as_json:
        typer.echo("\n\n".join(map(str, results)))
        return
    for matches in results:
        typer.echo(f"{matches.query}: {matches.verdict}", err=True)
        if len(matches.hits):
            hits = matches.hits.assign(n_fitting=matches.n_fitting)
            typer.echo(hits.to_json(orient="records", lines=True, date_format="iso"), nl=False)


def _names_survey(text: str) -> bool:
    """A mistyped path is still meant as a survey, and must not be searched for as words."""
    is_path = "://" in text or text.startswith(("/", "./", "../", "~")) or text.endswith("/")
    return is_path or (len(text) < 250 and Path(text, "survey.json").is_file())
