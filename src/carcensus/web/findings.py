"""Charts of how areas and dates differ, and of the results that `predict` and `validate` kept."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from carcensus.analysis.features import BOUNDS, describe_column
from carcensus.web import charts
from carcensus.web.atlas import Atlas
from carcensus.web.charts import BLUE, ORANGE, Chart

RANKED = 12
_RANKINGS = [
    ("mean_price_usd", "dearest", "cheapest", "$.3~s"),
    ("mean_age_years", "oldest", "newest", ".1~f"),
]


def ranking_charts(atlas: Atlas) -> Iterator[Chart]:
    """The two ends of the ranking by price and by age. Thin areas would win by luck, so they are left out."""
    for key, top, bottom, number in _RANKINGS:
        if key not in atlas.layers:
            continue
        rows = pd.DataFrame(atlas.values(key), dtype=float).assign(label=atlas.names)[~atlas.thin]
        rows = rows.dropna(subset="value").sort_values("value", ascending=False)
        if len(rows) < 3:
            continue
        ends = rows if len(rows) <= RANKED else rows.iloc[np.r_[: RANKED // 2, -RANKED // 2 : 0]]
        colours = _by_sign(ends["value"] - rows["value"].median())
        label, unit, _ = describe_column(key)
        note = f"{label} in {unit}, {len(ends)} of {len(rows):,} areas"
        figure = charts.dots(ends, number=number, colours=colours)
        figure["layout"]["xaxis"]["zeroline"] = False
        yield Chart(f"ranking-{key}", f"Where vehicles are {top} and {bottom}", note, figure)


def change_charts(attrs: Mapping[str, Any]) -> Iterator[Chart]:
    """The shares that moved most between two dates, from the `attrs` of a comparison."""
    overall, labels = attrs["overall"], attrs["labels"]
    for family, title in (("make", "Makes"), ("body", "Bodies")):
        names = [name for name in labels if name.startswith(f"share_{family}_")]
        figures = [[overall.get(f"change_{name}{end}") for end in ("", *BOUNDS)] for name in names]
        rows = 100 * pd.DataFrame(figures, columns=["value", "low", "high"], dtype=float)
        rows["label"] = [describe_column(name, labels).label for name in names]
        rows = rows.loc[rows["value"].abs().dropna().nlargest(RANKED).index].sort_values("value")[::-1]
        if len(rows):
            figure = charts.dots(rows, number="+.1~f", colours=_by_sign(rows["value"]))
            note = "Change in the share of recognised vehicles, in percentage points"
            yield Chart(f"change-{family}", f"{title} that gained and lost most", note, figure)


def result_charts(name: str, result: dict, atlas: Atlas) -> Iterator[Chart]:
    """The charts of one kept result."""
    if result["kind"] == "predict":
        yield from _prediction(name, result, atlas)
    elif result["kind"] == "validate":
        makes = pd.DataFrame(result["makes"]).rename(columns={"make": "label"})
        shares = makes.assign(x=makes["registered_share"], y=makes["detected_share"]).astype(
            {"x": float, "y": float}
        )
        figure = charts.agreement(shares, x_title="Registered", y_title="Detected", number=".1~%", named=True)
        yield Chart(
            "validation",
            "Detected against registered shares",
            "A dot for each make; they agree on the line",
            figure,
        )
        if len(by_area := makes.assign(value=makes["r"].astype(float)).dropna(subset="value").head(14)):
            note = "Pearson's r across areas, for the most registered makes"
            yield Chart(
                "validation-r",
                "How well each make's geography is found",
                note,
                charts.dots(by_area, number=".1f"),
            )


def _by_sign(values: pd.Series) -> list[str]:
    return [BLUE if value >= 0 else ORANGE for value in values]


def _prediction(name: str, result: dict, atlas: Atlas) -> Iterator[Chart]:
    target = result["target"]
    # Through the atlas, so that an area withheld from the map is withheld here too.
    if f"{name}-truth" in atlas.layers and f"{name}-estimate" in atlas.layers:
        x, y = (atlas.values(f"{name}-{side}")["value"] for side in ("truth", "estimate"))
        rows = pd.DataFrame({"x": x, "y": y}, dtype=float).assign(label=atlas.names)
        figure = charts.agreement(
            rows,
            x_title=f"Actual {target}",
            y_title=f"Estimated {target}",
            number=".3~s" if rows["x"].abs().max() >= 1000 else ".3~r",
        )
        yield Chart(
            f"{name}-scatter",
            "Estimates against the truth",
            "A dot for each held-out area; they agree on the line",
            figure,
        )
    strongest = pd.DataFrame(result["correlations"], columns=["feature", "r"]).dropna().head(14)
    if len(strongest):
        labels = [describe_column(feature, atlas.labels).label for feature in strongest["feature"]]
        rows = pd.DataFrame({"label": labels, "value": strongest["r"]}).sort_values("value", ascending=False)
        figure = charts.dots(rows, number=".1f", colours=_by_sign(rows["value"]))
        yield Chart(
            f"{name}-correlations",
            f"What goes with {target}",
            "Pearson's r across areas, the strongest features",
            figure,
        )
