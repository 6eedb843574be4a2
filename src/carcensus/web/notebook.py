"""A survey's views inside a notebook."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import geopandas as gpd
import plotly.graph_objects as go

from carcensus.analysis.areas import AreaSpec
from carcensus.analysis.features import MIN_VEHICLES
from carcensus.survey.store import Survey, open_survey
from carcensus.web.charts import Chart, as_text
from carcensus.web.choice import Choice
from carcensus.web.report import report_page
from carcensus.web.story import Story


@dataclass(frozen=True)
class View:
    """A notebook shows this as the report, and each of `figures` as a chart."""

    story: Story = field(repr=False)

    @property
    def figures(self) -> dict[str, go.Figure]:
        """The report's charts by name, as Plotly figures to show, restyle or save."""
        return {chart.name: _titled(chart) for chart in self.story.charts()}

    def _repr_html_(self) -> str:
        page, allowed = escape(report_page(self.story)), "allow-scripts allow-downloads"
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe title="Report" style="{style}" sandbox="{allowed}" srcdoc="{page}"></iframe>'


def show(
    survey: Survey | str | Path,
    *,
    areas: AreaSpec = None,
    id_column: str | None = None,
    census: gpd.GeoDataFrame | str | Path | None = None,
    min_vehicles: int = MIN_VEHICLES,
    fleet: str | Path | None = None,
) -> View:
    """The report and its figures, for a notebook. Options and withholding are those of `report`."""
    return View(
        Story(open_survey(survey), Choice(areas, id_column, fleet, census), min_vehicles=min_vehicles)
    )


def _titled(chart: Chart) -> go.Figure:
    layout = chart.figure["layout"]
    title = {"text": f"<b>{as_text(chart.title)}</b>", "subtitle": {"text": as_text(chart.note)}, "x": 0.01}
    return go.Figure(chart.figure).update_layout(
        template="none", title=title, margin_t=80, height=layout["height"] + 80
    )
