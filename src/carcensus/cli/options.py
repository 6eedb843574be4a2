"""Options that several commands share, so that they are spelt and explained once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SurveyArgument = Annotated[str, Argument(metavar="SURVEY", help="A survey folder.")]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Folders, photos, videos or a manifest.")]
Quality = Annotated[str | None, Option(metavar="fast|best", help="Speed or accuracy.", show_default="fast")]
Fleet = Annotated[
    str | None,
    Option(
        metavar="us|europe|world|flat|FILE",
        help="Which cars are common here.",
        show_default="by position and date",
    ),
]
FlatFleet = Annotated[str, Option(metavar="us|europe|world|flat|FILE", help="Which cars are common here.")]
Model = Annotated[
    str | None, Option(metavar="PACK", help="A pack from `train`, `base`, or detector=NAME,encoder=NAME.")
]
CatalogFile = Annotated[Path | None, Option("--catalog", metavar="FILE", help="Your own table of classes.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where the networks run.")]
Cropped = Annotated[bool, Option("--cropped", help="Each image is one vehicle, already cut out.")]
Areas = Annotated[
    str | None,
    Option(metavar="FILE|h3:N|tract|zcta|place", help="Areas to count by.", show_default="H3 cells"),
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int, Option(help="Seed of every random draw.")]
