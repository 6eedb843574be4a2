"""The house style of charts, as Plotly figures in plain JSON, for the report, the app and notebooks."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from carcensus.analysis.results import jsonable

INK, MUTED, RULE, BLUE, PALE, ORANGE = "#1b1e23", "#5c626b", "#e6e4df", "#2f74a3", "#c4c8cc", "#d6802d"
FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Helvetica, Arial, sans-serif'
MAX_POINTS = 3000

Figure = dict[str, Any]


class Chart(NamedTuple):
    name: str
    title: str
    note: str
    """What is measured, and in which unit."""
    figure: Figure


def as_text(label: object) -> str:
    """Plotly reads tags in labels, links among them, so a user's words are escaped."""
    return escape(str(label), quote=False)


def percent(share: float) -> str:
    """A share with a decimal only where it would otherwise say too little."""
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def figure(traces: list[dict], *, height: int, x: dict, y: dict, **layout: Any) -> Figure:
    """Traces in the house style. `x` and `y` add to the settings of the axes."""
    axis = {"fixedrange": True, "automargin": True, "zeroline": False, "gridcolor": RULE, "showgrid": False}
    house = {
        "height": height,
        "font": {"family": FONT, "size": 13, "color": INK},
        "margin": {"l": 4, "r": 12, "t": 8, "b": 4, "pad": 5},
        "paper_bgcolor": "#fff",
        "plot_bgcolor": "#fff",
        "minreducedheight": 10,
        "showlegend": False,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0, "traceorder": "normal"},
        "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": "#fff"}},
        "bargap": 0.28,
        "xaxis": axis | x,
        "yaxis": axis | y,
    }
    return jsonable({"data": traces, "layout": house | layout})


def bars(rows: pd.DataFrame, *, colours: str | Sequence[str] = BLUE, outlined: bool = False) -> Figure:
    """Shares as horizontal bars, from the columns label, value, low and high."""
    marker = {"color": colours, "line": {"color": "#8b9097", "width": 0.6 * outlined}}
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": rows["value"],
        "y": list(range(len(rows))),
        "marker": marker,
    }
    ticks = [f"{_short(row.label)}  <b>{percent(row.value)}</b>" for row in rows.itertuples()]
    return figure(
        [trace | _interval(rows, "x", ".1%")],
        height=25 * len(rows) + 44,
        x={
            "tickformat": ".1~%",
            "showgrid": True,
            "nticks": 6,
            "rangemode": "tozero",
            "tickfont": {"color": MUTED},
        },
        y=_named_rows(ticks),
    )


def columns(rows: pd.DataFrame, *, shares: bool = True) -> Figure:
    """Ordered bands as upright bars: shares with their values above them, or else counts on an axis."""
    labels = [as_text(label) for label in rows["label"]]
    trace = {"type": "bar", "x": labels, "y": rows["value"], "marker": {"color": BLUE}}
    x = {"type": "category", "tickangle": 0, "tickfont": {"size": 12}, "nticks": 9}
    if not shares:
        trace["hovertemplate"] = "%{x}: %{y:,}<extra></extra>"
        return figure(
            [trace], height=200, x=x, y={"showgrid": True, "nticks": 5, "tickformat": ",~f"}, bargap=0.15
        )
    tops = rows[["value", "high"]].max(axis=1)
    values = {
        "type": "scatter", "mode": "text", "x": labels, "y": tops + 0.02 * tops.max(), "hoverinfo": "skip",
        "text": [f"<b>{percent(value)}</b>" for value in rows["value"]], "textposition": "top center",
    }  # fmt: skip
    y = {"visible": False, "range": [0, 1.16 * tops.max()]}
    return figure([trace | _interval(rows, "y", ".1%"), values], height=250, x=x, y=y, bargap=0.15)


def dots(rows: pd.DataFrame, *, number: str, colours: str | Sequence[str] = BLUE) -> Figure:
    """Estimates as dots on whiskers, one to a line. `number` is a d3 format."""
    trace = {"type": "scatter", "mode": "markers", "x": rows["value"], "y": list(range(len(rows)))}
    return figure(
        [trace | {"marker": {"color": colours, "size": 9}} | _interval(rows, "x", number)],
        height=25 * len(rows) + 44,
        x={
            "tickformat": number,
            "showgrid": True,
            "nticks": 5,
            "tickfont": {"color": MUTED},
            "zeroline": True,
        },
        y=_named_rows(map(_short, rows["label"])) | {"showgrid": True, "gridcolor": "#f1f0ec"},
    )


def agreement(rows: pd.DataFrame, *, x_title: str, y_title: str, number: str, named: bool = False) -> Figure:
    """Columns x and y against the line on which they are equal. `named` labels those with room."""
    rows = rows.dropna(subset=["x", "y"])
    rows = rows.sample(min(len(rows), MAX_POINTS), random_state=0)
    ends = [rows[["x", "y"]].min(axis=None), rows[["x", "y"]].max(axis=None)]
    labels, few = rows["label"].map(as_text), len(rows) < 200
    line = {
        "type": "scatter",
        "mode": "lines",
        "x": ends,
        "y": ends,
        "line": {"color": MUTED, "width": 1, "dash": "dot"},
    }
    points = {
        "type": "scatter", "mode": "markers+text" if named else "markers", "x": rows["x"], "y": rows["y"],
        "hovertext": labels, "textposition": "top center", "cliponaxis": False,
        "text": labels.where(_have_room(rows, ends[1] - ends[0]), "") if named else None,
        "marker": {"color": BLUE} | ({"size": 8, "opacity": 0.8} if few else {"size": 5, "opacity": 0.4}),
        "hovertemplate": f"%{{hovertext}}<br>%{{x:{number}}} against %{{y:{number}}}<extra></extra>",
    }  # fmt: skip
    x, y = (
        {
            "title": {"text": as_text(title), "standoff": 12, "font": {"size": 13}},
            "showgrid": True,
            "tickformat": number,
            "nticks": 7,
            "tickfont": {"color": MUTED},
        }
        for title in (x_title, y_title)
    )
    return figure([line | {"hoverinfo": "skip"}, points], height=380, x=x, y=y)


def _have_room(rows: pd.DataFrame, span: float) -> pd.Series:
    """From the largest down, the points whose label would not run into one already placed."""
    placed: list[Any] = []
    for row in rows.sort_values("x", ascending=False).itertuples():
        if all(abs(row.x - other.x) > 0.2 * span or abs(row.y - other.y) > 0.07 * span for other in placed):
            placed.append(row)
    return rows.index.to_series().isin([row.Index for row in placed])


def _short(label: object) -> str:
    text = str(label)
    return as_text(text if len(text) <= 26 else f"{text[:25]}…")


def _named_rows(labels: Iterable[str]) -> dict[str, Any]:
    labels = list(labels)
    return {"tickvals": list(range(len(labels))), "ticktext": labels, "range": [len(labels) - 0.4, -0.6]}


def _interval(rows: pd.DataFrame, axis: str, number: str) -> dict[str, Any]:
    value = f"%{{hovertext}}: %{{{axis}:{number}}}"
    hover = {"hovertext": rows["label"].map(as_text), "hovertemplate": f"{value}<extra></extra>"}
    if "low" not in rows or rows["low"].isna().all():
        return hover
    bounds = f"%{{customdata[0]:{number}}} to %{{customdata[1]:{number}}}"
    return hover | {
        f"error_{axis}": {
            "array": (rows["high"] - rows["value"]).clip(lower=0),
            "arrayminus": (rows["value"] - rows["low"]).clip(lower=0),
            "color": "#1b1e2399",
            "thickness": 1,
            "width": 0,
        },
        "customdata": rows[["low", "high"]].to_numpy(),
        "hovertemplate": f"{value} ({bounds})<extra></extra>",
    }
