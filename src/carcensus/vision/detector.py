"""Pictures to vehicle boxes with a calibrated P(car)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit, softmax

from carcensus.vision.detections import Detections, box_sizes, intersections
from carcensus.vision.networks import dense, detr, hub, runtime
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Ops, Tensor
from carcensus.vision.pack import Pack, shipped_ranges

LIGHT_PIXELS = 224 * 416
FULL_PIXELS = 448 * 800
COCO_KINDS = [3, 8, 6, 4]
"""DETR's labels, in the order of KINDS."""
MIN_P = 0.1
MIN_SCORE = 0.03
PRIOR_BINS = 20
SMALLEST_LOG_AREA = -10.0


def detector_network(head: Weights, *, int8: bool = True, maps: bool = False) -> runtime.Network:
    """DETR, with the dense `head` if there is one. With `maps`, the network gives what that head reads."""

    def forward(ops: Ops, pixels: Tensor, positions: Tensor) -> list[Tensor]:
        logits, boxes, *levels = detr.forward(ops, pixels, positions)
        return levels if maps else [logits, boxes, *([dense.forward(ops, *levels)] if head else [])]

    return runtime.Network(
        name="detector-maps" if maps else "detector",
        forward=forward,
        load_weights=lambda: detr.weights() | head,
        identity=hub.DETR.sha256 + hub.digest(head),
        inputs=[(np.uint8, (-1, -1, 3)), (np.float32, (-1, detr.WIDTH))],
        ranges=shipped_ranges("detector") if int8 else None,
    )


def input_size(size: tuple[int, int], max_pixels: int) -> tuple[int, int]:
    """Whole cells, about the picture's shape. DETR needs a few cells, so small pictures are enlarged."""
    pixels = min(max(size[0] * size[1], LIGHT_PIXELS), max_pixels)
    cells, aspect = pixels / detr.STRIDE_PX**2, np.clip(size[0] / size[1], 1 / 12, 12)
    rows = max(round(np.sqrt(cells / aspect)), 1)
    return max(round(cells / rows), 1) * detr.STRIDE_PX, rows * detr.STRIDE_PX


def prior_bins(boxes: NDArray, size: tuple[int, int]) -> tuple[NDArray, ...]:
    """Each box's bin of centre x, centre y and log area, for Gebru et al.'s location prior."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 / size
    log_area = np.log(np.maximum(box_sizes(boxes) ** 2 / (size[0] * size[1]), 1e-12))
    shares = np.column_stack([centres, 1 - log_area / SMALLEST_LOG_AREA])
    return tuple((shares * PRIOR_BINS).astype(int).clip(0, PRIOR_BINS - 1).T)


def calibrated(proposals: Detections, size: tuple[int, int], calibration: Weights) -> NDArray[np.float32]:
    """P(car) from raw scores: add the weighted log location prior, if any, then map by isotonic regression."""
    scores = proposals.p_car
    if "location_prior" in calibration:
        scores = scores + calibration["location_prior"][prior_bins(proposals.boxes, size)]
    if "scores" in calibration:
        scores = np.interp(scores, calibration["scores"], calibration["p_car"])
    return scores.astype(np.float32)


@dataclass(frozen=True)
class Candidates:
    """Overlapping boxes in the network's pixels."""

    boxes: NDArray[np.float32]
    kind_scores: NDArray[np.float32]

    @property
    def scores(self) -> NDArray[np.float32]:
        return self.kind_scores.sum(axis=1)


def _corners(centres: NDArray, sides: NDArray) -> NDArray:
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _from_queries(logits: NDArray, boxes: NDArray, size: tuple[int, int]) -> Candidates:
    # Summing over the kinds keeps a vehicle that is half car and half truck.
    kind_scores = softmax(logits, axis=1)[:, COCO_KINDS]
    likely = kind_scores.sum(axis=1) > MIN_SCORE
    centres, sides = np.hsplit(expit(boxes[likely]) * (size * 2), 2)
    return Candidates(_corners(centres, sides), kind_scores[likely])


def _from_cells(output: NDArray, size: tuple[int, int]) -> Candidates:
    likely = expit(output[:, 0]) > MIN_SCORE
    centres, output = dense.cell_centres(size[1], size[0])[likely], output[likely]
    boxes = _corners(
        centres + output[:, 1:3] * dense.STRIDE_PX, np.exp(output[:, 3:5]) * dense.TYPICAL_SIDE_PX
    )
    return Candidates(boxes, expit(output[:, :1]) * softmax(output[:, 5:], axis=1))


def _one_per_vehicle(candidates: Candidates) -> Candidates:
    """Non-maximum suppression across kinds."""
    order = np.argsort(-candidates.scores)
    boxes = candidates.boxes[order]
    shared, areas = intersections(boxes, boxes), box_sizes(boxes) ** 2
    same = shared > 0.55 * (areas[:, None] + areas - shared)
    free, kept = np.ones(len(boxes), bool), []
    for row in range(len(boxes)):
        if free[row]:
            kept.append(order[row])
            free &= ~same[row]
    return Candidates(candidates.boxes[kept], candidates.kind_scores[kept])


class Detector:
    def __init__(
        self, pack: Pack, *, quality: str, device: str = "cpu", workers: int = 1, int8: bool = True
    ) -> None:
        head = pack.part("detector")
        self._max_pixels = LIGHT_PIXELS if head and quality == "fast" else FULL_PIXELS
        self._calibration = pack.part(f"{quality}_detector_calibration")
        self._runner = runtime.Runner(detector_network(head, int8=int8), device=device, workers=workers)

    def load(self) -> None:
        self._runner.load()

    def propose(self, picture: Image.Image, *, max_pixels: int | None = None) -> Detections:
        """Every box down to a low score, best first, with the raw score in place of P(car)."""
        size = input_size(picture.size, max_pixels or self._max_pixels)
        pixels = np.asarray(picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=3.0))
        logits, boxes, *cells = (
            output[0] for output in self._runner(pixels[None], detr.positions(*size[::-1]))
        )
        found = _one_per_vehicle(_from_queries(logits, boxes, size))
        boxes = found.boxes.clip(0, size * 2) * np.tile(np.divide(picture.size, size), 2)
        return Detections(boxes.astype(np.float32), found.scores, found.kind_scores.argmax(axis=1))

    def detect(self, picture: Image.Image, *, max_pixels: int | None = None) -> Detections:
        """Vehicles down to a P(car) of MIN_P, in the picture's pixels."""
        proposals = self.propose(picture, max_pixels=max_pixels)
        p_car = calibrated(proposals, picture.size, self._calibration)
        return Detections(proposals.boxes, p_car, proposals.kind)[p_car >= MIN_P]
