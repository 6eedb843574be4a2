"""From a survey's vehicles to a row of estimates for each area."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from carcensus.analysis.features import BOUNDS
from carcensus.analysis.measures import Measures, mean_of
from carcensus.analysis.mixture import fit_tilt
from carcensus.analysis.sample import Sample
from carcensus.analysis.tally import SITES, TOTAL, intervals, plain_matrix, tally_area, tally_photos
from carcensus.parallel import map_in_order
from carcensus.progress import track
from carcensus.survey.evidence import read_evidence

AREAS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Tallies:
    """The sums of each area, in the layout of `tally`."""

    vehicles: NDArray[np.float64]
    photos: NDArray[np.float64]
    n_sites: NDArray[np.integer]
    by_class: NDArray[np.float64]
    """Expected vehicles of each class, in all areas together."""

    def pooled(self, parent: NDArray[np.integer], n_parents: int) -> "Tallies":
        """Add up the areas of each parent. An area whose parent is -1 is left out."""
        kept = np.flatnonzero(parent >= 0)
        adder = sparse.csr_array((np.ones(len(kept)), (parent[kept], kept)), shape=(n_parents, len(parent)))
        vehicles, photos, n_sites = (
            (adder @ sums.reshape(len(sums), -1)).reshape(n_parents, *sums.shape[1:])
            for sums in (self.vehicles, self.photos, self.n_sites)
        )
        return Tallies(vehicles, photos, n_sites, self.by_class)


def tally_survey(
    sample: Sample, area_of_vehicle: NDArray, area_of_frame: NDArray, n_areas: int, *, fit: bool
) -> Tallies:
    """Sum the vehicles and frames whose area is not -1. With `fit`, each area's mix of classes is fitted."""
    frames, sightings = sample.grouping.frames, sample.grouping.sightings
    shown = np.flatnonzero(area_of_frame >= 0)
    site = frames.site.to_numpy()
    photos = shown[frames.media.take(shown) != "footage"]
    cars = np.bincount(sightings.frame, sightings.p_car, len(frames))
    photo_sums = tally_photos(area_of_frame[photos], site[photos], cars[photos], n_areas)

    rows = np.flatnonzero(area_of_vehicle >= 0).astype(np.int32)
    keys = (
        area_of_vehicle[rows].astype(np.int64) << 32 | site[sample.grouping.vehicles.frame.to_numpy()[rows]]
    )
    rows = rows[np.argsort(keys, kind="stable")]
    keys = pd.unique(np.concatenate([keys, area_of_frame[shown].astype(np.int64) << 32 | site[shown]]))
    n_sites = np.bincount(keys >> 32, minlength=n_areas)
    starts = np.searchsorted(area_of_vehicle[rows], np.arange(n_areas + 1)).tolist()

    vehicles, evidence = sample.vehicles(rows), read_evidence(sample.grouping, rows)
    priors, matrix = sample.priors, plain_matrix(sample.measures)
    if fit:
        priors = priors.tilted(fit_tilt(evidence, vehicles, priors, 0, len(rows)))
    sums, by_class = np.zeros((n_areas, SITES + 1, len(matrix.base))), np.zeros(priors.classes.shape[1])

    def tally(area: int) -> NDArray[np.float64]:
        span, classes = (starts[area], starts[area + 1]), np.zeros_like(by_class)
        tilt = fit_tilt(evidence, vehicles, priors, *span) if fit else np.ones(priors.cells.shape[1])
        sums[area] = tally_area(evidence, vehicles, priors, tilt, matrix, span, classes)
        return classes

    occupied = np.flatnonzero(np.diff(starts)).tolist()
    with track("Estimating areas", len(occupied)) as advance:
        for classes in map_in_order(tally, occupied):
            by_class += classes
            advance(1)
    return Tallies(sums, photo_sums, n_sites, by_class)


def estimates(tallies: Tallies, sample: Sample, *, fit: bool) -> pd.DataFrame:
    """Sample sizes, then each feature with its interval. An area never visited has no vehicle count."""
    measures, n_areas = sample.measures, len(tallies.n_sites)
    names = ["cars_per_image", *measures.labels]
    values = np.empty((n_areas, len(names), 3))
    values[:, :1] = intervals(tallies.photos, Measures.of([mean_of(names[0], [0])]), np.zeros(1, bool))
    for start in range(0, n_areas, AREAS_AT_ONCE):
        rows = slice(start, start + AREAS_AT_ONCE)
        values[rows, 1:] = intervals(tallies.vehicles[rows], measures, sample.from_classes & fit)
    unrecognised = list(measures.labels).index("share_unrecognised")
    totals = np.where(
        tallies.n_sites[:, None] > 0,
        tallies.vehicles[:, TOTAL, [unrecognised, measures.base[unrecognised]]],
        np.nan,
    )
    sizes = {
        "n_images": tallies.photos[:, TOTAL, 1].astype(int),
        "n_sites": tallies.n_sites.astype(int),
        "n_vehicles": totals[:, 1].round(6),
        "n_recognised": (totals[:, 1] - totals[:, 0]).clip(0).round(6),
    }
    columns = [name + bound for name in names for bound in ("", *BOUNDS)]
    features = pd.DataFrame(values.reshape(n_areas, len(columns)), columns=columns, copy=False)
    return pd.concat([pd.DataFrame(sizes), features], axis=1)


def commonest_models(tallies: Tallies, sample: Sample, count: int = 30) -> dict[str, float]:
    """Shares of the recognised vehicles, by make and model."""
    classes = sample.grouping.survey.catalog.table
    totals = pd.Series(tallies.by_class).groupby(classes.make + " " + classes.model).sum()
    return (totals / totals.sum()).dropna().nlargest(count).to_dict()
