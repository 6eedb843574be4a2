"""What each point of a car is made of, and how the light falls on it."""

import numpy as np
from numpy.typing import NDArray

from carcensus.workflows.drawn.shapes import MIRROR, SHELL, WHEEL, Body

PAINTS = {
    "black": (20, 20, 23), "white": (246, 246, 243), "silver": (176, 180, 186), "blue": (22, 66, 168),
    "red": (186, 20, 26), "green": (24, 104, 58), "yellow": (246, 204, 24), "orange": (240, 112, 16),
}  # fmt: skip

PAINT, GLASS, PLASTIC, SHADE, METAL, HEADLAMP, TAIL_LAMP, PLATE, SEAM = range(9)
_COLOURS = [
    (16, 22, 27),
    (30, 30, 32),
    (7, 7, 8),
    (200, 202, 206),
    (235, 240, 245),
    (190, 14, 16),
    (225, 225, 215),
]
_GLOSS = np.array([1, 2.2, 0.15, 0, 0.8, 1.2, 1, 0.2, 0.2], np.float32)

# What a surface mirrors, from straight down to straight up: road, houses, then sky.
_SURROUNDINGS = np.array(
    [
        np.interp(np.linspace(-1, 1, 256), [-1, -0.06, 0, 0.1, 0.16, 0.5, 1], channel)
        for channel in np.transpose(
            [
                (50, 50, 52),
                (105, 103, 100),
                (40, 44, 38),
                (70, 76, 66),
                (250, 250, 250),
                (190, 212, 240),
                (140, 175, 230),
            ]
        )
    ],
    np.float32,
)


def shade(
    body: Body, colour: str, parts: NDArray, points: NDArray, normals: NDArray, rays: NDArray, sun: NDArray
) -> NDArray[np.uint8]:
    """(n, 3) colours of points on a car. Vectors are (3, n) and in the car's own frame."""
    material = np.full(len(parts), PAINT)
    shell, wheel = parts == SHELL, parts == WHEEL
    material[shell] = _shell_materials(body, *points[:, shell], normals=normals[:, shell])
    material[wheel] = _wheel_materials(body, *points[:, wheel])
    material[(parts == MIRROR) & (normals[0] > 0.5)] = SHADE
    palette = np.array([PAINTS[colour], *_COLOURS, np.multiply(PAINTS[colour], 0.45)], np.float32).T

    facing = -(rays * normals).sum(axis=0)
    mirrored = rays + 2 * facing * normals
    light = (0.62 + 0.16 * normals[2] + 0.34 * (sun @ normals).clip(0)) * (0.6 + 0.6 * points[2]).clip(0, 1)
    gloss = _GLOSS[material]
    grazing = np.square(np.square(1 - facing.clip(0, 1)))
    reflected = (gloss * (0.08 + 0.4 * grazing)).clip(0, 0.6)
    surroundings = _SURROUNDINGS.take((127.5 * (mirrored[2].clip(-1, 1) + 1)).astype(np.intp), axis=1)
    glint = 120 * gloss * np.exp(60 * (sun @ mirrored - 1).clip(-0.5, 0))
    lit = palette.take(material, axis=1) * (light * (1 - reflected)) + surroundings * reflected + glint
    return lit.clip(0, 255).astype(np.uint8).T


def _between(values: NDArray, low: NDArray | float, high: NDArray | float) -> NDArray[np.bool_]:
    return (values > low) & (values < high)


def _shell_materials(body: Body, x: NDArray, y: NDArray, z: NDArray, *, normals: NDArray) -> NDArray:
    across, top, belt = np.abs(y) / (body.width / 2), body.top(x), body.belt(x)
    side, front, back = np.abs(normals[1]) > 0.6, x < 0.5, x > body.length - 0.35
    nose, tail = body.outline[0][1], min(body.waist[1], body.outline[-2][1])
    to_door = np.min([np.abs(x - edge) for edge in body.doors[:3]], axis=0)
    to_pillar = np.min([np.abs(x - edge + 0.15 * (belt - z)) for edge in (-9, *body.doors[1:-1])], axis=0)
    to_handle = np.min([np.abs(x - edge + 0.2) for edge in body.doors[1:3]], axis=0)
    to_axle = np.hypot(np.minimum(*(np.abs(x - axle) for axle in body.axles)), z - body.wheel_radius)
    roof = min(max(z for _, z in body.outline), 1.95)

    def side_windows(inset: float) -> NDArray[np.bool_]:
        within = _between(x, body.doors[0] + inset, body.doors[-1] - inset - 0.3 * (z - belt))
        return within & _between(z, belt + inset, np.minimum(top, roof) - 0.095 - inset)

    screens = (_between(x, *body.windscreen) | _between(x, *body.rear_window)) & (z > belt + 0.03) & ~side
    grille = front & (across < 0.46) & _between(z, nose - 0.3 * nose, nose - 0.02)
    lamp_height = np.minimum(belt, nose + 0.1)
    # Later layers cover earlier ones.
    layers = [
        (side & (to_door < 0.008) & (z < belt), SEAM),
        (side & (to_handle < 0.09) & _between(z, belt - 0.14, belt - 0.105), SEAM),
        (z < body.sill + 0.07 + 0.1 * (front | back), PLASTIC),
        (side_windows(0), PLASTIC),
        (side_windows(0.02) & (to_pillar > 0.045), GLASS),
        (screens & (across < 0.84 - 0.3 * (z - belt)), GLASS),
        (_between(x, body.rear_window[1] + 0.1, body.length - 0.1) & (z > 1.35) & (across < 0.8), PLASTIC),
        (grille, SHADE),
        (grille & (z % 0.06 < 0.016), METAL),
        (front & (across < 0.62) & _between(z, body.sill + 0.12, body.sill + 0.23), SHADE),
        (front & (across > 0.5) & _between(z, lamp_height - 0.17 + 0.2 * x, lamp_height), PLASTIC),
        (front & (across > 0.54) & _between(z, lamp_height - 0.15 + 0.2 * x, lamp_height - 0.02), HEADLAMP),
        (back & (across > 0.55) & _between(z, tail - 0.27, tail - 0.11), TAIL_LAMP),
        (back & _between(z, body.sill + 0.385, body.sill + 0.4), SEAM),
        (back & (across < 0.2) & _between(z, tail - 0.38, tail - 0.24), PLATE),
        (front & (across < 0.2) & _between(z, body.sill + 0.17, body.sill + 0.29), PLATE),
        ((across > 0.7) & (to_axle < body.wheel_radius + 0.075), SEAM),
        ((across > 0.7) & (to_axle < body.wheel_radius + 0.055), SHADE),
    ]
    material = np.full(len(x), PAINT)
    for covered, layer in layers:
        material[covered] = layer
    return material


def _wheel_materials(body: Body, x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    along = x - np.where(x < body.length / 2, *body.axles)
    radius = np.hypot(along, z - body.wheel_radius) / body.wheel_radius
    spoke = np.cos(7 * np.arctan2(along, z - body.wheel_radius)) > 0.25
    rim = (radius < 0.68) & (np.abs(y) > body.width / 2 - 0.02)
    return np.where(rim, np.where(spoke | (radius > 0.61) | (radius < 0.2), METAL, SHADE), PLASTIC)
