"""Join the detections of key frames into one track for each vehicle. Every setting is in seconds or sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from carcensus.video.following import Boxes, Motion, Pyramid, centres, sizes
from carcensus.video.paths import TOLERANCE, Candidate, Path, blend, in_view, mismatch, path_costs, trace
from carcensus.vision.detections import DEFAULT_MIN_P, KINDS, intersections

MIN_BIRTH_PX = 12.0
"""Smaller specks on the horizon come and go, and each return would be a new vehicle."""
MIN_MOVING_P = 0.2
"""A weak detection starts a track if it travelled its own size, which road markings do not."""
MOVING_SIZES_PER_S = 0.5
MAX_UNDETECTED_S = 4.0
MAX_HIDDEN_IN_QUEUE_S = 20.0
MAX_HIDDEN_PARKED_S = 1800.0
SETTLED_S = 60.0
"""A vehicle that has stood this long is waited for as a parked one is."""


@dataclass(eq=False)
class Track:
    """One vehicle, as far as it has been seen."""

    track_id: str
    motion: Motion
    """Where it was last followed."""
    detected_s: float
    standing_since_s: float | None = None
    has_moved: bool = False
    patch: NDArray[np.float32] | None = None
    cut: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(4, bool))
    votes: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(KINDS)))
    """The summed P(car) of its detections, by kind."""
    n_detections: int = 0
    best_p: float = 0.0

    @property
    def kind(self) -> int:
        return int(self.votes.argmax())

    @property
    def p_car(self) -> float:
        """One good look proves a thing that drives. A thing that stands must convince on average."""
        return self.best_p if self.has_moved else float(self.votes.sum() / self.n_detections)

    def observe(self, found: Candidate, path: Path | None) -> None:
        """Take a detection as this vehicle's. `path` is where the track itself led, if it led there."""
        motion = found.now
        if motion.velocity is None and path is not None:
            motion = replace(motion, velocity=_bridging_velocity(path.end, motion))
        if motion.velocity is None or motion.standing:
            self.standing_since_s = motion.time_s if self.standing_since_s is None else self.standing_since_s
        else:
            self.standing_since_s = None
            self.has_moved |= motion.speed > MOVING_SIZES_PER_S
        self.motion, self.detected_s = motion, motion.time_s
        self.patch, self.cut = found.patch, found.path.cut
        self.votes[found.kind] += found.p_car
        self.n_detections += 1
        self.best_p = max(self.best_p, found.p_car)

    def is_awaited(self, now_s: float, limits: NDArray) -> bool:
        if self.standing_since_s is None:
            return now_s - self.detected_s <= MAX_UNDETECTED_S and bool(
                in_view(self.motion.at(now_s), limits)
            )
        parked = not self.has_moved or self.motion.time_s - self.standing_since_s >= SETTLED_S
        parked &= self.motion.velocity is not None
        return now_s - self.motion.time_s <= (MAX_HIDDEN_PARKED_S if parked else MAX_HIDDEN_IN_QUEUE_S)


def _bridging_velocity(before: Motion, now: Motion) -> Boxes | None:
    """The velocity of a detection that could not be traced back, from where its track last was."""
    if now.time_s - before.time_s < 0.15:  # too short to tell movement from the detector's jitter
        return before.velocity
    return Motion.along([before.time_s, now.time_s], np.array([before.box, now.box])).velocity


@dataclass(frozen=True, slots=True)
class Step:
    """What one segment adds to a track."""

    track: Track
    boxes: Boxes
    """One for each frame; NaN where the vehicle was not seen."""
    whole: NDArray[np.bool_]
    """The frames whose box is known to hold all of the vehicle."""


class Tracker:
    """Keeps the tracks of one camera. `prefix` begins their ids; `tracks` continues earlier ones."""

    def __init__(self, prefix: str, tracks: Sequence[Track] = ()) -> None:
        self.prefix, self.tracks = prefix, list(tracks)

    def lead(self, pictures: Sequence[Pyramid], times_s: Boxes) -> list[Path]:
        """Drop the tracks that are gone for good, and say where each other one leads through a segment."""
        self.tracks = [track for track in self.tracks if track.is_awaited(times_s[0], pictures[0].limits)]
        return [trace(track.motion, track.patch, track.cut, pictures, times_s) for track in self.tracks]

    def hold(self, times_s: Boxes) -> list[Step]:
        """Pass over a segment in which nothing changed: whatever was in view is still there."""
        steps = []
        for track in self.tracks:
            if track.motion.time_s == times_s[0]:
                track.motion = Motion(times_s[-1], track.motion.box, np.zeros(3))
                if track.detected_s == times_s[0] and track.standing_since_s is None:
                    track.standing_since_s = times_s[0]
                boxes = np.tile(track.motion.box, (len(times_s), 1))
                steps.append(Step(track, boxes, np.zeros(len(times_s), bool)))
        return steps

    def update(
        self, paths: Sequence[Path], found: Sequence[Candidate], times_s: Boxes, limits: NDArray
    ) -> list[Step]:
        """Join the paths from `lead` to the detections of the segment's last frame."""
        by_path, by_place = self._costs(paths, found, limits)
        gains = (1 - np.minimum(by_path, by_place)).clip(0)
        # Of two boxes that fit a track, the detector's surer one is the vehicle.
        rows, columns = linear_sum_assignment(gains * [0.5 + each.p_car for each in found], maximize=True)
        matches = {row: column for row, column in zip(rows, columns, strict=True) if gains[row, column] > 0}
        steps, kept = [], []
        for row, (track, path) in enumerate(zip(self.tracks, paths, strict=True)):
            if row in matches:
                candidate = found[matches[row]]
                led_there = by_path[row, matches[row]] < 1
                track.observe(candidate, path if led_there else None)
                steps.append(_step(track, candidate.path, path if led_there else None))
            elif path.followed[-1] and (by_path[row, list(matches.values())] < 0.5).any():
                continue  # it has slid onto a vehicle that has a track already
            elif path.followed[1:].any():
                steps.append(_carry_undetected(track, path))
            kept.append(track)
        for column, candidate in enumerate(found):
            if column not in matches.values() and _is_new_vehicle(candidate, kept):
                track = Track(f"{self.prefix}-{times_s[-1] * 1000:.0f}-{column}", candidate.now, times_s[-1])
                track.observe(candidate, None)
                steps.append(_step(track, candidate.path, None))
                kept.append(track)
        self.tracks = kept
        return steps

    def _costs(
        self, paths: Sequence[Path], found: Sequence[Candidate], limits: NDArray
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Costs of joining each track and detection: by their paths, and by where the track stood."""
        by_place = np.full((len(paths), len(found)), np.inf)
        if not by_place.size:
            return by_place, by_place
        by_path = path_costs(paths, [each.path for each in found], limits)
        beginnings = np.array([each.path.end.box for each in found])
        speeds = np.array([0 if each.now.velocity is None else each.path.end.speed for each in found])
        colours = np.array([_colour(each.patch) for each in found])
        headings = np.array([_heading(each.path.end) for each in found])
        for row, (track, path) in enumerate(zip(self.tracks, paths, strict=True)):
            by_path[row, headings @ _heading(path.end) < -0.3] = np.inf
            if track.standing_since_s is not None:
                # No colour test here: a parked car stays itself when the light changes.
                apart = mismatch(track.motion.box, beginnings, np.ones(4, bool))
                by_place[row] = 0.3 + 0.7 * apart / TOLERANCE + 0.5 * speeds
                if track.motion.standing and not path.followed[1:].any():
                    by_path[row] = np.inf
            if track.patch is not None:
                bridged = [not (path.followed & each.path.followed).any() for each in found]
                by_path[row] += bridged * np.abs(colours - _colour(track.patch)).mean(axis=1) / 150
        return by_path, by_place


def _colour(patch: NDArray[np.float32]) -> NDArray[np.float32]:
    return patch[3:-3, 3:-3].mean(axis=(0, 1))


def _heading(motion: Motion) -> Boxes:
    if motion.velocity is None or motion.speed < MOVING_SIZES_PER_S:
        return np.zeros(3)
    return motion.velocity / motion.speed


def _step(track: Track, path: Path, led: Path | None) -> Step:
    other = led or path
    whole = (path.followed & ~path.cut.any()) | (other.followed & ~other.cut.any())
    return Step(track, blend(other, path), whole)


def _carry_undetected(track: Track, path: Path) -> Step:
    travel = np.linalg.norm(centres(path.end.box) - centres(track.motion.box)) / sizes(track.motion.box)
    if track.standing_since_s is None or travel > 0.5:
        if track.standing_since_s is not None:
            track.standing_since_s, track.detected_s = None, track.motion.time_s
        track.motion, track.patch = path.end, path.patch
        return _step(track, path, None)
    # A nudge by a passer-by is undone: the vehicle stays where it was detected.
    track.motion = Motion(path.end.time_s, track.motion.box, np.zeros(3))
    return _step(track, replace(path, boxes=np.tile(track.motion.box, (len(path.boxes), 1))), None)


def _is_new_vehicle(found: Candidate, tracks: Sequence[Track]) -> bool:
    box, size = found.now.box, sizes(found.now.box)
    travel = np.linalg.norm(centres(box) - centres(found.path.end.box)) / size
    if size < MIN_BIRTH_PX or found.p_car < (MIN_MOVING_P if travel >= 1 else DEFAULT_MIN_P):
        return False
    if travel >= 1 and found.p_car >= DEFAULT_MIN_P:
        return True
    # The part of a known vehicle that shows beside a passing one is not another vehicle.
    unseen = [track for track in tracks if track.detected_s < found.now.time_s]
    places = np.array([track.motion.at(found.now.time_s) for track in unseen]).reshape(-1, 4)
    return not (intersections(box[None], places) > 0.8 * size**2).any()
