"""A panorama as overlapping perspective views, and the views' boxes as one set of vehicles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from carcensus.imagery.frame import Frame, Sphere
from carcensus.imagery.projection import Camera, bounds, outline, photograph

VIEW_SIZE = (512, 352)
VIEW_FOV_DEG = 80.0
VIEW_STEP_DEG = 60.0
VIEW_PITCH_DEG = -17.0
"""Views reach from 13 degrees above the horizon to 47 below, where the wheels of the nearest cars are."""
EDGE_PX = 6
"""A box this near to a view's side is taken to be cut off by it."""
MIN_MATCH_IOU = 0.3
FRAGMENT_SHARE = 0.7

_FOCAL_PX = VIEW_SIZE[0] / 2 / math.tan(math.radians(VIEW_FOV_DEG / 2))


@dataclass(frozen=True, slots=True)
class View:
    """One perspective picture of a panorama."""

    pixels: Image.Image
    camera: Camera
    sphere: Sphere
    frame_size: tuple[int, int]

    def to_frame_boxes(self, boxes: NDArray) -> NDArray[np.float32]:
        """This view's boxes in the original's pixels. Across the seam, x2 runs past the width."""
        return _wrapped(self.unwrapped_boxes(boxes), self)

    def unwrapped_boxes(self, boxes: NDArray) -> NDArray[np.float32]:
        """Like `to_frame_boxes`, but x runs on past either side, so that neighbouring views compare."""
        return bounds(*self.sphere.to_pixels(*self.camera.to_angles(*outline(boxes)), self.frame_size))


def views(frame: Frame) -> list[View]:
    """Overlapping views from left to right: six for a full turn, fewer for part of one."""
    assert frame.sphere is not None, "only a panorama has views"
    # A full turn has views ahead and behind, so the seam lies in the middle of the last one.
    count = math.ceil((frame.sphere.right_deg - frame.sphere.left_deg) / VIEW_STEP_DEG - 0.01) or 1
    first = -120.0 if frame.sphere.wraps else -VIEW_STEP_DEG * (count - 1) / 2
    cameras = [Camera(first + n * VIEW_STEP_DEG, VIEW_PITCH_DEG, _FOCAL_PX, VIEW_SIZE) for n in range(count)]
    return [View(photograph(frame, camera), camera, frame.sphere, frame.size) for camera in cameras]


def merge_views(
    frame: Frame, views: Sequence[View], boxes_per_view: Sequence[NDArray], scores_per_view: Sequence[NDArray]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Make one box of each vehicle, however many views saw it.

    Boxes come in each view's own pixels. Returns the rows to keep, as indices into all views' boxes laid end
    to end, and their boxes in the original's pixels. A car too near to fit any view gets the union of its
    parts.
    """
    seen = np.concatenate([np.reshape(boxes, (-1, 4)) for boxes in boxes_per_view])
    scores = np.concatenate(scores_per_view)
    owner = np.repeat(np.arange(len(views)), [len(part) for part in scores_per_view])
    boxes = np.concatenate([view.unwrapped_boxes(seen[owner == n]) for n, view in enumerate(views)])
    cut = (seen[:, 0] < EDGE_PX) | (seen[:, 2] > VIEW_SIZE[0] - EDGE_PX)
    turn = np.array([1, 0, 1, 0], np.float32) * (frame.size[0] if views[0].sphere.wraps else 0)

    vehicle = np.arange(len(boxes))
    for n, view in enumerate(views if views[0].sphere.wraps else views[:-1]):
        here, there = np.flatnonzero(owner == n), np.flatnonzero(owner == (n + 1) % len(views))
        beyond = boxes[there] + turn * (n + 1 == len(views))
        for ours, theirs in _matches(view, boxes[here], beyond, np.outer(scores[here], scores[there])):
            vehicle[vehicle == vehicle[there[theirs]]] = vehicle[here[ours]]

    groups = [np.flatnonzero(vehicle == label) for label in np.unique(vehicle)]
    keep = np.array([rows[scores[rows].argmax()] for rows in groups], np.intp)
    merged = np.array([_joined(boxes[rows], cut[rows], scores[rows], turn) for rows in groups], np.float32)
    merged = _wrapped(merged.reshape(-1, 4), views[0])

    # A corner that matched nothing, inside a vehicle that another view saw better, is part of that vehicle.
    inside = sum(
        _shared_area(merged[:, None], merged + side * turn) for side in ((-1, 0, 1) if turn.any() else (0,))
    )
    within = inside > FRAGMENT_SHARE * _area(merged)[:, None]
    within &= (owner[keep, None] != owner[keep]) & (_area(merged)[:, None] < _area(merged))
    within &= scores[keep, None] < 2 * scores[keep]
    fragment = within.any(axis=1) & np.array([len(rows) == 1 and cut[rows[0]] for rows in groups], bool)
    return keep[~fragment], merged[~fragment]


def _matches(view: View, ours: NDArray, theirs: NDArray, confidence: NDArray) -> list[tuple[int, int]]:
    """Pair the boxes of a view and its right-hand neighbour, comparing only the strip that both see."""
    strip = view.camera.yaw_deg + np.array([VIEW_STEP_DEG - VIEW_FOV_DEG / 2, VIEW_FOV_DEG / 2])
    (left, right), _ = view.sphere.to_pixels(strip, strip, view.frame_size)
    ours, theirs = (np.clip(boxes, [left, -np.inf] * 2, [right, np.inf] * 2) for boxes in (ours, theirs))
    shared = _shared_area(ours[:, None], theirs)
    overlap = shared / np.maximum(_area(ours)[:, None] + _area(theirs) - shared, 1e-9)
    merit = np.where(overlap >= MIN_MATCH_IOU, overlap * np.sqrt(confidence), 0)
    pairs = []
    while merit.any():
        row, column = np.unravel_index(merit.argmax(), merit.shape)
        pairs.append((int(row), int(column)))
        merit[row] = merit[:, column] = 0
    return pairs


def _joined(parts: NDArray, cut: NDArray, scores: NDArray, turn: NDArray) -> NDArray:
    """The best box that shows the whole vehicle, else the union of its parts."""
    if not cut.all():
        return parts[np.where(cut, -1, scores).argmax()]
    if turn.any():
        parts = parts - np.outer(np.round((parts[:, 0] - parts[0, 0]) / turn[0]), turn)
    return np.concatenate([parts[:, :2].min(axis=0), parts[:, 2:].max(axis=0)])


def _wrapped(boxes: NDArray, view: View) -> NDArray[np.float32]:
    width, height = view.frame_size
    if not view.sphere.wraps:
        return np.clip(boxes, 0, [width, height] * 2).astype(np.float32)
    boxes = boxes - np.outer(boxes[:, 0] // width, [width, 0] * 2)
    return np.clip(boxes, 0, [2 * width, height] * 2).astype(np.float32)


def _area(boxes: NDArray) -> NDArray:
    return np.prod((boxes[..., 2:] - boxes[..., :2]).clip(0), axis=-1)


def _shared_area(first: NDArray, second: NDArray) -> NDArray:
    corners = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    return _area(np.concatenate(corners, axis=-1))
