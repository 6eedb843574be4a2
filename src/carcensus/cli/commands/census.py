"""`carcensus census`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

import carcensus
from carcensus.cli.options import Areas, CatalogFile, Fleet

if TYPE_CHECKING:
    import pandas as pd

SHOWN_AREAS = 20
_SAMPLE, _VALUES = "Which photos count", "How cars are valued"
IdColumn = Annotated[str | None, Option(metavar="COL", help="The column that identifies areas.")]
Parked = Annotated[
    bool, Option("--parked", help="Only vehicles shown to stand still.", rich_help_panel=_SAMPLE)
]


def command(
    source: Annotated[
        str, Argument(metavar="SURVEY|REGISTRATIONS", help="A survey, or a table of area, make and count.")
    ],
    areas: Areas = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .gpkg, .geojson or .parquet file."),
    ] = None,
    id_column: IdColumn = None,
    by: Annotated[
        str | None,
        Option(metavar="COL|FILE[:COL]", help="Roll areas up by a column, or a table of area and parent."),
    ] = None,
    rank: Annotated[str | None, Option(metavar="COL", help="Rank the areas by this column.")] = None,
    compare_at: Annotated[
        str | None, Option(metavar="DATE", help="Give the change from before this date.")
    ] = None,
    withhold_thin: Annotated[
        bool, Option("--withhold-thin", help="Blank the figures of thin areas.")
    ] = False,
    since: Annotated[
        str | None, Option(metavar="DATE", help="From this year, month or day.", rich_help_panel=_SAMPLE)
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="To the end of this one.", rich_help_panel=_SAMPLE)
    ] = None,
    daylight: Annotated[
        bool, Option("--daylight", help="Only with the sun up.", rich_help_panel=_SAMPLE)
    ] = False,
    parked: Parked = False,
    latest_pass: Annotated[
        bool, Option("--latest-pass", help="Only each site's newest visit.", rich_help_panel=_SAMPLE)
    ] = False,
    recipe: Annotated[
        str, Option(metavar="default|paper", help="`paper` counts every sighting.", rich_help_panel=_SAMPLE)
    ] = "default",
    fleet: Fleet = None,
    catalog: CatalogFile = None,
    valuation_year: Annotated[
        int | None,
        Option(metavar="YEAR", help="The year of ages and resale values.", rich_help_panel=_VALUES),
    ] = None,
    home_country: Annotated[
        str | None,
        Option(
            metavar="COUNTRY",
            help="Whose makes are not foreign.",
            show_default="United States",
            rich_help_panel=_VALUES,
        ),
    ] = None,
) -> None:
    """Estimate each area's cars: prices, ages, makes, bodies, fuels and colours."""
    table = carcensus.census(**locals())
    echo(_summary(table))
    if output:
        echo(f"Wrote {output}.")


def table_text(table: "pd.DataFrame") -> str:
    """A table for the terminal, with a dash for what is missing."""

    def figure(value: float) -> str:
        if abs(value) >= 100 or value.is_integer():
            return f"{value:,.0f}"
        return f"{value:.3f}" if abs(value) >= 0.001 else f"{value:.1e}"

    return table.to_string(index=False, na_rep="-", float_format=figure).replace("<NA>", "   -")


def _summary(table: "pd.DataFrame") -> str:
    ranked_by = table.attrs.get("ranked_by")
    usual = ["mean_price_usd", "mean_age_years", "share_unrecognised", "change_mean_price_usd"]
    wanted = [
        "rank",
        "area",
        "name",
        "n_images",
        "n_vehicles",
        "n_vehicles_before",
        "n_vehicles_after",
        "thin",
    ]
    wanted += [ranked_by, f"{ranked_by}_low", f"{ranked_by}_high"] if ranked_by else usual
    shown = table[[name for name in dict.fromkeys(wanted) if name in table]]
    if not ranked_by:
        shown = shown.sort_values(shown.filter(like="n_vehicles").columns[0], ascending=False, kind="stable")
    lines = table_text(shown.head(SHOWN_AREAS))
    listed = f" The {'first' if ranked_by else 'fullest'} {SHOWN_AREAS} are shown." * (
        len(table) > SHOWN_AREAS
    )
    return f"{lines}\nAreas: {len(table):,}, of which thin: {table['thin'].sum():,}.{listed}"
