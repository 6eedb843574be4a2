"""What is known of each video before it is decoded: its camera, its start, and its route if it moves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from pathlib import Path

from carcensus.errors import InputError
from carcensus.imagery.frame import Capture
from carcensus.imagery.inputs import Input, local_path
from carcensus.video import clock
from carcensus.video.gps import Route, read_gopro, read_gpx
from carcensus.video.marks import ENDS, read_marks
from carcensus.video.options import VideoOptions
from carcensus.video.reader import Video

QUARTER_HOUR_S = 900
_FIXED_ONLY = ("frames_per_s", "heading_deg", "ignore")


@dataclass(frozen=True, slots=True)
class Recording:
    path: str
    camera: str
    capture: Capture
    """Its `taken_at` is the time of the first frame."""
    duration_s: float | None = None
    route: Route | None = None
    """Set for a moving camera, in the video's own time."""
    fault: str | None = None
    """Why the file cannot be used."""
    ignored: Sequence[Sequence[float]] = ()
    """Rectangles to leave out of the picture."""

    def capture_at(self, time_s: float) -> Capture:
        start = self.capture.taken_at
        return replace(self.capture, taken_at=start and clock.later(start, time_s))


def recordings(videos: Sequence[Input], options: VideoOptions) -> list[Recording]:
    """Read each file's header. An option beats a manifest, which beats the name, which beats metadata."""
    found = _named_apart([_probed(video, options) for video in videos], options)
    if start := options.start_time:
        found = _laid_end_to_end(found, clock.in_zone(start, options.zone))
    tracks = cache(read_gpx)
    for index, recording in enumerate(found):
        if recording.fault is None and (gpx := options.gpx or _gpx_beside(recording.path)):
            try:
                found[index] = _on_track(
                    recording, tracks(gpx), options.gpx_offset_s or 0, alone=not options.gpx
                )
            except InputError as error:
                if options.gpx and len(found) == 1:
                    raise
                found[index] = replace(recording, fault=str(error))
    _refuse_idle_options([each for each in found if each.fault is None], options)
    if options.ignore is None:
        return found
    areas = read_marks(options.ignore, "area", sorted({each.camera for each in found}))
    return [
        replace(each, ignored=areas.loc[areas["camera"] == each.camera, ENDS].to_numpy().tolist())
        for each in found
    ]


def _probed(video: Input, options: VideoOptions) -> Recording:
    camera = options.camera or video.capture.sequence or clock.camera_in_name(video.path)
    try:
        with Video(video.path) as opened:
            metadata, duration_s = dict(opened.container.metadata), opened.duration_s
            route = None if options.gpx else read_gopro(opened)
    except InputError as error:
        return Recording(video.path, camera, video.capture, fault=str(error))
    start = video.capture.taken_at or clock.time_in_name(video.path)
    if start is None and route is not None:
        start = _satellite_start(route, clock.time_in_metadata(metadata))
    start = start or clock.time_in_metadata(metadata)
    lat, lon = clock.position_in_metadata(metadata) or (None, None)
    capture = Capture(heading_deg=options.heading_deg, taken_at=start and clock.in_zone(start, options.zone))
    capture = capture.completed_by(video.capture).completed_by(Capture(lat=lat, lon=lon))
    return Recording(video.path, camera, capture, duration_s, route if route and route.is_drive else None)


def _satellite_start(route: Route, wall_clock: datetime | None) -> datetime:
    """The satellites' time, in the zone that the camera's own clock gives away."""
    ahead_s = clock.epoch_s(wall_clock) - route.epoch_s if wall_clock else 0
    offset = timedelta(seconds=QUARTER_HOUR_S * round(ahead_s / QUARTER_HOUR_S))
    return datetime.fromtimestamp(route.epoch_s, timezone(offset) if abs(ahead_s) <= 14.1 * 3600 else UTC)


def _named_apart(found: list[Recording], options: VideoOptions) -> list[Recording]:
    """north/video_0800.mp4 and south/video_0800.mp4 are two cameras."""
    folders = defaultdict(set)
    for each in found:
        folders[each.camera].add(clock.folder_name(each.path))
    return [
        replace(each, camera=f"{clock.folder_name(each.path)}/{each.camera}")
        if len(folders[each.camera]) > 1
        and not options.camera
        and each.camera == clock.camera_in_name(each.path)
        else each
        for each in found
    ]


def _laid_end_to_end(found: list[Recording], start: datetime) -> list[Recording]:
    reached_s: dict[str, float | None] = {}
    placed = {}
    for each in sorted(found, key=lambda each: clock.natural_order(each.path)):
        offset_s = reached_s.get(each.camera, 0.0)
        if offset_s is None:
            raise InputError(
                f"start cannot date {each.path}: the length of the file before it is not known. "
                "Scan it separately, with its own start"
            )
        placed[each.path] = replace(
            each, capture=replace(each.capture, taken_at=clock.later(start, offset_s))
        )
        reached_s[each.camera] = each.duration_s and offset_s + each.duration_s
    return [placed[each.path] for each in found]


def _gpx_beside(path: str) -> Path | None:
    names = (Path(local_path(path)).with_suffix(suffix) for suffix in (".gpx", ".GPX"))
    return next((name for name in names if name.is_file()), None)


def _on_track(recording: Recording, track: Route, offset_s: float, *, alone: bool) -> Recording:
    """Line a video up with a GPX track. `alone` says that the track was made for this file only."""
    start, duration_s = recording.capture.taken_at, recording.duration_s or 0
    first, last = (datetime.fromtimestamp(track.time_s[index], UTC) for index in (0, -1))
    if alone and not offset_s and abs(track.time_s[-1] - track.time_s[0] - duration_s) <= 2:
        # A track as long as its video began with it, whatever the camera's clock says.
        capture = replace(recording.capture, taken_at=start or first)
        return replace(recording, capture=capture, route=track.counted_from(track.time_s[0]))
    span = f"the track runs from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
    if start is None or start.tzinfo is None:
        lack, fix = ("start time", "--start") if start is None else ("time zone", "--timezone")
        raise InputError(
            f"video cannot be matched to its GPX track: it has no {lack}, and {span}. Give {fix}"
        )
    route = track.counted_from(clock.epoch_s(start) + offset_s)
    if route.time_s[-1] <= 0 or (recording.duration_s and route.time_s[0] >= duration_s):
        raise InputError(
            "video cannot be matched to its GPX track: it begins at "
            f"{start.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC, and {span}. "
            "Give --start, --timezone or --gpx-offset-s"
        )
    return replace(recording, route=route)


def _refuse_idle_options(usable: Sequence[Recording], options: VideoOptions) -> None:
    moving = [each for each in usable if each.route]
    has_gpx = options.gpx or any(_gpx_beside(each.path) for each in moving)
    idle = {
        "video with GPS": () if moving else ("spacing_m",),
        "video with a GPX track": () if has_gpx else ("gpx_offset_s",),
        "video from a fixed camera": _FIXED_ONLY if len(moving) == len(usable) else (),
        "video with a start time": () if any(each.capture.taken_at for each in usable) else ("timezone",),
    }
    for subject, names in idle.items():
        for name in names:
            if usable and name in options.given:
                raise InputError(f"{name} applies to {subject}, and there is none among the inputs")
