"""From the detector's raw outputs to one box for each vehicle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from carcensus.vision.detections import box_sizes, intersections, iou
from carcensus.vision.networks import dense

COCO_KINDS = [3, 8, 6, 4]
"""DETR's labels, in the order of KINDS."""
MIN_SCORE = 0.02
MAX_CELLS = 1500
MAX_NOTHING_P = 0.3
SAME_VEHICLE_IOU = 0.6
QUERY_TRUST = 0.6
"""DETR's share of the vote on a large vehicle. The dense head has the rest."""
HALF_TRUST_PX = 70
"""DETR misses and misplaces vehicles of a cell or two, so its share halves at this size."""
OUTLINED_FROM_PX = 90
"""The dense head sees only part of a vehicle this large, so DETR draws its box."""
OUTLINE_IOU = 0.35
PART_INSIDE_SHARE = 0.85


@dataclass(frozen=True)
class Candidates:
    """Overlapping boxes in the network's pixels."""

    boxes: NDArray[np.float32]
    kind_scores: NDArray[np.float32]

    @property
    def scores(self) -> NDArray[np.float32]:
        return self.kind_scores.sum(axis=1)

    def likely(self) -> "Candidates":
        kept = self.scores > MIN_SCORE
        return Candidates(self.boxes[kept], self.kind_scores[kept])


def from_queries(logits: NDArray, boxes: NDArray, size: tuple[int, int]) -> tuple[Candidates, NDArray]:
    """The vehicles, and the outlines of all that DETR is sure is an object of some kind."""
    p = softmax(logits, axis=1)
    corners = _corners(*np.hsplit(expit(boxes) * (size * 2), 2))
    # Summing over the kinds keeps a vehicle that is half car and half truck.
    return Candidates(corners, p[:, COCO_KINDS]).likely(), corners[p[:, -1] < MAX_NOTHING_P]


def from_cells(output: NDArray, size: tuple[int, int]) -> Candidates:
    likely = np.argsort(-output[:, 0])[:MAX_CELLS]
    likely = likely[expit(output[likely, 0]) > MIN_SCORE]
    centres, output = dense.cell_centres(size[1], size[0])[likely], output[likely]
    boxes = _corners(
        centres + output[:, 1:3] * dense.STRIDE_PX, np.exp(output[:, 3:5]) * dense.TYPICAL_SIDE_PX
    )
    return Candidates(boxes, expit(output[:, :1]) * softmax(output[:, 5:], axis=1))


def one_per_vehicle(candidates: Candidates, *, add_scores: bool = False) -> Candidates:
    """Merge boxes that overlap, whatever their kinds, into their weighted mean. The best come first."""
    order = np.argsort(-candidates.scores)
    boxes, kind_scores = candidates.boxes[order], candidates.kind_scores[order]
    leader = np.full(len(order), -1)
    for row, same in enumerate(iou(boxes, boxes) > SAME_VEHICLE_IOU):
        if leader[row] < 0:
            leader[same & (leader < 0)] = row
    leaders = np.unique(leader[leader >= 0])
    members = leader == leaders[:, None]
    weights = members * kind_scores.sum(axis=1) ** 2
    boxes = weights @ boxes / weights.sum(axis=1, keepdims=True)
    merged = members @ kind_scores if add_scores else kind_scores[leaders]
    merged /= np.maximum(merged.sum(axis=1, keepdims=True), 1)
    best_first = np.argsort(-merged.sum(axis=1), kind="stable")
    return Candidates(boxes[best_first], merged[best_first])


def fused(queries: Candidates, outlines: NDArray, cells: Candidates) -> Candidates:
    """One vote from DETR's queries and one from the dense head's cells."""
    queries, cells = (
        one_per_vehicle(queries),
        one_per_vehicle(_outlined(one_per_vehicle(cells), outlines, queries)),
    )
    # DETR's scores crowd near 1; the power spreads them as the head's are spread.
    votes = [
        queries.kind_scores * (queries.scores**3 * _query_trust(queries.boxes))[:, None],
        cells.kind_scores * (1 - _query_trust(cells.boxes))[:, None],
    ]
    both = Candidates(np.vstack([queries.boxes, cells.boxes]), np.vstack(votes))
    return one_per_vehicle(both, add_scores=True).likely()


def _outlined(cells: Candidates, outlines: NDArray, queries: Candidates) -> Candidates:
    """Give large vehicles DETR's outline, even where it calls one seen from above a phone or a boat."""
    outlines = outlines[box_sizes(outlines) >= OUTLINED_FROM_PX]
    if not len(outlines):
        return cells
    sizes, overlaps = box_sizes(cells.boxes), iou(cells.boxes, outlines)
    # A large box inside a sure vehicle is a door or a bonnet, unless DETR has a box for it too.
    inside = intersections(cells.boxes, outlines) > PART_INSIDE_SHARE * sizes[:, None] ** 2
    is_vehicle = (iou(outlines, queries.boxes[queries.scores > 0.9]) > 0.9).any(axis=1)
    overlaps = np.maximum(overlaps, OUTLINE_IOU * (inside & is_vehicle & (sizes[:, None] >= HALF_TRUST_PX)))
    own = iou(cells.boxes, queries.boxes[queries.scores > 0.5]).max(axis=1, initial=0)
    moved = overlaps.max(axis=1) >= np.maximum(OUTLINE_IOU, own - 1e-3)
    return Candidates(
        np.where(moved[:, None], outlines[overlaps.argmax(axis=1)], cells.boxes), cells.kind_scores
    )


def _query_trust(boxes: NDArray) -> NDArray:
    areas = box_sizes(boxes) ** 2
    return QUERY_TRUST * areas / (areas + HALF_TRUST_PX**2)


def _corners(centres: NDArray, sides: NDArray) -> NDArray:
    return np.hstack([centres - sides / 2, centres + sides / 2])
