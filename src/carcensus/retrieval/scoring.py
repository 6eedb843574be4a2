"""How well each vehicle fits a query. Scores run from 0 to 1, and a vehicle's total is their product."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from carcensus.catalogs.catalog import Catalog
from carcensus.retrieval.index import Index
from carcensus.retrieval.query import Query
from carcensus.retrieval.vectors import Vectors
from carcensus.vision.detections import COLOURS, KINDS

MISS, YEAR_MISS = 0.05, 0.25
"""What a wrong attribute keeps of a score, so that near misses are ranked too. Years are hard to tell."""
UNKNOWN = 0.25
"""The fit of a colour that cannot be seen, as in infrared footage."""
LOOK_ALIKES = {
    ("silver", "grey"): 0.6, ("silver", "white"): 0.2, ("grey", "black"): 0.2, ("beige", "gold"): 0.5,
    ("beige", "brown"): 0.3, ("beige", "silver"): 0.2, ("gold", "yellow"): 0.3, ("orange", "red"): 0.2,
    ("orange", "yellow"): 0.2, ("purple", "blue"): 0.2, ("pink", "purple"): 0.2, ("pink", "red"): 0.2,
    ("van", "minivan"): 0.5, ("hatchback", "wagon"): 0.3, ("coupe", "convertible"): 0.2,
}  # fmt: skip
LIVERY_WEIGHT = 0.2
EVEN_LIKENESS, LIKENESS_SCALE = 0.33, 0.08
"""In simulated second views, a vehicle's own likeness is mostly above the first figure and others' below."""
TEXT_SCALE = 100.0
"""About the temperature at which SigLIP 2 was trained."""

Rows = NDArray[np.intp]


class Look(NamedTuple):
    """What one vehicle looks like."""

    embedding: NDArray[np.float32]
    livery: NDArray[np.float32]


class Scorer:
    """One query against one index. `text` is the direction, among embeddings, that the free text adds."""

    def __init__(self, index: Index, query: Query, text: NDArray | None, look: Look | None) -> None:
        self.index, self.query, self.text, self.look = index, query, text, look
        self.class_fits = _class_fits(index.survey.catalog, query)

    def totals(self, rows: Rows) -> NDArray[np.float32]:
        totals = np.ones(len(rows), np.float32)
        if self.class_fits:
            fits = [fit.clip(YEAR_MISS if name == "year" else MISS) for name, fit in self.class_fits.items()]
            # Jointly, because a likely Toyota and a likely pickup need not be a likely Toyota pickup.
            totals *= self._expected(np.prod(fits, axis=0), rows)
        for name, scores in self._others(rows).items():
            totals *= MISS + (1 - MISS) * scores if name == "kind" else scores
        return totals

    def parts(self, rows: Rows) -> dict[str, NDArray]:
        """The score of each attribute that was asked for."""
        return {name: self._expected(fit, rows) for name, fit in self.class_fits.items()} | self._others(rows)

    def _expected(self, class_fit: NDArray, rows: Rows) -> NDArray[np.float32]:
        records = self.index.attributes
        return _expected(records["classes"], records["p"], rows, class_fit.astype(np.float32))

    def _others(self, rows: Rows) -> dict[str, NDArray]:
        scores, terms = {}, self.query.terms
        if "colour" in terms:
            fits = _likeness(COLOURS, terms["colour"]).clip(MISS)
            scores["colour"] = _colour_fit(self.index.attributes["colour_p"], rows, fits)
        if "kind" in terms:
            scores["kind"] = _likeness(KINDS, terms["kind"])[self.index.kinds[rows]]
            if "truck" in terms["kind"]:  # as Americans use the word
                pickups = self.index.survey.catalog.table["body"].isin(["pickup"]).to_numpy()
                scores["kind"] = np.maximum(scores["kind"], self._expected(pickups, rows))
        if self.text is not None:
            embeddings = self.index.looks.embeddings
            scores["text"] = _logistic(embeddings.products(TEXT_SCALE * self.text, rows), embeddings, rows)
        if self.look is not None:
            embeddings, liveries = self.index.looks
            likeness = (1 - LIVERY_WEIGHT) * embeddings.cosines(self.look.embedding, rows)
            likeness += LIVERY_WEIGHT * liveries.cosines(self.look.livery, rows)
            scores["look"] = _logistic((likeness - EVEN_LIKENESS) / LIKENESS_SCALE, embeddings, rows)
        return scores


def _logistic(logits: NDArray, embeddings: Vectors, rows: Rows) -> NDArray[np.float32]:
    """Scores from logits, and 0 for a vehicle that has no embedding. SciPy's expit is not vectorised."""
    return (embeddings.length > 0)[rows] / (1 + np.exp(-logits.clip(-80)))


def _class_fits(catalog: Catalog, query: Query) -> dict[str, NDArray]:
    """For each attribute asked for, how well each of the catalog's classes fits."""
    table, fits = catalog.table, {}
    if query.makes:
        fits["make"] = table["make"].isin(query.makes).to_numpy(float)
    if query.models:
        # In "Honda Civic or Toyota", any Toyota will do.
        whole_makes = table["make"].isin(set(query.makes) - {make for make, _ in query.models})
        fits["model"] = (
            pd.MultiIndex.from_frame(table[["make", "model"]]).isin(query.models) | whole_makes
        ).to_numpy(float)
    if query.years:
        (first, last), (start, end) = catalog.years.T, query.years
        shared = np.minimum(last, end) - np.maximum(first, start) + 1
        fits["year"] = np.nan_to_num(
            shared.clip(0) / (np.minimum(last - first, end - start) + 1), nan=UNKNOWN
        )
    if "body" in query.terms:
        codes, bodies = table["body"].factorize()
        fits["body"] = np.append(_likeness(tuple(bodies), query.terms["body"]), UNKNOWN)[codes]
    return fits


def _likeness(values: tuple[str, ...], wanted: list[str]) -> NDArray[np.float32]:
    def alike(first: str, second: str) -> float:
        return (
            float(first == second) or LOOK_ALIKES.get((first, second)) or LOOK_ALIKES.get((second, first), 0)
        )

    return np.array([max(alike(value, each) for each in wanted) for value in values], np.float32)


@njit(cache=True, fastmath=True, nogil=True)
def _expected(classes: NDArray, p: NDArray, rows: Rows, fit: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean fit over each vehicle's classes. Mass outside those listed fits as an average class does."""
    scores, average = np.empty(len(rows), np.float32), fit.mean()
    for at, row in enumerate(rows):
        total = average
        for rank in range(p.shape[1]):
            total += p[row, rank] * (fit[classes[row, rank]] - average)
        scores[at] = min(max(total, 0), 1)
    return scores


@njit(cache=True, fastmath=True, nogil=True)
def _colour_fit(colour_p: NDArray, rows: Rows, fit: NDArray[np.float32]) -> NDArray[np.float32]:
    scores = np.empty(len(rows), np.float32)
    for at, row in enumerate(rows):
        total = np.float32(0)
        for colour in range(len(fit)):
            total += colour_p[row, colour] * fit[colour]
        scores[at] = min(float(total), 1.0) or UNKNOWN
    return scores
