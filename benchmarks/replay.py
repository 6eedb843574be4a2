"""The real networks, run only once on each distinct picture, for benchmarks that do not time them."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from carcensus.vision.recogniser import Recogniser


def _remembering(network: Callable[..., Any]) -> Callable[..., Any]:
    answers: dict[int, Any] = {}

    def run(picture: Image.Image, **options: Any) -> Any:
        if (key := zlib.crc32(picture.tobytes())) not in answers:
            answers[key] = network(picture, **options)
        return answers[key]

    return run


def replaying(quality: str = "fast") -> Recogniser:
    recogniser = Recogniser(quality=quality)
    embed = recogniser.encoder.embed
    embed_one = _remembering(lambda crop: embed([crop]))
    recogniser.encoder.embed = lambda crops: np.vstack([embed([]), *map(embed_one, crops)])
    recogniser.detector.detect = _remembering(recogniser.detector.detect)
    return recogniser
