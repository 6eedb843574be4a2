"""Where a moving camera was, from a GPX file or the telemetry inside a GoPro's."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np
from defusedxml import ElementTree
from numpy.typing import ArrayLike, NDArray

from carcensus import geo
from carcensus.errors import InputError
from carcensus.tables.columns import off_the_map, why_off_the_map
from carcensus.video.clock import epoch_s
from carcensus.video.reader import Video

MAX_FIX_GAP_S = 30.0
MAX_DILUTION = 5.0
"""GoPro's documentation calls a dilution of precision under 5 good."""
MAX_SPEED_M_PER_S = 70.0
MIN_SPEED_M_PER_S = 0.5
"""Slower movement is a receiver's drift at a red light."""
MAX_DRIFT_M = 30.0
_GPS9 = struct.Struct(">7i2H")
_GPS9_EPOCH_S = datetime(2000, 1, 1, tzinfo=UTC).timestamp()

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Route:
    """GPS fixes in order of time."""

    time_s: Floats
    lat: Floats
    lon: Floats
    epoch_s: float = 0.0
    """The satellites' time at time_s = 0, in seconds since 1970."""

    def counted_from(self, moment_s: float) -> "Route":
        """The same fixes, with times counted from another moment since 1970."""
        return replace(self, time_s=self.time_s + self.epoch_s - moment_s, epoch_s=moment_s)

    @property
    def is_drive(self) -> bool:
        """Whether the camera went anywhere. A GoPro on a pole has fixes too."""
        from_middle_m = geo.distance_m(np.median(self.lat), np.median(self.lon), self.lat, self.lon)
        keeps_moving = np.median(self._steps_m() / np.diff(self.time_s)) >= MIN_SPEED_M_PER_S
        return bool(keeps_moving or np.quantile(from_middle_m, 0.95) > MAX_DRIFT_M)

    def _steps_m(self) -> Floats:
        return geo.distance_m(self.lat[:-1], self.lon[:-1], self.lat[1:], self.lon[1:])

    def position(self, time_s: ArrayLike) -> tuple[Floats, Floats]:
        time_s = np.asarray(time_s, float)
        lon = np.interp(time_s, self.time_s, np.unwrap(self.lon, period=360))
        return np.interp(time_s, self.time_s, self.lat), (lon + 180) % 360 - 180

    def every(self, spacing_m: float) -> tuple[Floats, Floats]:
        """The times at which another `spacing_m` had been travelled, and the heading at each."""
        waits_s, steps_m = np.diff(self.time_s), self._steps_m()
        speeds = steps_m / waits_s
        driven = np.flatnonzero(
            (waits_s <= MAX_FIX_GAP_S) & (speeds >= MIN_SPEED_M_PER_S) & (speeds <= MAX_SPEED_M_PER_S)
        )
        reached_m = np.concatenate([[0], np.cumsum(steps_m[driven])])
        marks_m = np.arange(0, reached_m[-1], spacing_m)
        step = np.searchsorted(reached_m, marks_m, side="right") - 1
        fix = driven[step]
        headings = geo.bearing_deg(self.lat[fix], self.lon[fix], self.lat[fix + 1], self.lon[fix + 1])
        return self.time_s[fix] + (marks_m - reached_m[step]) / speeds[fix], headings


def _route(fixes: list[tuple[float, float, float]], start_s: float = 0.0) -> Route | None:
    """Sort fixes of (time, lat, lon), and drop repeats and the 0,0 of a receiver with no signal."""
    table = np.array([fix for fix in fixes if fix[1] or fix[2]]).reshape(-1, 3)
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    return Route(table[:, 0], table[:, 1], table[:, 2], start_s) if len(table) > 1 else None


def read_gpx(path: str | Path) -> Route:
    """The timed track points of a GPX file. A time with no zone is UTC, as the format says."""
    fixes = []
    try:
        for _, point in ElementTree.iterparse(path):
            if point.tag.rpartition("}")[2] == "trkpt":
                if time := point.findtext("{*}time", "").strip():
                    fixes.append(_gpx_fix(time, point.get("lat", ""), point.get("lon", "")))
                point.clear()
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise InputError(f"not a readable GPX file: {path}: {error}") from None
    if (route := _route(fixes)) is None:
        raise InputError(f"the GPX file has no track points with times: {path}")
    if off_the_map(route.lat, route.lon).any():
        raise InputError(f"the GPX file is off the map: {path}: {why_off_the_map(route.lat, route.lon)}")
    return route


def _gpx_fix(time: str, lat: str, lon: str) -> tuple[float, float, float]:
    with suppress(ValueError):
        # Some loggers write the decimal comma of the phone's language.
        position = float(lat.replace(",", ".")), float(lon.replace(",", "."))
        if math.isfinite(sum(position)):
            return epoch_s(datetime.fromisoformat(time)), *position
    raise ValueError(
        f"a track point has lat {lat[:40]!r}, lon {lon[:40]!r} and time {time[:40]!r}, where degrees and a "
        "time like 2024-05-01T14:00:00Z are needed"
    )


def read_gopro(video: Video) -> Route | None:
    """The good fixes in a GoPro's telemetry, one a second, in the video's time. Reads the file through."""
    streams = [
        each for each in video.container.streams.data if "GoPro MET" in each.metadata.get("handler_name", "")
    ]
    if not streams:
        return None
    for stream in video.container.streams:
        if stream.index != streams[0].index:
            stream.discard = av.stream.Discard.all
    fixes, starts_s = [], []
    with suppress(av.FFmpegError):  # a truncated file gives the fixes that it holds
        for packet in video.container.demux(streams[0]):
            if packet.pts is not None and (fix := first_fix(bytes(packet))):
                time_s = float(packet.pts * packet.time_base)
                fixes.append((time_s, *fix[1:]))
                starts_s.append(fix[0] - time_s)
    return _route(fixes, float(np.median(starts_s))) if fixes else None


def first_fix(payload: bytes) -> tuple[float, float, float] | None:
    """Seconds since 1970, latitude and longitude of the first fix in a GPMF payload, if it is a good one."""
    for stream in _streams(payload):
        with suppress(KeyError, ValueError, ZeroDivisionError, struct.error):
            if b"GPS9" in stream:
                scales = struct.unpack_from(">9i", stream[b"SCAL"])
                values = [a / b for a, b in zip(_GPS9.unpack_from(stream[b"GPS9"]), scales, strict=True)]
                lat, lon, _, _, _, days, seconds, dilution, lock = values
                moment_s = _GPS9_EPOCH_S + 86400 * days + seconds
            else:
                north, east = struct.unpack_from(">2i", stream[b"GPS5"])
                scales = struct.unpack_from(">2i", stream[b"SCAL"])
                lat, lon, lock = north / scales[0], east / scales[1], int.from_bytes(stream[b"GPSF"])
                dilution = int.from_bytes(stream.get(b"GPSP", b"")) / 100
                moment_s = epoch_s(datetime.strptime(stream[b"GPSU"].decode(), "%y%m%d%H%M%S.%f"))
            if lock >= 2 and dilution <= MAX_DILUTION and abs(lat) <= 90 and abs(lon) <= 180:
                return moment_s, lat, lon
    return None


def _streams(payload: bytes) -> Iterator[dict[bytes, bytes]]:
    for device_key, device in _entries(payload):
        if device_key == b"DEVC":
            yield from (dict(_entries(stream)) for key, stream in _entries(device) if key == b"STRM")


def _entries(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """GPMF is a key, a type, a size and a repeat count, then the value padded to four bytes."""
    at = 0
    while at + 8 <= len(data):
        key, _, size, repeat = struct.unpack_from(">4scBH", data, at)
        yield key, data[at + 8 : at + 8 + size * repeat]
        at += 8 + (size * repeat + 3) // 4 * 4
