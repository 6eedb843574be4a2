"""The int8 ranges of the hub's networks, from openly licensed photos so that `base` stays clean."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from PIL import Image

from carcensus.catalogs.catalog import load_catalog
from carcensus.imagery import geometry
from carcensus.imagery.frame import Frame
from carcensus.imagery.photos import load_frame
from carcensus.vision.detections import DEFAULT_MIN_P, MIN_NAMED_PX
from carcensus.vision.detector import FULL_PIXELS, Detector, detector_network, input_size
from carcensus.vision.encoder import encoder_ranges
from carcensus.vision.networks import detr, runtime, siglip
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import Pack
from carcensus.vision.prompts import class_prompts
from carcensus.vision.text import TextEncoder, text_network

OPEN_SETS = ("geo-mapillary", "geo-panoramax", "geo-lund")
DETECTOR_FLOAT_LAYERS = (
    "*predictor*",
    "*classifier",
    "decoder.layers.0.self_attn*",
    "decoder.layers.0.encoder_attn.q*",
)
"""The outputs, which need precision, and the layers that read only constants."""


def hub_ranges(data: Path) -> dict[str, Weights]:
    paths = [path for name in OPEN_SETS for path in sorted((data / name).rglob("*.jp*g"))[::3]]
    frames = [load_frame(path.read_bytes()) for path in paths]
    return {
        "detector": _detector_ranges(frames),
        "encoder": encoder_ranges(_vehicles(frames)[:32], siglip.FULL_GRID, {}),
        "text": _text_ranges(),
    }


def _detector_ranges(frames: Sequence[Frame]) -> Weights:
    sizes = [input_size(frame.pixels.size, FULL_PIXELS) for frame in frames]
    samples = [
        (np.asarray(frame.pixels.resize(size))[None], detr.positions(*size[::-1]))
        for frame, size in zip(frames, sizes, strict=True)
    ]
    ranges = runtime.measure_ranges(detector_network({}, int8=False), samples)
    return {
        name: values
        for name, values in ranges.items()
        if not any(fnmatch(name, pattern) for pattern in DETECTOR_FLOAT_LAYERS)
    }


def _vehicles(frames: Sequence[Frame]) -> list[Image.Image]:
    detector, crops = Detector(Pack({}, {}), quality="best", int8=False), []
    for frame in (Frame(frame.pixels, frame.pixels.size) for frame in frames):
        found = detector.detect(frame.pixels)
        clear = found[(found.p_car >= DEFAULT_MIN_P) & (found.size_px >= MIN_NAMED_PX)]
        crops += [geometry.crop(frame, box) for box in clear.boxes[:2]]
    return crops


def _text_ranges() -> Weights:
    encoder = TextEncoder(int8=False)
    samples = [[encoder.token_vectors(prompt)] for prompt in class_prompts(load_catalog())[::200]]
    ranges = runtime.measure_ranges(text_network(), samples)
    return {name: values for name, values in ranges.items() if name != "head"}
