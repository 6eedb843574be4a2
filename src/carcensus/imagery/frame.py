"""The picture that passes from imagery to vision, with where and when it was taken."""

from dataclasses import dataclass, field
from datetime import datetime

from PIL import Image


@dataclass(frozen=True, slots=True)
class Capture:
    """Where, when and by whom a picture was taken. What is not known is None."""

    lat: float | None = None
    lon: float | None = None
    heading_deg: float | None = None
    """Compass bearing of the centre column."""
    taken_at: datetime | None = None
    """Aware where the zone is known, else the camera's own clock."""
    fov_deg: float | None = None
    """Horizontal field of view of a flat picture."""
    sequence: str | None = None
    creator: str | None = None
    licence: str | None = None


@dataclass(frozen=True, slots=True)
class Sphere:
    """The part of the sphere that an equirectangular picture covers, from its centre and the horizon."""

    left_deg: float = -180.0
    right_deg: float = 180.0
    top_deg: float = 90.0
    bottom_deg: float = -90.0


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright RGB picture: a photo, a panorama or a moment of a video."""

    pixels: Image.Image
    """May be decoded smaller than the file holds."""
    size: tuple[int, int]
    """Width and height of the upright original. Every box is in these pixels."""
    capture: Capture = field(default_factory=Capture)
    sphere: Sphere | None = None
    """Set for panoramas."""
