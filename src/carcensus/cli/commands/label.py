"""`carcensus label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import carcensus
from carcensus.cli.options import CatalogFile, Cropped, Device, FlatFleet, Json, Model, Quality


def command(
    photos: Annotated[
        Path, Argument(help="A folder, whose subfolders may name classes, or a table of labels.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the table, for you and for `train`."),
    ] = None,
    cropped: Cropped = False,
    quality: Quality = None,
    fleet: FlatFleet = "flat",
    model: Model = None,
    catalog: CatalogFile = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Find the non-cars, duplicates and wrong labels among collected photos, and propose labels."""
    from carcensus.training.label import summary

    table = carcensus.label(
        photos,
        output=output,
        cropped=cropped,
        quality=quality,
        fleet=fleet,
        model=model,
        catalog=catalog,
        device=device,
    )
    echo(table.to_json(orient="records", lines=True).rstrip("\n") if as_json else summary(table))
