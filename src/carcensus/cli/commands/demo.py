"""`carcensus demo`."""

from pathlib import Path
from typing import Annotated

import typer

import carcensus
from carcensus.cli import options


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The survey to write, with its report.")
    ] = Path("carcensus-demo"),
    quality: options.Quality = None,
    device: options.Device = "cpu",
) -> None:
    """Try everything on a drawn street: no photos needed."""
    typer.echo(carcensus.demo(output, quality=quality, device=device))
