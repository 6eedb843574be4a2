"""What the user can say about the videos of one scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from carcensus.errors import InputError

DEFAULT_FRAMES_PER_S = 10.0
DEFAULT_SPACING_M = 10.0


@dataclass(frozen=True)
class VideoOptions:
    """Settings for video. What is left as None comes from each file, or takes its default."""

    camera: str | None = None
    """Name of the camera that recorded every file."""
    start: datetime | str | None = None
    """Time of the first frame (ISO 8601). A camera's later files follow on, in the order of their names."""
    timezone: str | None = None
    """IANA zone of the camera's clock, such as Europe/London."""
    heading_deg: float | None = None
    """Compass bearing that a fixed camera faces: the way that "up" in the picture points."""
    gpx: Path | str | None = None
    """A GPX track that places the frames of dashcam video."""
    gpx_offset_s: float | None = None
    """Seconds to add to the camera's clock to get the track's."""
    spacing_m: float | None = None
    """Distance between the frames taken from dashcam video."""
    frames_per_s: float | None = None
    """How many frames of a fixed camera are followed each second."""
    first_s: float | None = None
    """Read only this much of each file. A later scan carries on from there."""
    ignore: Sequence[float] | Path | str | None = None
    """A rectangle of a fixed camera's picture to leave out, as x1, y1, x2, y2, or a table of them."""

    def __post_init__(self) -> None:
        for name in ("heading_deg", "gpx_offset_s", "spacing_m", "frames_per_s", "first_s"):
            value = getattr(self, name)
            if value is not None and not math.isfinite(value):
                raise InputError(f"{name} must be a number; got {value}")
        for name in ("spacing_m", "first_s"):
            if getattr(self, name) is not None and getattr(self, name) <= 0:
                raise InputError(f"{name} must be above 0; got {getattr(self, name)}")
        if self.frames_per_s is not None and not 2 <= self.frames_per_s <= 60:
            raise InputError(f"frames_per_s must be from 2 to 60; got {self.frames_per_s}")
        if self.camera is not None and not self.camera.strip():
            raise InputError("camera must not be empty")
        if self.gpx is not None and not Path(self.gpx).is_file():
            raise InputError(f"no such GPX file: {self.gpx}")
        _ = self.start_time, self.zone

    @property
    def given(self) -> list[str]:
        """Names of the options that were set."""
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    @property
    def start_time(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.start) if isinstance(self.start, str) else self.start
        except ValueError:
            raise InputError(f"start must look like 2024-05-01T14:00:00; got {self.start!r}") from None

    @property
    def zone(self) -> ZoneInfo | None:
        try:
            return None if self.timezone is None else ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"timezone must be a name like Europe/London; got {self.timezone!r}") from None
