"""The `carcensus` program."""

import sys
from importlib import import_module
from typing import Annotated

import typer

import carcensus
from carcensus.errors import CarcensusError

PANELS = {
    "Start here": ["demo", "run", "identify", "serve"],
    "Build a survey": ["fetch", "coverage", "scan", "merge", "export"],
    "Study neighbourhoods": ["census", "segregation", "predict", "validate", "report"],
    "Study footage": ["search", "count", "preview"],
    "Classes and models": ["catalog", "label", "train", "evaluate"],
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for panel, names in PANELS.items():
    for name in names:
        command = import_module(f"carcensus.cli.commands.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(carcensus.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """A census of cars from street photos and video."""


def main() -> None:
    """Run a command. A mistake that the user can fix exits 2 with one message."""
    try:
        app(prog_name="carcensus")
    except (CarcensusError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
