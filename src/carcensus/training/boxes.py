"""The detector run over pictures whose vehicles are known, to measure it or fit it to their camera."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carcensus.errors import InputError
from carcensus.imagery.inputs import read_bytes
from carcensus.imagery.photos import load_frame
from carcensus.parallel import map_in_order
from carcensus.progress import note, track
from carcensus.training.boxed import BoxedPicture
from carcensus.training.detector_fit import MIN_BOXES, fit_detector_calibration
from carcensus.training.examples import fingerprint
from carcensus.training.metrics import average_precision, calibration_error, matches, reliability
from carcensus.training.scoring import SIZE_BANDS_PX
from carcensus.vision.detections import MIN_NAMED_PX, Detections, box_sizes, iou
from carcensus.vision.detector import MIN_P, calibrated
from carcensus.vision.pack import Pack
from carcensus.vision.recogniser import Recogniser

CLEAR_P = 0.9
VIEWS_A_PICTURE, MAX_VIEWS = 4, 1500
"""Each view takes 2.2 MB of memory."""


@dataclass(frozen=True)
class Proposed:
    picture: BoxedPicture
    proposals: Detections
    """With raw scores, in the pixels of the picture's own boxes."""
    fingerprint: int


def propose_boxes(pictures: Sequence[BoxedPicture], recogniser: Recogniser) -> list[Proposed]:
    """The detector's boxes for each picture that can be read."""

    def propose(picture: BoxedPicture) -> Proposed | str:
        try:
            pixels = load_frame(read_bytes(str(picture.path))).pixels
        except InputError as error:
            return f"{picture.path}: {error}"
        found = recogniser.detector.propose(pixels)
        boxes = found.boxes * np.tile(np.divide(picture.size, pixels.size), 2).astype(np.float32)
        return Proposed(picture, replace(found, boxes=boxes), fingerprint(pixels))

    recogniser.detector.load()
    results = []
    with track("Detecting", len(pictures)) as advance:
        for result in map_in_order(propose, pictures, workers=recogniser.workers):
            results.append(result)
            advance(1)
    failures = [result for result in results if isinstance(result, str)]
    if len(failures) == len(results):
        raise InputError(f"No picture can be read. The first is {failures[0]}")
    if failures:
        note(f"{len(failures):,} boxed pictures cannot be read and are left out, such as {failures[0]}")
    return [result for result in results if isinstance(result, Proposed)]


def unfit_for_fitting(proposed: Sequence[Proposed], recogniser: Recogniser) -> str | None:
    """Why these boxes would harm the detector, if they would."""
    if (known := sum(len(one.picture.boxes) for one in proposed)) < MIN_BOXES:
        return f"it takes at least {MIN_BOXES} boxed vehicles, and there are {known}"
    clear = [
        found[(found.p_car >= CLEAR_P) & (found.size_px >= MIN_NAMED_PX)]
        for found in _detections(proposed, recogniser)
    ]
    missed = np.concatenate(
        [matches(found, one.picture.boxes) < 0 for found, one in zip(clear, proposed, strict=True)]
    )
    if missed.sum() > len(missed) / 3:
        return (
            f"{missed.mean():.0%} of the clearest vehicles have no box. Every vehicle in a picture "
            "needs one, as [left, top, width, height] in pixels"
        )
    return None


def train_detector(
    start: Recogniser,
    pictures: Sequence[BoxedPicture],
    location_prior: bool,
    *,
    steps: int,
    seed: int,
    checkpoint: Path,
) -> Pack:
    """The pack with its light head trained on three quarters of the pictures, and calibrated on the rest."""
    from carcensus.training import dense_fit

    order = np.random.default_rng(seed).permutation(len(pictures))
    held_out, rest = ([pictures[row] for row in rows] for rows in np.split(order, [len(order) // 4]))
    if (known := sum(len(picture.boxes) for picture in held_out)) < MIN_BOXES:
        raise InputError(
            f"Training the detector takes about {4 * MIN_BOXES} boxed vehicles or more, so that the "
            f"quarter of the pictures held out for calibration has {MIN_BOXES}; it has {known}"
        )
    views = dense_fit.mapped_views(
        rest, min(VIEWS_A_PICTURE * len(rest), MAX_VIEWS, steps * dense_fit.BATCH), seed=seed
    )
    head = dense_fit.fit_dense_head(
        views, steps=steps, start=start.pack.part("detector"), seed=seed, checkpoint=checkpoint
    )
    pack = start.pack.with_part("detector", head)
    for quality in start.qualities:
        proposed = propose_boxes(held_out, start.with_pack(pack, quality=quality))
        pack = calibrate_detector(pack, proposed, quality=quality, location_prior=location_prior)
    return pack


def calibrate_detector(
    pack: Pack, proposed: Sequence[Proposed], *, quality: str, location_prior: bool
) -> Pack:
    """The pack with its detector calibrated on these pictures."""
    calibration = fit_detector_calibration(
        [one.proposals for one in proposed], [one.picture for one in proposed], location_prior=location_prior
    )
    return pack.with_part(f"{quality}_detector_calibration", calibration)


def score_detector(proposed: Sequence[Proposed], recogniser: Recogniser) -> dict[str, Any]:
    """Average precision, overall and by size, and how well P(car) is calibrated."""
    found = _detections(proposed, recogniser)
    truths = [one.picture.boxes for one in proposed]
    sizes = box_sizes(np.concatenate(truths))
    p = np.concatenate([detections.p_car for detections in found])
    hits = np.concatenate([matches(*pair) >= 0 for pair in zip(found, truths, strict=True)])
    return {
        "average_precision": average_precision(found, truths),
        "by_size": [
            {
                "size_px": name,
                "n": n,
                "average_precision": average_precision(found, truths, sizes_px=(low, high)),
            }
            for name, (low, high) in SIZE_BANDS_PX.items()
            if (n := int(((sizes >= low) & (sizes < high)).sum()))
        ],
        "calibration_error": calibration_error(p, hits) if len(p) else None,
        "reliability": reliability(p, hits),
    }


def _detections(proposed: Sequence[Proposed], recogniser: Recogniser) -> list[Detections]:
    """What a scan would keep of the proposals."""
    calibration = recogniser.pack.part(f"{recogniser.quality}_detector_calibration")
    found = [
        replace(one.proposals, p_car=calibrated(one.proposals, one.picture.size, calibration))
        for one in proposed
    ]
    return [detections[detections.p_car >= MIN_P] for detections in found]


def measured_overlaps(proposed: Sequence[Proposed]) -> NDArray[np.float32]:
    """The IoU of each true box that was found with the detection that claimed it."""
    overlaps = [np.zeros(0, np.float32)]
    for one in proposed:
        claimed = matches(one.proposals, one.picture.boxes)
        overlaps.append(iou(one.proposals.boxes, one.picture.boxes)[claimed >= 0, claimed[claimed >= 0]])
    return np.concatenate(overlaps)
