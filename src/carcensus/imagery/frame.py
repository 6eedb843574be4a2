"""The picture that passes from imagery to vision, with where and when it was taken."""

from dataclasses import dataclass, field, fields
from datetime import datetime

from numpy.typing import NDArray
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
    """Horizontal field of view; 360 marks a panorama."""
    sequence: str | None = None
    creator: str | None = None
    licence: str | None = None

    def completed_by(self, other: "Capture") -> "Capture":
        """These facts, and those of `other` where one is missing."""
        pairs = ((getattr(self, fact.name), getattr(other, fact.name)) for fact in fields(self))
        return Capture(*(theirs if ours is None else ours for ours, theirs in pairs))


@dataclass(frozen=True, slots=True)
class Sphere:
    """The part of the sphere that an equirectangular picture covers, from its centre and the horizon."""

    left_deg: float = -180.0
    right_deg: float = 180.0
    top_deg: float = 90.0
    bottom_deg: float = -90.0

    @property
    def wraps(self) -> bool:
        """Whether the left and right edges meet."""
        return self.right_deg - self.left_deg > 359.5

    def to_angles(self, x: NDArray, y: NDArray, size: tuple[int, int]) -> tuple[NDArray, NDArray]:
        """Azimuth and elevation, in degrees, of points in a picture of this size."""
        return (
            self.left_deg + x * ((self.right_deg - self.left_deg) / size[0]),
            self.top_deg - y * ((self.top_deg - self.bottom_deg) / size[1]),
        )

    def to_pixels(
        self, azimuth_deg: NDArray, elevation_deg: NDArray, size: tuple[int, int]
    ) -> tuple[NDArray, NDArray]:
        """The inverse of `to_angles`. Azimuths are not wrapped, so x may lie outside the picture."""
        return (
            (azimuth_deg - self.left_deg) * (size[0] / (self.right_deg - self.left_deg)),
            (self.top_deg - elevation_deg) * (size[1] / (self.top_deg - self.bottom_deg)),
        )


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

    @property
    def scale(self) -> float:
        """Decoded pixels per pixel of the original: 1, or less after reduced decoding."""
        return self.pixels.width / self.size[0]
