"""Charts of the whole survey's vehicles. Each title states what its chart shows."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from carcensus.analysis.features import describe_column
from carcensus.catalogs.schema import PRICE_YEAR
from carcensus.web import charts
from carcensus.web.charts import Chart

MOST_BARS = 12
LEAST_SHARE = 0.005
_PAINT = {
    "black": "#222428", "white": "#fcfcfa", "silver": "#cdd1d5", "grey": "#80858c", "blue": "#2f62ad",
    "red": "#bf2f2f", "green": "#3b7d4f", "brown": "#77502f", "beige": "#dfcfae", "gold": "#c7a13c",
    "yellow": "#f0d23c", "orange": "#e6832a", "purple": "#73479b", "pink": "#eb9dbb",
}  # fmt: skip
_RECOGNISED = "Share of recognised vehicles"


def fleet_charts(attrs: Mapping[str, Any]) -> Iterator[Chart]:
    """From the `attrs` of a census table. What the survey could not see has no chart."""
    if len(makes := _ranked(_shares(attrs, "make"))):
        yield Chart("makes", _leader(makes, "make"), f"{_RECOGNISED}, by make", _bars(makes))
    models = pd.DataFrame(list(attrs["models"].items()), columns=["label", "value"]).head(MOST_BARS + 1)
    if len(models := models[models["value"] >= LEAST_SHARE / 10]):
        title = _leader(models, "model", attrs["overall"]["n_recognised"])
        yield Chart("models", title, f"{_RECOGNISED}, by model", charts.bars(models))
    yield from _bands(attrs)
    if len(bodies := _ranked(_shares(attrs, "body"))):
        yield Chart("bodies", _leader(bodies, "body"), f"{_RECOGNISED}, by body", _bars(bodies))
    if len(colours := _ranked(_shares(attrs, "colour"))):
        paint = [_PAINT.get(label.lower(), "#f0efea") for label in colours["label"]]
        figure = charts.bars(colours, colours=paint, outlined=True)
        yield Chart("colours", _leader(colours, "colour"), "Share of vehicles whose colour shows", figure)
    if len(fuels := _ranked(_shares(attrs, "fuel"))):
        yield Chart(
            "fuels", _leader(fuels, "fuel"), f"{_RECOGNISED}, by their model's usual fuel", _bars(fuels)
        )
    if len(kinds := _ranked(_shares(attrs, "kind"))) > 1:
        yield Chart("kinds", _leader(kinds, "kind"), "Share of all vehicles, recognised or not", _bars(kinds))


def _bands(attrs: Mapping[str, Any]) -> Iterator[Chart]:
    overall, year = attrs["overall"], attrs["provenance"]["valuation_year"]
    if len(ages := _shares(attrs, "age")):
        title = f"The average vehicle is {overall['mean_age_years']:.0f} years old"
        yield Chart(
            "ages", title, f"{_RECOGNISED}, by age in years in {year}", charts.columns(_as_bands(ages))
        )
    if len(prices := _shares(attrs, "price")):
        title = f"The average vehicle would resell for ${round(overall['mean_price_usd'], -2):,.0f}"
        note = f"{_RECOGNISED}, by resale value in thousands of {PRICE_YEAR} US dollars"
        yield Chart("prices", title, note, charts.columns(_as_bands(prices)))


def _shares(attrs: Mapping[str, Any], family: str) -> pd.DataFrame:
    overall, prefix = attrs["overall"], f"share_{family}_"
    rows = [
        (
            name.removeprefix(prefix),
            describe_column(name, attrs["labels"]).label,
            value,
            overall.get(f"{name}_low"),
            overall.get(f"{name}_high"),
        )
        for name, value in overall.items()
        if name.startswith(prefix) and name in attrs["labels"]
    ]
    table = pd.DataFrame(rows, columns=["level", "label", "value", "low", "high"])
    return table.astype(dict.fromkeys(["value", "low", "high"], float)).dropna(subset="value")


def _as_bands(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(label=rows["level"].replace({"_plus": "+", "k": "", "_": "–"}, regex=True))


def _ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """The largest shares, then all the rest as one."""
    top = rows[(rows["value"] >= LEAST_SHARE) & (rows["level"] != "other")].nlargest(MOST_BARS, "value")
    rest = rows["value"].sum() - top["value"].sum()
    if len(top) and rest >= 0.0005:
        return pd.concat([top, pd.DataFrame({"level": ["other"], "label": "All others", "value": rest})])
    return top


def _bars(rows: pd.DataFrame) -> charts.Figure:
    return charts.bars(
        rows, colours=[charts.PALE if level == "other" else charts.BLUE for level in rows["level"]]
    )


def _leader(rows: pd.DataFrame, noun: str, n_vehicles: float = 1) -> str:
    """A lead within the interval is not announced. Rows without one get a rough one from `n_vehicles`."""
    first, *others = rows[rows["label"] != "All others"].head(2).to_dict("records")
    if (
        others
        and first.get("low", first["value"] - 2 * (first["value"] / n_vehicles) ** 0.5) <= others[0]["value"]
    ):
        second = others[0]["label"]
        second = second if noun in ("make", "model") or second.isupper() else second.lower()
        return f"{first['label']} and {second} are among the commonest {noun.replace('body', 'bodie')}s"
    return f"{first['label']} is the commonest {noun}"
