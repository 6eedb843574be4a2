"""From a labelled row to its pixels, and what the recogniser makes of them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from carcensus.errors import InputError
from carcensus.imagery.frame import Frame
from carcensus.imagery.inputs import read_bytes
from carcensus.imagery.photos import load_frame
from carcensus.parallel import map_in_order
from carcensus.progress import note, track
from carcensus.training.labelled import BOX
from carcensus.training.remembered import RememberedEncoder
from carcensus.video.reader import frame_at
from carcensus.vision.detections import DEFAULT_MIN_P, Appearance, box_sizes
from carcensus.vision.recogniser import Recogniser

STREET_SHARE = 0.25
"""A vehicle that fills less of its picture than this is a street example; the rest are product photos."""
THUMBNAIL_PX = 12
FINGERPRINTS = "trained_on"
"""The part of a pack that holds a hash of each picture it was trained on."""


@dataclass(frozen=True)
class Looked:
    """The examples that could be read, row for row with what they look like."""

    examples: pd.DataFrame
    """With the BOX filled in, `size_px`, `street` and `fingerprint`."""
    appearance: Appearance
    thumbnails: NDArray[np.uint8]
    failures: pd.DataFrame
    """The examples that could not, with a `reason`."""

    def __getitem__(self, rows: NDArray) -> "Looked":
        examples = self.examples.iloc[rows].reset_index(drop=True)
        return Looked(examples, self.appearance[rows], self.thumbnails[rows], self.failures)


def open_frame(example: Any) -> Frame:
    """The picture, or the moment of a video, that an example's row names."""
    if np.isnan(example.time_s):
        return load_frame(read_bytes(example.path))
    return frame_at(example.path, example.time_s)


def fingerprint(picture: Image.Image) -> int:
    """The same for a picture that was moved or renamed."""
    return int.from_bytes(hashlib.blake2b(picture.tobytes(), digest_size=8).digest(), signed=True)


def look_at(
    examples: pd.DataFrame,
    recogniser: Recogniser,
    *,
    cropped: bool,
    degrade: Callable[[Image.Image], Image.Image] | None = None,
) -> Looked:
    """Describe each example. With no box, it is the whole picture if `cropped`, else its largest vehicle."""

    def look(example: Any) -> tuple[dict[str, Any], Appearance, NDArray] | str:
        try:
            frame = open_frame(example)
            box = _box(example, frame, None if cropped else recogniser)
        except InputError as error:
            return str(error)
        crop, size_px = recogniser.crop(frame, box), float(box_sizes(box[None])[0]) * frame.scale
        street = size_px**2 < STREET_SHARE * frame.pixels.width * frame.pixels.height
        if degrade:
            crop = degrade(crop)
            size_px = min(size_px, float(np.sqrt(crop.width * crop.height)))
        facts = {"size_px": size_px, "street": street, "fingerprint": fingerprint(frame.pixels)}
        thumbnail = np.asarray(crop.resize((THUMBNAIL_PX,) * 2, Image.Resampling.BOX))
        appearance = recogniser.appraise([crop], encoder.embed(crop)[None], [size_px])
        return dict(zip(BOX, box, strict=True)) | facts, appearance, thumbnail

    encoder = RememberedEncoder(recogniser)
    recogniser.load(cropped=cropped or not examples.x1.hasnans)
    results, reasons = [], []
    with track("Looking", len(examples)) as advance:
        for result in map_in_order(look, examples.itertuples(), workers=recogniser.workers):
            reasons.append(result if isinstance(result, str) else None)
            results += [] if isinstance(result, str) else [result]
            advance(1)
    failures = examples.assign(reason=reasons).dropna(subset="reason")
    if len(failures):
        first = f"{failures.path.iloc[0]}: {failures.reason.iloc[0]}"
        if not results:
            raise InputError(f"No picture can be read. The first is {first}")
        note(f"{len(failures):,} of {len(examples):,} pictures are unreadable and left out, such as {first}")
    facts, appearances, thumbnails = zip(*results, strict=True)
    readable = examples.drop(index=failures.index).reset_index(drop=True)
    return Looked(
        readable.assign(**pd.DataFrame(facts), width=np.nan, height=np.nan),
        Appearance.concatenate(list(appearances)),
        np.stack(thumbnails),
        failures,
    )


def _box(example: Any, frame: Frame, finder: Recogniser | None) -> NDArray[np.float32]:
    if not np.isnan(example.x1):
        scale = np.nan_to_num(np.divide(frame.size, [example.width, example.height]), nan=1.0)
        box = np.array([example.x1, example.y1, example.x2, example.y2]) * np.tile(scale, 2)
        if (box[:2] >= frame.size).any() or (box[2:] <= 1).any():
            raise InputError(
                f"its box lies outside the picture, which is {frame.size[0]} by {frame.size[1]} pixels"
            )
        return box.astype(np.float32)
    if finder is not None:
        found = finder.detect(frame)
        found = found[found.p_car >= DEFAULT_MIN_P]
        if len(found):
            return found.boxes[found.size_px.argmax()]
    return np.array([0, 0, *frame.size], np.float32)
