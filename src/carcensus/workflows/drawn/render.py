"""A car drawn into a picture: its faces are sorted by depth, then each pixel is shaded."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from carcensus.workflows.drawn.shapes import BODIES, SHELL, mesh
from carcensus.workflows.drawn.surfaces import shade

SUN = np.array([-0.45, -0.55, 0.7], np.float32)
EYE_HEIGHT_M = 1.75
HORIZON = 0.46
"""As a share of the picture's height, from the top."""


@dataclass(frozen=True)
class Viewpoint:
    """A level camera. In the street's frame x runs to its right, y ahead and z up, in metres."""

    x_m: float
    focal_px: float
    size: tuple[int, int]

    @property
    def eye(self) -> NDArray[np.float32]:
        return np.array([self.x_m, 0, EYE_HEIGHT_M], np.float32)

    def project(self, points: ArrayLike) -> NDArray:
        """(..., 2) pixels of (..., 3) points."""
        offset = np.subtract(points, self.eye)
        centre = np.multiply(self.size, (0.5, HORIZON))
        return centre + self.focal_px * offset[..., ::2] * (1, -1) / offset[..., 1:2]

    def rays(self, column: NDArray, row: NDArray) -> NDArray[np.float32]:
        """(3, n) unit vectors through pixels."""
        right, up = column - self.size[0] / 2, HORIZON * self.size[1] - row
        rays = np.array([right, np.full(len(row), self.focal_px), up], np.float32)
        return rays / np.linalg.norm(rays, axis=0)


@dataclass(frozen=True)
class ParkedCar:
    """A car and where its middle stands. At a turn of 0 its nose points left."""

    body: str
    colour: str
    x_m: float
    y_m: float
    turn_deg: float

    @property
    def rotation(self) -> NDArray[np.float32]:
        sin, cos = math.sin(math.radians(self.turn_deg)), math.cos(math.radians(self.turn_deg))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)

    def to_street(self, points: ArrayLike) -> NDArray:
        """Points of the car's own frame in the street's."""
        centred = np.subtract(points, (BODIES[self.body].length / 2, 0, 0))
        return centred @ self.rotation.T + (self.x_m, self.y_m, 0)


def draw_shadow(canvas: NDArray[np.uint8], car: ParkedCar, view: Viewpoint) -> None:
    """Darken the ground: softly where the sun is hidden, deeply under the car."""
    points = car.to_street(mesh(BODIES[car.body]).corners[::7, 0])
    for fall, depth in ((points[:, 2:] * SUN / SUN[2], 0.35), (points * (0, 0, 1), 0.8)):
        hull = cv2.convexHull(view.project(points - fall).astype(np.int32))
        left, top, width, height = cv2.boundingRect(hull)
        left, top = max(left - 20, 0), top - 20
        ground = canvas[top : top + height + 40, left : left + width + 40]
        mask = cv2.fillConvexPoly(np.zeros_like(ground), hull - (left, top), (255 * depth,) * 3)
        ground[:] = cv2.multiply(ground, 255 - cv2.blur(mask, (21, 9)), scale=1 / 255)


def draw_car(canvas: NDArray[np.uint8], car: ParkedCar, view: Viewpoint) -> tuple[int, int, int, int]:
    """Draw a car over what is there, and return its box."""
    body = BODIES[car.body]
    shape = mesh(body)
    eye = ((view.eye - car.to_street((0, 0, 0))) @ car.rotation).astype(np.float32)
    centres = shape.corners.mean(axis=1)
    offsets = ((centres - eye) * shape.normals).sum(axis=1)
    outlines = view.project(car.to_street(shape.corners))
    left, top = np.maximum(outlines.min(axis=(0, 1)), 0).astype(int).tolist()
    right, bottom = np.minimum(outlines.max(axis=(0, 1)) + 1, view.size).astype(int).tolist()

    # Of the parts fixed to the shell, only what stands proud of its near side can cover it.
    proud = centres[:, 1] * np.sign(eye[1]) > body.width / 2 - 0.02
    layer = np.where(shape.parts == SHELL, 1, 2 * proud)
    order = np.lexsort((-np.linalg.norm(centres - eye, axis=1), layer))
    faces = np.full((bottom - top, right - left), -1, np.int32)
    sixteenths = (16 * (outlines - (left, top))).astype(np.int32)
    for face in order[offsets[order] < 0].tolist():
        cv2.fillConvexPoly(faces, sixteenths[face], face, shift=4)

    covered = np.flatnonzero(faces >= 0)
    row, column = np.divmod(covered, right - left)
    face = faces.take(covered)
    rays = car.rotation.T @ view.rays(column + left, row + top)
    flat = shape.normals.T.take(face, axis=1)
    reach = offsets.take(face) / np.minimum((rays * flat).sum(axis=0), -1e-4)
    # A face seen edge on is met far outside its own corners.
    lows, highs = (limit(shape.corners, axis=1).T.take(face, axis=1) for limit in (np.min, np.max))
    points = np.clip(eye[:, None] + reach * rays, lows, highs)
    # Blurring the picture of the normals hides the facets.
    blurred = cv2.blur(np.vstack([shape.normals, np.zeros(3, np.float32)]).take(faces, axis=0), (9, 7))
    normals = np.ascontiguousarray(blurred.reshape(-1, 3).take(covered, axis=0).T)
    normals /= np.linalg.norm(normals, axis=0) + 1e-9
    parts = shape.parts.take(face)
    canvas[row + top, column + left] = shade(
        body, car.colour, parts, points, normals, rays, SUN @ car.rotation
    )
    return left, top, right, bottom
