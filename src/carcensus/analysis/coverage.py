"""Where, when and by whom photos were taken, to judge a sample before paying for its scan."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from carcensus import __version__
from carcensus.analysis.area_table import require_new_file
from carcensus.analysis.areas import AreaSpec, check_areas, lay_out, site_numbers
from carcensus.analysis.features import column_dictionary
from carcensus.analysis.results import Summarised, jsonable
from carcensus.errors import InputError
from carcensus.imagery.frame import Capture
from carcensus.imagery.inputs import Input, list_inputs, read_bytes
from carcensus.imagery.photos import read_capture
from carcensus.progress import track
from carcensus.tables.write import table_format, write_table


@dataclass(frozen=True)
class Coverage(Summarised):
    """A row for each area, and photos by year, local hour and contributor. `ledger` adds up to the inputs."""

    ledger: dict[str, int]
    years: pd.Series = field(repr=False)
    hours: pd.Series = field(repr=False)
    creators: pd.Series = field(repr=False)
    areas: gpd.GeoDataFrame = field(repr=False)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self.areas.drop(columns="geometry"))

    def to_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name).to_dict() for name in ("years", "hours", "creators")}
        return dict(jsonable({"ledger": self.ledger, **counts, "areas": self.summary()}))


def coverage(
    inputs: str | Path | Sequence[str | Path],
    *,
    areas: AreaSpec = None,
    id_column: str | None = None,
    columns: Mapping[str, str] | None = None,
    output: str | Path | None = None,
) -> Coverage:
    """Count photos by area, year, hour and contributor, with no model and no download of photos.

    `inputs` and `columns` are those of `scan`; `areas` and `id_column` those of `census`. A local photo is
    opened only if no manifest gives its position and time. `output` is a file for the table of areas.
    """
    sources = [inputs] if isinstance(inputs, str | Path) else list(inputs)
    if output is not None:
        table_format(output)
    require_new_file(output, *sources, areas)
    check_areas(areas, id_column)
    photos, left_out = _photos(sources, columns)
    lat, lon = photos.lat.to_numpy(), photos.lon.to_numpy()
    table, row, areas_name = lay_out(areas, lat, lon, np.ones(len(photos)), id_column=id_column)
    ledger = {
        "in_areas": int((row >= 0).sum()),
        "outside_areas": int(((row < 0) & ~np.isnan(lat)).sum()),
        "unplaced": int(np.isnan(lat).sum()),
        **{name: left_out[name] for name in ("unreadable", "not_photos")},
    }
    located = photos.assign(row=row, site=site_numbers(lat, lon))[row >= 0]
    table = table[["area", "geometry"]].join(_by_area(located, len(table)))
    years, hours = (photos[name].value_counts().sort_index() for name in ("year", "hour"))
    result = Coverage(ledger, years, hours, photos.creator.value_counts(), table)
    if output is not None:
        provenance = {"carcensus": __version__, "areas": areas_name}
        metadata = {"ledger": ledger, "columns": column_dictionary(table), "provenance": provenance}
        write_table(table, output, metadata=metadata)
    return result


def _photos(sources: list[str | Path], columns: Mapping[str, str] | None) -> tuple[pd.DataFrame, Counter]:
    rows: list[tuple] = []
    left_out: Counter[str] = Counter()
    with track("Reading positions", None) as advance:
        for item in list_inputs(sources, columns=columns):
            if item.media != "photo":
                left_out["not_photos"] += 1
                continue
            try:
                facts = _capture(item)
            except InputError:
                left_out["unreadable"] += 1
                continue
            when = facts.taken_at
            rows.append((facts.lat, facts.lon, when and when.year, when and when.hour, facts.creator))
            advance(1)
    if not rows:
        raise InputError(f"there is no readable photo in {', '.join(map(str, sources[:3]))}")
    types = {"lat": float, "lon": float, "year": "Int64", "hour": "Int64", "creator": "str"}
    return pd.DataFrame(rows, columns=list(types)).astype(types), left_out


def _capture(item: Input) -> Capture:
    listed = item.capture
    is_remote = "://" in item.path and not item.path.startswith("file://")
    if is_remote or (listed.lat is not None and listed.taken_at):
        return listed
    return listed.completed_by(read_capture(read_bytes(item)))


def _by_area(photos: pd.DataFrame, n_areas: int) -> pd.DataFrame:
    areas = photos.groupby("row")
    table = areas.agg(n_images=("site", "size"), n_sites=("site", "nunique"))
    table = table.reindex(range(n_areas), fill_value=0)
    by_creator = photos.groupby(["row", "creator"]).size().groupby("row")
    return table.assign(
        first_year=areas.year.min(),
        last_year=areas.year.max(),
        n_creators=by_creator.size().astype("Int64"),
        top_creator_share=by_creator.max() / by_creator.sum(),
    )
