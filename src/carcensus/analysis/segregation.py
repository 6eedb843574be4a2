"""Do like cars cluster? Moran's I for a whole place, and Getis-Ord hot spots within it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from carcensus import __version__
from carcensus.analysis import area_table
from carcensus.analysis import weights as spatial
from carcensus.analysis.autocorrelation import PERMUTATIONS, Moran, getis_ord, moran, neighbourhoods
from carcensus.analysis.results import Summarised, jsonable, save_result
from carcensus.errors import InputError, require_choice
from carcensus.geo import to_xyz_m
from carcensus.progress import note
from carcensus.survey.store import Survey, open_survey
from carcensus.tables.columns import find_column
from carcensus.tables.identifiers import area_ids, find_id_column
from carcensus.tables.write import table_format, write_table

Source: TypeAlias = Survey | str | Path | pd.DataFrame

DEFAULT_VALUE = "mean_price_usd"
DEFAULT_CELL_M = 25.0
PRICE_CAP_QUANTILE = 0.99
"""A survey's prices are capped here. One supercar among thousands of cars would hold most of the variance."""
MAX_EXACT_SITES = 50_000
MAX_PERMUTATIONS = 99_999
COLUMNS = {
    "site": "The site's number, as in an exported weights file.",
    "value": "The mean of the site's points, each vehicle weighted by P(car).",
    "n_points": "Vehicles or rows pooled into the site.",
    "g": "Getis-Ord Gi or Gi*: the neighbourhood's weighted share of the total.",
    "z": "Its z-score.",
    "p_value": "Two-sided, before any correction.",
    "q_value": "The p-value under false-discovery control (Benjamini-Hochberg).",
    "label": "hot, cold, not significant, or no neighbours.",
}


@dataclass(frozen=True)
class Segregation(Summarised):
    """Moran's I over `n` sites. `hot_spots` has a row per site; `scales` and `ranking` may be empty."""

    value: str
    n: int
    moran_i: float
    p_value: float
    expected_i: float
    z_score: float
    p_method: str
    weights: str
    cell_m: float
    n_points: int
    n_left_out: int
    n_islands: int
    n_hot: int
    n_cold: int
    statistic: str
    fdr: float
    seed: int
    scales: pd.DataFrame = field(repr=False)
    ranking: pd.DataFrame = field(repr=False)
    hot_spots: pd.DataFrame = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the table of sites."""
        return dict(jsonable({f.name: getattr(self, f.name) for f in fields(self) if f.name != "hot_spots"}))

    def summary(self) -> pd.DataFrame:
        names = ["n", "moran_i", "p_value", "n_hot", "n_cold", "weights"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}], index=[self.value])


@dataclass(frozen=True)
class _Test:
    """How points become sites, and sites a Moran's I."""

    kind: str
    size: float
    cell_m: float
    standardise: bool
    exact: bool
    permutations: int
    seed: int

    def sites(self, points: pd.DataFrame) -> pd.DataFrame:
        """Pool points into cells, or with no cells those at one position: no weight can span 0 m."""
        if self.kind in ("queen", "rook"):
            return points.drop(columns=["weight", "name"]).assign(n_points=1).reset_index(drop=True)
        lat, lon = points["lat"].to_numpy(), points["lon"].to_numpy()
        if self.cell_m:
            lat, lon = spatial.cell_centres(lat, lon, self.cell_m)
        # Positions that agree to a hundredth of a millimetre differ only by rounding.
        site = pd.factorize(lat.round(10) + 1j * lon.round(10))[0]
        first, weight = np.unique(site, return_index=True)[1], points["weight"].to_numpy()
        value = np.bincount(site, weight * points["value"]) / np.bincount(site, weight)
        sites = pd.DataFrame(
            {"lat": lat[first], "lon": lon[first], "value": value, "n_points": np.bincount(site)}
        )
        own = points.filter(["area", "geometry"]).reset_index(drop=True)
        return sites.join(own) if len(sites) == len(points) and not self.cell_m else sites

    def links(self, sites: pd.DataFrame) -> spatial.Weights:
        if self.kind in ("queen", "rook"):
            return spatial.contiguity(sites["geometry"].to_numpy(), rook=self.kind == "rook")
        xyz_m = to_xyz_m(sites["lat"], sites["lon"])
        if self.kind == "band":
            return spatial.distance_band(xyz_m, self.size)
        if self.kind == "knn":
            return spatial.nearest_neighbours(xyz_m, int(self.size))
        return spatial.AllPairs(xyz_m, exact=self.exact or len(sites) <= MAX_EXACT_SITES)

    def scaled(self, links: spatial.Weights) -> spatial.Weights:
        return (
            links
            if isinstance(links, spatial.AllPairs) or not self.standardise
            else spatial.row_standardised(links)
        )

    def figures(self, points: pd.DataFrame, what: str) -> dict[str, float]:
        """One row of a ranking or of a table of scales; without I where the test is impossible."""
        sites = self.sites(points)
        try:
            sums = neighbourhoods(sites["value"].to_numpy(), self.scaled(self.links(sites)))
            found = moran(sums, permutations=self.permutations, seed=self.seed)
        except InputError as error:
            note(f"{what}: {error}")
            found = Moran(np.nan, np.nan, np.nan, np.nan, "")
        return {"n": len(sites), "moran_i": found.moran_i, "z_score": found.z_score, "p_value": found.p_value}

    def describe(self, links: spatial.Weights) -> str:
        if isinstance(links, spatial.AllPairs):
            return "inverse squared metres, all pairs" + (
                "" if links.exact else ", distant pairs approximated"
            )
        names = {"band": f"within {self.size:g} m", "knn": f"{self.size:g} nearest neighbours"}
        scale = "row-standardised" if self.standardise else "binary"
        return f"{names.get(self.kind, f'{self.kind} contiguity')}, {scale}"


def segregation(
    source: Source | Sequence[Source],
    *,
    value: str | None = None,
    weights: str | None = None,
    output: str | Path | None = None,
    cell_m: float | None = None,
    scales_m: Sequence[float] = (),
    by: str | None = None,
    binary: bool = False,
    exact: bool = False,
    statistic: str = "gi*",
    fdr: float = 0.05,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    weights_output: str | Path | None = None,
    fleet: str | Path | None = None,
    survey: Survey | str | Path | None = None,
) -> Segregation:
    """Measure how far a value clusters in space, and find where.

    Parameters
    ----------
    source
        A survey, a table with `lat` and `lon`, or a file of polygons. Several are also ranked one by one.
    value
        The column to test: by default the resale price, or a table's only column of numbers.
        A survey's prices are capped at their 99th percentile, except under the "paper" weights.
    weights
        "inverse-square" (the default for points) pools points into cells and weighs all pairs by 1/d².
        "paper" does not pool, and takes every sighting of a survey at its camera, as Gebru et al. do.
        Also "band:METRES", "knn:K", and for polygons "queen" (their default) or "rook".
    output
        A file for the table of sites and hot spots.
    cell_m, scales_m
        The side of the cells, 25 m by default and 0 for none; and more sides at which to report I.
    by
        Rank the groups in this column, such as cities.
    binary
        Do not row-standardise band, neighbour or contiguity weights.
    exact
        Sum all pairs exactly even past 50,000 sites, where distant pairs are otherwise approximated.
    statistic, fdr
        "gi*" or "gi" for hot spots, and the false-discovery rate at which they are called.
    permutations, seed
        Of the test of I.
    weights_output
        A .gal or .gwt file for the weights.
    fleet
        The prior under which a survey's vehicles are priced.
    survey
        Whose report shows the result. By default the source, or the survey that a census came from.
    """
    sources = [source] if isinstance(source, Survey | str | Path | pd.DataFrame) else list(source)
    require_choice("statistic", statistic, ("gi*", "gi"))
    for rule, holds in {
        "give at least one survey or table": sources,
        f"fdr must lie between 0 and 1; got {fdr}": 0 < fdr < 1,
        f"permutations must be from 19 to {MAX_PERMUTATIONS:,}": 19 <= permutations <= MAX_PERMUTATIONS,
        f"the seed must be 0 or more; got {seed}": seed >= 0,
    }.items():
        if not holds:
            raise InputError(rule)
    if output is not None:
        table_format(output)
        area_table.require_new_file(output, *sources)
    survey = open_survey(survey) if survey else None
    kind, size = spatial.parse_weights(weights) if weights else (None, 0.0)
    parts = [_points(each, value, by, fleet, paper=kind == "paper") for each in sources]
    everything = pd.concat(
        part if by else part.assign(name=_name(each, number))
        for number, (each, part) in enumerate(zip(sources, parts, strict=True), 1)
    )
    points = everything.dropna(subset=["lat", "value"])
    if points.empty:
        raise InputError("no row has both a position and a value, so there is no clustering to measure")
    if n_left_out := len(everything) - len(points):
        note(f"{n_left_out:,} of {len(everything):,} rows lack a position or a value and are left out.")
    polygons = all("geometry" in part for part in parts)
    kind = kind or ("queen" if polygons else "inverse-square")
    _check_options(kind, polygons, cell_m, scales_m, binary=binary, exact=exact)
    if cell_m is None:
        cell_m = 0.0 if polygons or kind == "paper" else DEFAULT_CELL_M
    test = _Test(kind, size, cell_m, not binary, exact, permutations, seed)
    sites = test.sites(points)
    links = test.links(sites)
    sums = neighbourhoods(sites["value"].to_numpy(), links)
    scaled = test.scaled(links)
    found = moran(
        sums if scaled is links else neighbourhoods(sites["value"].to_numpy(), scaled),
        permutations=permutations,
        seed=seed,
    )
    if abs(found.moran_i) > 1:
        note(
            "I lies outside -1 to 1 because a few pairs carry most of the weight. Pool the points into cells."
        )
    spots = _hot_spots(sites, getis_ord(sums, star=statistic == "gi*"), sums.total == 0, fdr)
    groups = points.groupby("name", sort=False) if by or len(sources) > 1 else []
    ranking = pd.DataFrame([{"name": name, **test.figures(group, name)} for name, group in groups])
    labels = spots["label"].value_counts()
    result = Segregation(
        value=parts[0].attrs["value"],
        n=len(sites),
        **asdict(found),
        weights=test.describe(links),
        cell_m=cell_m,
        n_points=len(points),
        n_left_out=n_left_out,
        n_islands=int(labels["no neighbours"]),
        n_hot=int(labels["hot"]),
        n_cold=int(labels["cold"]),
        statistic=statistic,
        fdr=fdr,
        seed=seed,
        scales=pd.DataFrame(
            [{"scale_m": m, **replace(test, cell_m=m).figures(points, f"{m:g} m")} for m in scales_m]
        ),
        ranking=ranking.sort_values("moran_i", ascending=False, ignore_index=True)
        if len(ranking)
        else ranking,
        hot_spots=spots,
    )
    if weights_output is not None:
        spatial.write_weights(scaled, Path(weights_output))
    _keep(result, output, survey or (parts[0].attrs["survey"] if len(parts) == 1 else None))
    return result


def _name(source: Source, number: int) -> str:
    return f"table {number}" if isinstance(source, pd.DataFrame) else str(getattr(source, "location", source))


def _points(
    source: Source, value: str | None, by: str | None, fleet: str | Path | None, *, paper: bool
) -> pd.DataFrame:
    """lat, lon, value and weight; `name` if grouped; `area` and `geometry` for polygons."""
    if isinstance(source, Survey) or (
        not isinstance(source, pd.DataFrame) and (Path(source).is_dir() or "://" in str(source))
    ):
        from carcensus.analysis.sites import site_values

        if by:
            raise InputError("a survey has no columns to group by; give one survey for each city")
        points = site_values(
            source, value or DEFAULT_VALUE, fleet=fleet, recipe="paper" if paper else "default"
        )
        if "price" in (value or DEFAULT_VALUE) and not paper and not str(value).startswith("share_"):
            points["value"] = points["value"].clip(upper=points["value"].quantile(PRICE_CAP_QUANTILE))
        points.attrs = {"value": value or DEFAULT_VALUE, "survey": open_survey(source)}
        return points
    if fleet is not None:
        raise InputError("a fleet applies only to a survey, not to a table")
    table = area_table.load_table(
        source, expect=("lat", "lon", "latitude", "longitude", value or DEFAULT_VALUE)
    )
    lat, lon = area_table.positions(table, required=True)
    name = (
        find_column(table, value)
        if value
        else find_column(table, DEFAULT_VALUE, "value", "price", required=False)
    )
    name = name or area_table.only_column(table, area_table.measurement_columns(table), "--value")
    numbers = area_table.published_numbers(table[name])[0]
    points = pd.DataFrame({"lat": lat, "lon": lon, "value": numbers, "weight": 1.0})
    if by:
        points["name"] = table[find_column(table, by)].astype("str").fillna("(none)").to_numpy()
    shapes = area_table.shapes(table)
    if shapes is not None and table.geom_type.dropna().str.endswith("Polygon").all():
        points["geometry"] = shapes
        if identifier := find_id_column(table):
            points["area"] = area_ids(table[identifier]).to_numpy()
    points.attrs = {"value": name, "survey": area_table.source_survey(table)}
    return points


def _check_options(
    kind: str, polygons: bool, cell_m: float | None, scales_m: Sequence[float], *, binary: bool, exact: bool
) -> None:
    all_pairs, contiguous = kind in ("inverse-square", "paper"), kind in ("queen", "rook")
    if contiguous and not polygons:
        raise InputError(f"{kind} weights need a file of polygons, such as a census in .gpkg")
    if (contiguous or kind == "paper") and (cell_m or scales_m):
        raise InputError(f"{kind} weights use no cells; for cells or scales, use inverse-square, band or knn")
    if binary and all_pairs:
        raise InputError("inverse-square weights cannot be binary; use band:METRES or knn:K")
    if exact and not all_pairs:
        raise InputError(f"{kind} weights are always exact")
    if any(not 1 <= side <= 1e6 for side in (*scales_m, *([cell_m] if cell_m else []))):
        raise InputError("a cell's side must be from 1 to 1,000,000 metres")


def _hot_spots(sites: pd.DataFrame, local: pd.DataFrame, islands: np.ndarray, fdr: float) -> pd.DataFrame:
    significant = local["q_value"] <= fdr
    codes = np.select([islands, significant & (local["z"] > 0), significant], [3, 0, 1], 2)
    label = pd.Categorical.from_codes(codes, ["hot", "cold", "not significant", "no neighbours"])
    spots = pd.concat([sites, local], axis=1).assign(label=label)
    spots.insert(0, "site", spots.index + 1)
    if "geometry" in spots:
        import geopandas as gpd

        return gpd.GeoDataFrame(spots, geometry="geometry", crs=4326)
    return spots


def _keep(result: Segregation, output: str | Path | None, survey: Survey | str | Path | None) -> None:
    if output is not None:
        metadata = {"segregation": result.to_dict(), "columns": COLUMNS, "carcensus": __version__}
        write_table(result.hot_spots, output, metadata=metadata)
    if survey is not None:
        called = result.hot_spots[result.hot_spots["label"].isin(["hot", "cold"])]
        spots = {name: called[name] for name in ("lat", "lon", "z", "label")}
        save_result(survey, f"segregation-{result.value}", result.to_dict() | {"hot_spots": spots})
