"""Charts of how areas differ, and of the results that `predict` and `validate` kept with the survey."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from carcensus.analysis.features import describe_column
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
        colours = np.where(ends["value"] >= rows["value"].median(), BLUE, ORANGE).tolist()
        label, unit, _ = describe_column(key)
        note = f"{label} in {unit}, {len(ends)} of {len(rows):,} areas"
        figure = charts.dots(ends, number=number, colours=colours)
        figure["layout"]["xaxis"]["zeroline"] = False
        yield Chart(f"ranking-{key}", f"Where vehicles are {top} and {bottom}", note, figure)


def result_charts(name: str, result: dict, atlas: Atlas) -> Iterator[Chart]:
    """The charts of one kept result."""
    if result["kind"] == "predict":
        yield from _prediction(name, result, atlas)
    elif result["kind"] == "validate":
        makes = pd.DataFrame(result["makes"]).rename(columns={"make": "label"})
        shares = makes.assign(x=makes["registered_share"], y=makes["detected_share"]).astype(
            {"x": float, "y": float}
        )
        figure = charts.agreement(shares, x_title="Registered", y_title="Detected", number=".0%", named=5)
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


def _prediction(name: str, result: dict, atlas: Atlas) -> Iterator[Chart]:
    target = result["target"]
    # Through the atlas, so that an area withheld from the map is withheld here too.
    if f"{name}-truth" in atlas.layers and f"{name}-estimate" in atlas.layers:
        x, y = (atlas.values(f"{name}-{side}")["value"] for side in ("truth", "estimate"))
        rows = pd.DataFrame({"x": x, "y": y}, dtype=float).assign(label=atlas.names)
        figure = charts.agreement(
            rows, x_title=f"Actual {target}", y_title=f"Estimated {target}", number=",.3~r"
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
        figure = charts.dots(rows, number=".1f", colours=np.where(rows["value"] > 0, BLUE, ORANGE).tolist())
        yield Chart(
            f"{name}-correlations",
            f"What goes with {target}",
            "Pearson's r across areas, the strongest features",
            figure,
        )
