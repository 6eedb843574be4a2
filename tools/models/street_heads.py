"""The heads of the `street` pack, fitted on embeddings by both qualities so that they serve either."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import parse_label
from carcensus.training.classes import candidates, likeliest_candidate
from carcensus.training.fit_heads import fit_calibration, fit_classes, refit_head
from carcensus.vision.detections import COLOURS
from carcensus.vision.heads import SUBJECTS, linear
from carcensus.vision.pack import Pack
from carcensus.vision.prompts import class_vectors
from carcensus.vision.recogniser import QUALITIES

PROMPT_BIAS_SHARE = 0.15
PLAUSIBLE_SHARE = 0.3
UNLABELLED_WEIGHT = 0.1
COLOUR_STIFFNESS = 0.003
NIGHT_SKY, DAY_SKY = 45, 110
"""Brightness of a frame's upper part, of 255. Frames between the two are left out."""


@dataclass(frozen=True)
class Embedded:
    """Labels and embeddings, row for row. The labels' `quality` says which encoder made each."""

    labels: pd.DataFrame
    vectors: NDArray[np.float32]

    def __getitem__(self, rows: NDArray | pd.Series) -> "Embedded":
        return Embedded(self.labels[np.asarray(rows)], self.vectors[np.asarray(rows)])

    def __add__(self, other: "Embedded") -> "Embedded":
        labels = pd.concat([self.labels, other.labels], ignore_index=True)
        return Embedded(labels, np.vstack([self.vectors, other.vectors]))


def with_classes(
    pack: Pack, catalog: Catalog, clean: Embedded, degraded: Embedded, street: Embedded, recent: Embedded
) -> Pack:
    """The labelled cars end in 2012, so `street` and `recent` cars are held to the prompts' answers."""
    fit = partial(fit_classes, unlabelled=(street + recent).vectors)
    pack = pack.with_part("classes", {"typical_car": PROMPT_BIAS_SHARE * street.vectors.mean(axis=0)})
    clean, degraded = _classified(catalog, clean), _classified(catalog, degraded)
    # Most cars on a street have no training photos, so calibrate with half of the makes left untrained.
    half = clean[catalog.codes["make"][clean.labels.class_row] % 2 == 0]
    trial = fit(pack, catalog, half.vectors, half.labels.class_row.to_numpy())
    for quality in QUALITIES:
        own, part = degraded[degraded.labels.quality == quality], f"{quality}_calibration"
        sizes_px, rows = own.labels.size_px.to_numpy(), own.labels.class_row.to_numpy()
        fitted = fit_calibration(trial, catalog, own.vectors, sizes_px, rows, quality=quality)
        pack = pack.with_part(part, fitted.part(part))
    every = clean + degraded[~degraded.labels.spoilt]
    return fit(pack, catalog, every.vectors, every.labels.class_row.to_numpy())


def _classified(catalog: Catalog, cars: Embedded) -> Embedded:
    names = pd.DataFrame([parse_label(catalog, name) for name in cars.labels.class_name])
    exact, any_body = (
        likeliest_candidate(candidates(catalog, wanted), cars.vectors, class_vectors(catalog))
        for wanted in (names, names.assign(body=None))
    )
    rows = np.where(exact >= 0, exact, any_body)
    return Embedded(cars.labels.assign(class_row=rows), cars.vectors)[rows >= 0]


def with_colours(pack: Pack, coloured: Embedded, unlabelled: Embedded) -> Pack:
    """The labelled photos lack grey and orange, and their pink ones are the blurriest.

    So other cars, street crops among them, must keep one of the colours that the prompts find plausible.
    """
    head = pack.part("colour")
    p = softmax(linear(head, unlabelled.vectors), axis=1)
    labelled = coloured.labels.colour.to_numpy(str)[:, None] == COLOURS
    allowed = np.vstack([labelled, p >= PLAUSIBLE_SHARE * p.max(axis=1, keepdims=True)])
    weights = np.r_[np.ones(len(labelled)), np.full(len(p), UNLABELLED_WEIGHT)]
    vectors = (coloured + unlabelled).vectors
    fitted = refit_head(head, vectors, allowed, weights=weights, stiffness=COLOUR_STIFFNESS)
    return pack.with_part("colour", fitted)


def with_night(pack: Pack, street: Embedded, posed: Embedded) -> Pack:
    """Posed photos count as day, so that a black car in a dark studio keeps its colour."""
    every = street[~street.labels.sky.between(NIGHT_SKY, DAY_SKY)] + posed
    night = (every.labels.sky < NIGHT_SKY).to_numpy()
    against_day = {name: np.concatenate([values, 0 * values]) for name, values in pack.part("night").items()}
    fitted = refit_head(against_day, every.vectors, np.column_stack([night, ~night]), stiffness=0.1)
    return pack.with_part("night", {name: values[:1] - values[1:] for name, values in fitted.items()})


def with_subjects(pack: Pack, street: Embedded, cars: Embedded, backgrounds: Embedded) -> Pack:
    head, (car, truck, other) = pack.part("subject"), map(SUBJECTS.index, ("car", "truck", "other"))
    vectors = np.vstack([street.vectors, cars.vectors, backgrounds.vectors])
    rows = np.r_[street.labels.kind, [car] * len(cars.vectors), [other] * len(backgrounds.vectors)]
    # The labels call many pickups and vans trucks, which here are cars.
    kept = (rows != truck) | (linear(head, vectors).argmax(axis=1) != car)
    right, weights = np.eye(len(SUBJECTS), dtype=bool)[rows], np.where(rows == car, 0.3, 1)
    return pack.with_part(
        "subject", refit_head(head, vectors[kept], right[kept], weights=weights[kept], stiffness=0.1)
    )
