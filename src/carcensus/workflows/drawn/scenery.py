"""Sky, houses, trees and the road, behind the cars."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from carcensus.workflows.drawn.render import Viewpoint

KERB_M, LAWN_M, TREES_M, HOUSES_M = 15.0, 17.5, 21.0, 25.0
WALLS = ((168, 96, 74), (222, 208, 180), (188, 196, 200), (140, 84, 68), (226, 222, 212), (176, 180, 150))
ROOFS = ((84, 78, 78), (118, 72, 58), (96, 100, 108))


class _Brush:
    """Paints flat shapes given in the street's frame."""

    def __init__(self, canvas: NDArray[np.uint8], view: Viewpoint) -> None:
        self.canvas, self.view = canvas, view

    def polygon(self, points: Sequence[tuple[float, float, float]], colour: ArrayLike) -> None:
        corners = self.view.project(points).round().astype(np.int32)
        cv2.fillConvexPoly(self.canvas, corners, np.asarray(colour).tolist())

    def wall(self, x: float, y: float, z: float, width: float, height: float, colour: ArrayLike) -> None:
        self.polygon([(x, y, z), (x + width, y, z), (x + width, y, z + height), (x, y, z + height)], colour)

    def ground(self, x: float, y: float, width: float, depth: float, colour: ArrayLike) -> None:
        self.polygon([(x, y, 0), (x + width, y, 0), (x + width, y + depth, 0), (x, y + depth, 0)], colour)


def draw_scenery(view: Viewpoint, rng: np.random.Generator) -> NDArray[np.uint8]:
    """An empty stretch of street. The same draws give the same houses from any viewpoint."""
    sky = np.array([[(112, 160, 224)], [(226, 234, 242)], [(226, 234, 242)]], np.uint8)
    brush = _Brush(cv2.resize(sky, view.size), view)
    brush.ground(-90, LAWN_M, 180, 70, (92, 120, 62))
    brush.wall(-90, 60, 0, 180, 5, (66, 92, 62))
    brush.ground(-30, KERB_M, 60, LAWN_M - KERB_M, (184, 180, 172))
    brush.ground(-30, 2, 60, KERB_M - 2, (112, 112, 115))
    brush.wall(-30, KERB_M, 0, 60, 0.13, (150, 147, 140))
    for x in range(-12, 12, 4):
        brush.ground(x + 0.6, 6, 2.2, 0.13, (222, 204, 120))
    left = rng.uniform(-27, -22)
    while left < 22:
        width = rng.uniform(7, 10)
        _house(brush, left, width, rng)
        left += width + rng.uniform(1, 3)
    for x in rng.uniform(-16, 16, 3):
        _tree(brush, x, rng)
    return brush.canvas


def _house(brush: _Brush, left: float, width: float, rng: np.random.Generator) -> None:
    floors, wall, y = int(rng.integers(1, 3)), rng.choice(WALLS), HOUSES_M
    eaves, right = 2.9 * floors + 0.4, left + width
    brush.wall(left, y, 0, width, eaves, wall)
    for z in np.arange(0.3, eaves, 0.3):
        brush.wall(left, y, z, width, 0.02, 0.88 * wall)
    brush.wall(left, y, eaves - 0.35, width, 0.35, 0.6 * wall)
    ridge = [(right - 1.5, y + 3, eaves + 2.4), (left + 1.5, y + 3, eaves + 2.4)]
    brush.polygon([(left - 0.4, y, eaves), (right + 0.4, y, eaves), *ridge], rng.choice(ROOFS))
    bays = np.linspace(left + 0.8, right - 2, 3)
    for x in bays:
        for z in 1.1 + 2.9 * np.arange(floors):
            brush.wall(x - 0.1, y, z - 0.1, 1.4, 1.6, (238, 238, 232))
            for pane in (0, 0.64):
                brush.wall(x + pane, y, z, 0.56, 1.4, np.multiply((62, 78, 94), rng.uniform(0.7, 1.3)))
    brush.wall(bays[1] - 0.1, y, 0, 1.4, 2.6, (238, 238, 232))
    brush.wall(bays[1] + 0.05, y, 0.1, 1.1, 2.35, rng.choice(ROOFS))
    brush.ground(bays[1], LAWN_M, 1.2, y - LAWN_M, (176, 172, 164))


def _tree(brush: _Brush, x: float, rng: np.random.Generator) -> None:
    brush.wall(x - 0.15, TREES_M, 0, 0.3, 3.5, (78, 62, 48))
    leaves = rng.normal(size=(260, 3))
    leaves *= rng.uniform(0.6, 1, (260, 1)) / np.linalg.norm(leaves, axis=1, keepdims=True)
    centres = brush.view.project(leaves * (1.9, 1, 1.8) + (x, TREES_M, 4.6)).astype(int).tolist()
    lights = 1 + 0.3 * leaves[:, 2] - 0.15 * leaves[:, 0] + rng.uniform(-0.15, 0.15, 260)
    for centre, light in zip(centres, lights, strict=True):
        radius = round(brush.view.focal_px / TREES_M * rng.uniform(0.12, 0.32))
        cv2.circle(brush.canvas, centre, radius, (62 * light, 100 * light, 46 * light), cv2.FILLED)
