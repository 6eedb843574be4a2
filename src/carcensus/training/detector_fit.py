"""Fitting the detector's location prior and its calibration to one kind of camera, as Gebru et al. do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.isotonic import IsotonicRegression

from carcensus.errors import InputError
from carcensus.training.boxed import BoxedPicture
from carcensus.training.metrics import average_precision, matches
from carcensus.vision.detections import Detections
from carcensus.vision.detector import PRIOR_BINS, calibrated, prior_bins
from carcensus.vision.networks.hub import Weights

PRIOR_WEIGHTS = (0, 0.01, 0.02, 0.04, 0.08, 0.16)
MIN_BOXES = 20


def fit_detector_calibration(
    proposals: Sequence[Detections], pictures: Sequence[BoxedPicture], *, location_prior: bool = True
) -> Weights:
    """A pack's `fast_` or `best_detector_calibration`, from the boxes of `Detector.propose`."""
    if (known := sum(len(picture.boxes) for picture in pictures)) < MIN_BOXES:
        raise InputError(
            f"Calibrating the detector takes at least {MIN_BOXES} labelled vehicles; got {known}"
        )
    calibration = {"location_prior": _weighted_prior(proposals, pictures)} if location_prior else {}
    rescored = [
        _rescored(found, picture, calibration) for found, picture in zip(proposals, pictures, strict=True)
    ]
    scores = np.concatenate([found.p_car for found in rescored]).astype(float)
    hits = np.concatenate([matches(found, p.boxes) >= 0 for found, p in zip(rescored, pictures, strict=True)])
    if not hits.any():
        raise InputError(
            "The detector finds none of the labelled vehicles; check that the boxes fit the pictures"
        )
    fitted = IsotonicRegression(y_min=0, y_max=1).fit_transform(scores, hits)
    # A line through the middle of each step has no ties, so calibration keeps the boxes' order.
    levels, step = np.unique(fitted.round(4), return_inverse=True)
    middles = np.bincount(step, scores) / np.bincount(step)
    return calibration | {"scores": middles.astype(np.float32), "p_car": levels.astype(np.float32)}


def _rescored(found: Detections, picture: BoxedPicture, calibration: Weights) -> Detections:
    return replace(found, p_car=calibrated(found, picture.size, calibration))


def _log_prior(pictures: Sequence[BoxedPicture]) -> np.ndarray:
    counts = np.ones((PRIOR_BINS,) * 3)
    for picture in pictures:
        np.add.at(counts, prior_bins(picture.boxes, picture.size), 1)
    return np.log(counts / counts.sum()).astype(np.float32)


def _weighted_prior(proposals: Sequence[Detections], pictures: Sequence[BoxedPicture]) -> np.ndarray:
    """Each half of the pictures is scored under the other half's prior, so the weight is not flattered."""
    priors = [_log_prior(pictures[1::2]), _log_prior(pictures[::2])]

    def precision(weight: float) -> float:
        rescored = [
            _rescored(found, picture, {"location_prior": weight * priors[row % 2]})
            for row, (found, picture) in enumerate(zip(proposals, pictures, strict=True))
        ]
        return average_precision(rescored, [picture.boxes for picture in pictures], sizes_px=(0, np.inf))

    return max(PRIOR_WEIGHTS, key=precision) * _log_prior(pictures)
