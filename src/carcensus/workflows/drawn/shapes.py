"""Car bodies as meshes of quadrilaterals. In metres: x runs back from the nose, y sideways and z up."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Span = tuple[float, float]
SHELL, WHEEL, MIRROR = range(3)
TYRE_WIDTH_M = 0.24


@dataclass(frozen=True)
class Body:
    """The lines of one kind of car."""

    width: float
    wheel_radius: float
    axles: Span
    sill: float
    waist: Span
    """Height of the windows' lower edge, at the nose and at the tail."""
    outline: tuple[Span, ...]
    """(x, z) along the bonnet, the roof and the boot."""
    windscreen: Span
    rear_window: Span
    doors: tuple[float, ...]
    """The x of each door's edges; the side windows end at the last."""

    @property
    def length(self) -> float:
        return self.outline[-1][0]

    def top(self, x: NDArray) -> NDArray:
        return np.interp(x, *np.transpose(self.outline)).astype(np.float32)

    def belt(self, x: NDArray) -> NDArray:
        return np.minimum(
            self.waist[0] + (self.waist[1] - self.waist[0]) * x / self.length, self.top(x) - 0.05
        )


BODIES = {
    "sedan": Body(
        1.82, 0.33, (0.92, 3.7), 0.19, (0.88, 1.03),
        ((0, 0.68), (0.25, 0.8), (1.25, 0.99), (2.05, 1.39), (2.6, 1.45), (3.3, 1.39), (4.05, 1.09),
         (4.68, 1.04), (4.75, 0.9)),
        (1.3, 2.0), (3.38, 3.98), (1.42, 2.58, 3.45, 3.8),
    ),
    "hatchback": Body(
        1.73, 0.3, (0.78, 3.25), 0.18, (0.86, 1.05),
        ((0, 0.66), (0.2, 0.79), (0.9, 0.98), (1.7, 1.43), (2.3, 1.5), (3.42, 1.42),
         (3.82, 1.02), (3.9, 0.75)),
        (0.95, 1.65), (3.47, 3.77), (1.15, 2.25, 3.2),
    ),
    "coupe": Body(
        1.88, 0.34, (0.92, 3.55), 0.15, (0.82, 0.95),
        ((0, 0.56), (0.3, 0.71), (1.55, 0.92), (2.25, 1.24), (2.65, 1.29), (3.1, 1.23), (4.0, 0.98),
         (4.44, 0.97), (4.5, 0.8)),
        (1.6, 2.2), (3.15, 3.85), (1.6, 2.92, 3.5),
    ),
    "suv": Body(
        1.94, 0.39, (0.92, 3.72), 0.3, (1.12, 1.24),
        ((0, 0.98), (0.18, 1.08), (1.25, 1.2), (1.85, 1.72), (2.5, 1.8), (4.38, 1.76),
         (4.66, 1.22), (4.72, 0.95)),
        (1.3, 1.81), (4.42, 4.63), (1.42, 2.55, 3.5, 4.3),
    ),
    "pickup": Body(
        2.0, 0.41, (0.95, 4.4), 0.38, (1.26, 1.4),
        ((0, 1.14), (0.15, 1.24), (1.35, 1.33), (1.9, 1.86), (2.4, 1.92), (3.6, 1.9),
         (3.76, 1.38), (5.6, 1.38)),
        (1.4, 1.86), (3.61, 3.73), (1.5, 2.62, 3.52),
    ),
    "van": Body(
        2.0, 0.35, (0.9, 4.2), 0.26, (1.22, 1.3),
        ((0, 0.9), (0.2, 1.05), (0.8, 1.27), (1.5, 2.0), (2.0, 2.16), (5.2, 2.16), (5.3, 1.2)),
        (0.84, 1.42), (5.22, 5.29), (1.1, 2.2),
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Mesh:
    """Faces, each with its (4, 3) corners, its outward normal and the part that it belongs to."""

    corners: NDArray[np.float32]
    normals: NDArray[np.float32]
    parts: NDArray[np.intp]


@cache
def mesh(body: Body) -> Mesh:
    """The shell, wheels and mirrors of a body."""
    halves = [(SHELL, _shell(body)), (MIRROR, _mirror(body)), *((WHEEL, _wheel(body, x)) for x in body.axles)]
    grids = halves + [(part, grid[::-1] * (1, -1, 1)) for part, grid in halves]
    faces = [
        np.stack([g[:-1, :-1], g[:-1, 1:], g[1:, 1:], g[1:, :-1]], 2).reshape(-1, 4, 3) for _, g in grids
    ]
    corners = np.concatenate(faces).astype(np.float32)
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    return Mesh(corners, normals, np.repeat([part for part, _ in grids], [len(part) for part in faces]))


def _shell(body: Body) -> NDArray:
    """One side, as cross-sections from the sill up to the middle of the roof."""
    along = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 72))
    x = (along + 1) * body.length / 2
    top, belt = body.top(x), body.belt(x)
    sill = body.sill + 0.1 * along**8
    cabin = np.clip((top - belt) / 0.45, 0, 1.2)
    flank = [(0.93, 0.0), (0.98, 0.12), (0.985, 0.3), (1.0, 0.55), (1.0, 0.72), (0.98, 0.88), (0.95, 1.0)]
    section = [(np.full_like(x, share), sill + rise * (belt - sill)) for share, rise in flank]
    section += [(0.915 - 0.07 * cabin, (belt + top - 0.04) / 2), (0.88 - 0.16 * cabin, top - 0.04)]
    section += [
        (share * (1 - 0.2 * cabin), top + rise) for share, rise in ((0.8, -0.01), (0.6, 0.01), (0.3, 0.02))
    ]
    y, z = np.transpose([*section, (0 * x, top + 0.025)], (1, 2, 0))
    y = y * (body.width / 2 * (1 - along**14) ** 0.36)[:, None]
    return np.dstack([np.broadcast_to(x[:, None], y.shape), y, cv2.GaussianBlur(z, (1, 3), 0)])


def _wheel(body: Body, axle: float) -> NDArray:
    radius, outside = body.wheel_radius, body.width / 2 + 0.005
    profile = [
        (0, outside),
        (radius - 0.03, outside),
        (radius, outside - 0.03),
        (radius, outside - TYRE_WIDTH_M),
    ]
    return _revolved([*profile, (0, outside - TYRE_WIDTH_M)], 24) + np.array([axle, 0, radius])


def _mirror(body: Body) -> NDArray:
    arc = np.linspace(0, np.pi, 6)
    x = np.array(body.doors[0] + 0.22)
    ball = _revolved(np.column_stack([0.065 * np.sin(arc), 0.11 * np.cos(arc)]).tolist(), 8)
    return ball + np.array([x, body.width / 2 + 0.04, body.belt(x) + 0.08])


def _revolved(profile: list, steps: int) -> NDArray:
    """(radius, y) points turned about the y axis."""
    radius, y = np.transpose(profile)
    angle = np.linspace(0, 2 * np.pi, steps + 1)[:, None]
    return np.dstack(np.broadcast_arrays(radius * np.sin(angle), y, radius * np.cos(angle)))
