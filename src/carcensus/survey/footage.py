"""Video into a survey: tracks from fixed cameras, and frames by distance from moving ones."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import takewhile
from pathlib import PurePath

import duckdb
import pandas as pd
import pyarrow as pa

from carcensus import progress
from carcensus.errors import InputError
from carcensus.survey import rows
from carcensus.survey.dashcam import dashcam_rows
from carcensus.survey.rows import Rows, Source
from carcensus.survey.schema import TRACKS
from carcensus.survey.store import Survey
from carcensus.survey.tracks import cameras, connect_footage, gaps
from carcensus.video import clock
from carcensus.video.indexing import Indexer
from carcensus.video.options import DEFAULT_FRAMES_PER_S, VideoOptions
from carcensus.video.reader import Video
from carcensus.video.recordings import Recording, recordings
from carcensus.video.track import MAX_HIDDEN_PARKED_S
from carcensus.vision.recogniser import Recogniser

SEAMLESS_S = 1.5
"""Names give whole seconds, so a file that begins this near the end of another follows it directly."""
MAX_OVERLAP_S = 10.0
"""Recorders repeat a few seconds across files. Files that share more are not of one camera."""
LISTED_GAPS = 5


def scan_videos(
    videos: Sequence[Source], survey: Survey, recogniser: Callable[[], Recogniser], options: VideoOptions
) -> None:
    """Scan what is left of each video, a camera's files in order of time, committing as it goes."""
    found = list(zip(videos, recordings([each.input for each in videos], options), strict=True))
    stored = _stored_ends(survey)
    work = []
    for source, probed in found:
        recording, done_s = probed, 0.0
        if source.file_id in stored.index:
            done = stored.loc[source.file_id]
            recording, done_s = _as_stored(recording, done, options), done["end_s"]
            if (
                done["closed"]
                or done_s >= min((recording.duration_s or math.inf), options.first_s or math.inf) - 0.15
            ):
                continue
        work.append((source, recording, done_s))
    work.sort(key=lambda job: (job[1].camera, _start_s(job[1]), clock.natural_order(job[1].path)))
    lengths_s = [min(each.duration_s or 0, options.first_s or math.inf) - done_s for _, each, done_s in work]
    total_s = sum(max(each, 0) for each in lengths_s)
    left_s = sum(max((each.duration_s or 0) - (options.first_s or math.inf), 0) for _, each, _ in work)
    if left_s:
        recogniser().load()  # so that a download is not timed
    started_at = time.monotonic()
    with progress.track("Seconds of video", round(total_s) or None) as advance:
        for source, recording, done_s in work:
            reached_s = done_s
            for part in _rows_of(source, recording, done_s, survey, recogniser, options):
                survey.commit(rows.images_table(part.images), part.cars, part.tracks)
                last = part.images[-1]
                advance(last.get("end_s", reached_s) - reached_s)
                reached_s = last.get("end_s", reached_s)
                if last["reason"]:
                    progress.note(f"{last['path']}: {last['reason']}")
    if work:
        _note_footage(survey)
    if left_s:
        needed_s = left_s * (time.monotonic() - started_at) / total_s
        progress.note(
            f"{_duration(left_s)} of video is left: about {_duration(needed_s)} more at this rate. "
            "Repeat the scan without --first-s."
        )


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


def _note_footage(survey: Survey) -> None:
    """Say what each camera covers, so that a wrong clock or a lost file shows before anything is counted."""
    missing = gaps(survey)
    for each in cameras(survey).itertuples():
        span = "no clock" if pd.isna(each.first_seen) else _span(each.first_seen, each.last_seen)
        if not pd.isna(each.utc_offset_min):
            span += f" ({timezone(timedelta(minutes=each.utc_offset_min))})"
        progress.note(f"Camera {each.camera}: {_duration(each.footage_s)} of footage, {span}")
        own = missing[missing["camera"] == each.camera]
        for gap in own.head(LISTED_GAPS).itertuples():
            when = "" if pd.isna(gap.start) else f", {_span(gap.start, gap.end)}"
            progress.note(f"  {_duration(gap.duration_s)} missing{when}")
        if len(own) > LISTED_GAPS:
            progress.note(f"  and {len(own) - LISTED_GAPS:,} more gaps")


def _span(first: pd.Timestamp, last: pd.Timestamp) -> str:
    return f"{first.round('s')} to {last.round('s')}"


def _stored_ends(survey: Survey) -> pd.DataFrame:
    with survey.connect() as connection:
        return connection.sql("""
            SELECT file_id, max(end_s) AS end_s, bool_or(reason IS NOT NULL) AS closed, min(camera) AS camera,
                arg_min(taken_at - to_milliseconds((1000 * start_s)::BIGINT), start_s) AS taken_at,
                arg_min(utc_offset_min, start_s) AS utc_offset_min
            FROM images WHERE status = 'ok' AND start_s IS NOT NULL GROUP BY file_id
        """).df().set_index("file_id")  # fmt: skip


def _as_stored(recording: Recording, stored: pd.Series, options: VideoOptions) -> Recording:
    """A file that was begun keeps the camera and the clock of its first rows."""
    start = None if pd.isna(stored["taken_at"]) else stored["taken_at"].to_pydatetime()
    if start and not pd.isna(stored["utc_offset_min"]):
        start = start.replace(tzinfo=timezone(timedelta(minutes=int(stored["utc_offset_min"]))))
    asked = recording.capture.taken_at
    other_clock = asked and (options.start or options.timezone) and not _same_clock(asked, start)
    if other_clock or (
        options.camera and options.camera not in (stored["camera"], stored["camera"].rpartition("/")[0])
    ):
        raise InputError(
            f"{recording.path} is in the survey as camera {stored['camera']!r}, starting "
            f"{start or 'at no known time'}: scan into a new survey to change that"
        )
    capture = replace(recording.capture, taken_at=start and clock.in_zone(start, options.zone))
    return replace(recording, camera=stored["camera"], capture=capture)


def _same_clock(asked: datetime, stored: datetime | None) -> bool:
    if stored is None or asked.utcoffset() != stored.utcoffset():
        return False
    return abs((asked - stored).total_seconds()) <= SEAMLESS_S + 0.01


def _start_s(recording: Recording) -> float:
    return clock.epoch_s(recording.capture.taken_at) if recording.capture.taken_at else 0.0


def _rows_of(
    source: Source,
    recording: Recording,
    done_s: float,
    survey: Survey,
    recogniser: Callable[[], Recogniser],
    options: VideoOptions,
) -> Iterator[Rows]:
    fault, empty = recording.fault, not done_s
    if fault is None:
        with Video(recording.path) as video:
            if recording.route:
                parts = dashcam_rows(source, recording, video, done_s, recogniser, options)
                fault = "video has no frame on its GPS track: the camera stood still, or had no fix"
            else:
                parts = _footage_rows(source, recording, video, done_s, survey, recogniser, options)
                fault = "not a readable video: it has no frame of its own that can be decoded"
            for part in parts:
                empty = False
                yield part
    if empty:
        yield Rows([rows.image_row(source, "failed", fault, media="footage")])


def _footage_rows(
    source: Source,
    recording: Recording,
    video: Video,
    start_s: float,
    survey: Survey,
    recogniser: Callable[[], Recogniser],
    options: VideoOptions,
) -> Iterator[Rows]:
    with connect_footage(survey) as connection:
        if not start_s:
            recording, start_s = _fitted_in(recording, connection)
        earlier = _leading_up_to(recording, start_s, connection)
    per_s, stop_s = options.frames_per_s or DEFAULT_FRAMES_PER_S, options.first_s or math.inf
    samples = video.samples(start_s=start_s, per_s=per_s, ignored=recording.ignored)
    samples = takewhile(lambda each: each.time_s <= stop_s, samples)
    for stretch in Indexer(recogniser(), str(source.file_id), earlier).stretches(samples):
        start_s = start_s if stretch.start_s - start_s < 1 else stretch.start_s
        finished = stretch.ends == "end" and video.exhausted
        end_s = video.end_s if finished else stretch.last_s + 1e-3
        image_id = f"{source.file_id}-{start_s * 1000:.0f}"
        image = rows.image_row(
            source,
            reason=video.fault() if finished else None,
            capture=recording.capture_at(start_s),
            size=stretch.size,
            image_id=image_id,
            media="footage",
            camera=recording.camera,
            start_s=start_s,
            end_s=end_s,
        )
        tracks = pa.Table.from_pandas(stretch.tracks.assign(image_id=image_id), preserve_index=False)
        cars = rows.car_rows(
            image_id,
            stretch.sightings,
            track_ids=[crop.track.track_id for crop in stretch.crops],
            times_s=[crop.time_s for crop in stretch.crops],
        )
        yield Rows([image], cars, tracks.select(TRACKS.names).cast(TRACKS))
        start_s = end_s


def _fitted_in(recording: Recording, connection: duckdb.DuckDBPyConnection) -> tuple[Recording, float]:
    """Place a new file among its camera's others. Also gives the seconds that it repeats of the last."""
    start, begin_s = recording.capture.taken_at, _start_s(recording)
    end_s, path = begin_s + (recording.duration_s or 0), PurePath(recording.path)
    for camera in (recording.camera, f"{recording.camera}/{path.name}", recording.path):
        others = connection.execute(
            "SELECT from_s, to_s, taken_at FROM stretches WHERE camera = ?", [camera]
        ).df()
        shared_s = (
            (others["to_s"].clip(upper=end_s) - others["from_s"].clip(lower=begin_s)).clip(lower=0).sum()
        )
        dated = start is not None and others["taken_at"].notna().all()
        if others.empty or (dated and shared_s <= min(MAX_OVERLAP_S, max(SEAMLESS_S, (end_s - begin_s) / 2))):
            break
    if camera != recording.camera:
        progress.note(
            f"{recording.path} is kept as camera {camera!r}: it overlaps other footage from "
            f"{recording.camera!r}, or one of them has no start time. --start lays files end to end"
        )
    repeated_s = others["to_s"][others["from_s"] <= begin_s].max() - begin_s
    if start and abs(repeated_s) <= SEAMLESS_S:
        recording, repeated_s = replace(recording, capture=recording.capture_at(repeated_s)), 0
    if repeated_s > 0:
        progress.note(
            f"{recording.path} overlaps the file before it by {repeated_s:.0f} s, which are read once"
        )
    return replace(recording, camera=camera), repeated_s if repeated_s > 0 else 0.0


def _leading_up_to(
    recording: Recording, start_s: float, connection: duckdb.DuckDBPyConnection
) -> pd.DataFrame:
    """The last rows of the camera's recent tracks, in this file's time."""
    query = """
        SELECT track_id, clock_s - $begin AS time_s, x1, y1, x2, y2, p_car, kind, size_px
        FROM positions JOIN (SELECT track_id, max(size_px) AS size_px FROM cars GROUP BY ALL) USING (track_id)
        WHERE camera = $camera AND clock_s - $begin BETWEEN $now - $memory AND $now + 0.01
        QUALIFY row_number() OVER (PARTITION BY track_id ORDER BY clock_s DESC) <= 100
            AND row_number() OVER (PARTITION BY track_id, round(clock_s, 2) ORDER BY image_id) = 1
        ORDER BY track_id, clock_s
    """
    values = {"camera": recording.camera, "begin": _start_s(recording), "now": start_s}
    return connection.execute(query, values | {"memory": MAX_HIDDEN_PARKED_S}).df()
