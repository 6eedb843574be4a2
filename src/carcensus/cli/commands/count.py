"""The `count` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

import carcensus
from carcensus.cli.options import Json, SurveyArgument

if TYPE_CHECKING:
    from carcensus.retrieval.counts import Counts

Camera = Annotated[str | None, Option(help="Only this camera.")]
Line = Annotated[
    str | None,
    Option(
        metavar="X1,Y1,X2,Y2|FILE",
        help="The count line, in pixels or shares of the picture, or a table of lines by camera.",
        show_default="across the traffic",
    ),
]


def command(
    survey: SurveyArgument,
    line: Line = None,
    camera: Camera = None,
    interval_min: Annotated[float, Option(help="Minutes in each interval.")] = 15,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the counts as a table.")] = None,
    crossings: Annotated[Path | None, Option(help="Save a row for each vehicle counted.")] = None,
    as_json: Json = False,
) -> None:
    """Count the vehicles that cross a line, by interval, direction and kind."""
    counts = carcensus.count(
        survey, line=line, camera=camera, interval_min=interval_min, output=output, crossings_output=crossings
    )
    echo(json.dumps(counts.to_dict()) if as_json else _as_text(counts, with_intervals=output is None))


def _as_text(counts: "Counts", *, with_intervals: bool) -> str:
    blocks = []
    for each in counts.lines.itertuples():
        table, peak = (
            rows[(rows["camera"] == each.camera) & (rows["line"] == each.line)]
            for rows in (counts.table, counts.peak_hours)
        )
        when = "start" if table["start"].notna().all() else "start_s"
        totals = table.groupby("direction", sort=False)["total"].sum()
        block = [f"{each.camera}, {each.line} ({each.x1:.0f},{each.y1:.0f},{each.x2:.0f},{each.y2:.0f})"]
        if with_intervals:
            shown = table[[when]].join(table.loc[:, "direction":"total"].astype("string").fillna("missing"))
            block.append(shown.assign(filmed=table["coverage"].map("{:.0%}".format)).to_string(index=False))
        block.append("Total: " + ", ".join(f"{total:,} {name}" for name, total in totals.items()))
        if short := (table["coverage"] < 0.99).sum() // 2:
            block[-1] += f" ({short:,} of {len(table) // 2:,} intervals not fully filmed)"
        block += [f"Peak hour: {row['total']:,} vehicles from {row[when]}" for _, row in peak.iterrows()]
        blocks.append("\n".join(block))
    return "\n\n".join(blocks)
