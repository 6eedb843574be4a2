"""The measures that evaluations and benchmarks share."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from carcensus.vision.detections import MIN_NAMED_PX, Detections, box_sizes, iou

MATCH_IOU = 0.5
CALIBRATION_BINS = 10


def names_match(first: object, second: object) -> bool:
    """Whether one name begins with the other, counting only letters and digits."""
    if not isinstance(first, str) or not isinstance(second, str):
        return False
    ours, theirs = (
        re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower()) for name in (first, second)
    )
    return bool(ours and theirs) and (ours.startswith(theirs) or theirs.startswith(ours))


def calibration_error(p: ArrayLike, right: ArrayLike) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over ten bins."""
    bins = reliability(p, right)
    return float(
        np.average([abs(one["p"] - one["accuracy"]) for one in bins], weights=[one["n"] for one in bins])
    )


def reliability(p: ArrayLike, right: ArrayLike) -> list[dict[str, float]]:
    """For each tenth of the probabilities' range that holds any: their number, mean and accuracy."""
    p, right = np.asarray(p, float), np.asarray(right, float)
    bins = np.minimum(p * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    members = [bins == number for number in np.unique(bins)]
    return [{"n": int(rows.sum()), "p": p[rows].mean(), "accuracy": right[rows].mean()} for rows in members]


def matches(found: Detections, truth: NDArray) -> NDArray[np.intp]:
    """For each detection the true box that it claims, or -1. Higher scores claim first."""
    overlaps, claimed = iou(found.boxes, truth), np.full(len(found), -1)
    for row in np.argsort(-found.p_car, kind="stable") if len(truth) else []:
        if overlaps[row].max() >= MATCH_IOU:
            claimed[row] = overlaps[row].argmax()
            overlaps[:, claimed[row]] = 0
    return claimed


def average_precision(
    found: Sequence[Detections],
    truths: Sequence[NDArray],
    *,
    sizes_px: tuple[float, float] = (MIN_NAMED_PX, np.inf),
) -> float:
    """AP at IoU 0.5 over pictures, as one class; NaN if no true box has a size within `sizes_px`.

    True boxes of other sizes are ignored, with their detections, as are unmatched detections of other sizes.
    """

    def counted(boxes: NDArray) -> NDArray[np.bool_]:
        return (box_sizes(boxes) >= sizes_px[0]) & (box_sizes(boxes) < sizes_px[1])

    scores, hits, total = [], [], 0
    for detections, truth in zip(found, truths, strict=True):
        claimed = matches(detections, truth)
        kept = counted(detections.boxes)
        kept[claimed >= 0] = counted(truth)[claimed[claimed >= 0]]
        scores.append(detections.p_car[kept])
        hits.append(claimed[kept] >= 0)
        total += int(counted(truth).sum())
    if not total:
        return float("nan")
    ranked = np.concatenate(hits)[np.argsort(-np.concatenate(scores), kind="stable")]
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][ranked].sum() / total)
