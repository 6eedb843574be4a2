"""What a box means in its frame: its pixels, its place, and whether it is the car that holds the camera."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from carcensus.imagery.frame import Frame
from carcensus.imagery.projection import Camera, bounds, outline, photograph

DEFAULT_FOV_DEG = 67.0
"""Along the longer side, where the lens is not known: a phone's main camera."""
MAX_PANORAMA_CROP_PX = 448


def crop(frame: Frame, box: ArrayLike, *, margin: float = 0.0) -> Image.Image:
    """The pixels of a box, widened on every side by `margin` times its width and height.

    From a panorama this is the picture that a camera pointed at the box would take, also across the seam.
    """
    corners = np.asarray(box, float).reshape(2, 2)
    if frame.sphere is None:
        corners = (corners + margin * (corners - corners[::-1])) * frame.scale
        left, top = np.clip(corners[0].round(), 0, np.subtract(frame.pixels.size, 1))
        right, bottom = np.clip(corners[1].round(), [left + 1, top + 1], frame.pixels.size)
        return frame.pixels.crop((left, top, right, bottom))
    centre_x, centre_y = corners.mean(axis=0)
    yaw, pitch = map(float, frame.sphere.to_angles(centre_x, centre_y, frame.size))
    focal_px = frame.pixels.height / math.radians(frame.sphere.top_deg - frame.sphere.bottom_deg)
    edge = frame.sphere.to_angles(*outline(corners), frame.size)
    seen = bounds(*Camera(yaw, pitch, focal_px, (0, 0)).to_pixels(*edge))[0]
    sides = (seen[2:] - seen[:2]) * (1 + 2 * margin)
    zoom = float(MAX_PANORAMA_CROP_PX / max(*sides, MAX_PANORAMA_CROP_PX))
    width, height = (max(round(side * zoom), 1) for side in sides)
    return photograph(frame, Camera(yaw, pitch, focal_px * zoom, (width, height)))


def locate(
    frame: Frame, boxes: NDArray, heights_m: ArrayLike
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each box's azimuth, clockwise from the centre column, and its rough distance given its real height."""
    x1, y1, x2, y2 = np.reshape(boxes, (-1, 4)).T
    if frame.sphere is None:
        azimuth = np.arctan((x1 + x2 - frame.size[0]) / 2 / _focal_px(frame))
        rise = (y2 - y1) / _focal_px(frame) * np.cos(azimuth)
        azimuth_deg = np.degrees(azimuth)
    else:
        azimuth_deg, edges_deg = frame.sphere.to_angles((x1 + x2) / 2, np.array([y1, y2]), frame.size)
        rise = np.subtract(*np.tan(np.radians(edges_deg.clip(-85, 85))))
    distance_m = np.divide(heights_m, np.maximum(rise, 1e-3))
    return ((azimuth_deg + 180) % 360 - 180).astype(np.float32), distance_m.astype(np.float32)


def is_camera_car(frame: Frame, boxes: NDArray) -> NDArray[np.bool_]:
    """Which boxes show the roof or bonnet under the camera.

    That is a wide, low band along the bottom edge. A real car so near reaches up towards the horizon.
    """
    x1, y1, x2, y2 = np.reshape(boxes, (-1, 4)).T
    if frame.sphere is not None:
        _, (top_deg, bottom_deg) = frame.sphere.to_angles(x1, np.array([y1, y2]), frame.size)
        return (top_deg < -20) & (bottom_deg < max(-40, frame.sphere.bottom_deg + 3))
    width, height = frame.size
    across, flatness = (x2 - x1) / width, (x2 - x1) / np.maximum(y2 - y1, 1)
    return (y2 > 0.95 * height) & (y1 > 0.55 * height) & (across > 0.5) & (flatness > 2.4)


def _focal_px(frame: Frame) -> float:
    fov_deg = frame.capture.fov_deg
    side, fov_deg = (frame.size[0], min(fov_deg, 150)) if fov_deg else (max(frame.size), DEFAULT_FOV_DEG)
    return side / 2 / math.tan(math.radians(fov_deg / 2))
