"""Which camera recorded a file, and when it began, from its name and metadata."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import PurePath

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_.T ]{0,3}| at )"
    r"(\d\d|(?<=at )\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)s?(?:\d{3})?)?(?!\d)"
    r"(?: ?([AP]M)(?![a-z]))?(Z(?![a-z]))?",
    re.IGNORECASE,
)
_DATE_FOLDER = re.compile(r"[\d_. -]{6,}")
_POSITION = re.compile(r"([+-]\d\d(?:\.\d+)?)([+-]\d{3}(?:\.\d+)?)")
FIRST_PLAUSIBLE_YEAR = 2001
"""An unset clock reads 1904, 1970 or 2000."""


def time_in_name(path: str) -> datetime | None:
    """The first year-first date and time in a file's name, such as cam1_2024-05-01_14-00-00."""
    for match in _STAMP.finditer(PurePath(path).stem):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        if match[7]:
            hour = hour % 12 + 12 * (match[7].upper() == "PM")
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC if match[8] else None)
    return None


def time_in_metadata(metadata: Mapping[str, str]) -> datetime | None:
    """When the container says that recording began."""
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            moment = datetime.fromisoformat(metadata[key])
            if moment.year >= FIRST_PLAUSIBLE_YEAR:
                # A GoPro writes its wall clock, and marks it UTC.
                return moment.replace(tzinfo=None) if "firmware" in metadata else moment
    return None


def position_in_metadata(metadata: Mapping[str, str]) -> tuple[float, float] | None:
    """The ISO 6709 latitude and longitude that phones and action cameras write."""
    match = _POSITION.match(
        metadata.get("com.apple.quicktime.location.ISO6709") or metadata.get("location", "")
    )
    if match is None:
        return None
    lat, lon = map(float, match.groups())
    return (lat, lon) if (lat or lon) and abs(lat) <= 90 and abs(lon) <= 180 else None


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """Read a bare clock time as being in `zone`, or convert to it a time that has its own."""
    if zone is None:
        return moment
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def later(moment: datetime, seconds: float) -> datetime:
    """Add real seconds, which differs from adding to the clock on the night that it changes."""
    if moment.tzinfo is None:
        return moment + timedelta(seconds=seconds)
    return (moment.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(moment.tzinfo)


def epoch_s(moment: datetime) -> float:
    """Seconds since 1970. A time with no zone counts as UTC, whatever this computer's zone is."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def camera_in_name(path: str) -> str:
    """The part of a file's name before its time, or else after it, or else the name of its folder."""
    parts = _STAMP.split(PurePath(path).stem)
    before, after = (part.strip("-_. ") for part in (parts[0], parts[-1]))
    return before or (after if not after.isdigit() else "") or folder_name(path)


def folder_name(path: str) -> str:
    """The nearest folder that is not named for a date."""
    names = (parent.name for parent in PurePath(path).parents)
    return next((name for name in names if name and not _DATE_FOLDER.fullmatch(name)), "camera")


def natural_order(path: str) -> list[str]:
    """A sort key that puts part2 before part10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
