"""Join the detections of key frames into one track for each vehicle. Every setting is in seconds or sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from carcensus.video.following import VELOCITY_SPAN_S, Boxes, Motion, Patch, Pyramid, Velocity, centres, sizes
from carcensus.video.paths import Candidate, Path, blend, in_view, mismatch, path_costs, trace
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
SPOT_TOLERANCE = 0.2
ONE_SIDED_COST = 0.3
STILL = (0.0, 0.0, 0.0)


class Link(IntEnum):
    """Why a detection is taken to be a track's."""

    BOTH = 0
    """The track followed forwards and the detection traced backwards keep together."""
    BACKWARD = 1
    """Only the trace backwards arrives."""
    FORWARD = 2
    """Only the track arrives."""


@dataclass(eq=False)
class Track:
    """One vehicle, as far as it has been seen."""

    track_id: str
    motion: Motion
    """Where it was last followed."""
    detected_s: float
    has_moved: bool = False
    spot: Boxes | None = None
    """Where it stands, if it does."""
    standing_since_s: float = 0.0
    patch: Patch | None = None
    cut: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(4, bool))
    votes: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(KINDS)))
    """The summed P(car) of its detections, by kind."""
    n_detections: int = 0
    best_p: float = 0.0
    seen_as: int | None = None
    """Its kind from a close look, which knows a pickup from a lorry better than the detector does."""

    @property
    def kind(self) -> int:
        return int(self.votes.argmax()) if self.seen_as is None else self.seen_as

    @property
    def p_car(self) -> float:
        """One good look proves a thing that drives. A thing that stands must convince on average."""
        return self.best_p if self.has_moved else float(self.votes.sum() / self.n_detections)

    @property
    def is_parked(self) -> bool:
        settled = self.motion.time_s - self.standing_since_s >= SETTLED_S
        return self.spot is not None and (settled or not self.has_moved)

    def is_on_spot(self, box: Boxes) -> bool:
        return self.spot is not None and bool(mismatch(self.spot, box, np.ones(4, bool)) < SPOT_TOLERANCE)

    def stand(self, time_s: float) -> None:
        if self.spot is None:
            self.spot, self.standing_since_s = self.motion.box, self.motion.time_s
        self.motion = Motion(time_s, self.motion.box, STILL)

    def observe(self, found: Candidate, before: Motion | None = None) -> None:
        """Take a detection as this vehicle's. `before` gives a velocity if the detection has none."""
        motion = found.now
        if not self.is_on_spot(motion.box):
            self.spot = None
        if motion.velocity is None and before is not None:
            # The box of a parked car jumps about as others cover it, and that is not a velocity.
            motion = replace(motion, velocity=STILL if self.is_parked else _bridging_velocity(before, motion))
        if motion.standing and self.spot is None:
            self.spot, self.standing_since_s = motion.box, motion.time_s
        self.has_moved |= (
            self.spot is None and motion.velocity is not None and motion.speed > MOVING_SIZES_PER_S
        )
        self.motion, self.detected_s = motion, motion.time_s
        self.patch, self.cut = found.patch, found.path.cut
        self.votes[found.kind] += found.p_car
        self.n_detections += 1
        self.best_p = max(self.best_p, found.p_car)

    def is_awaited(self, now_s: float, limits: NDArray) -> bool:
        if self.spot is None:
            return now_s - self.detected_s <= MAX_UNDETECTED_S and bool(
                in_view(self.motion.at(now_s), limits)
            )
        return now_s - self.motion.time_s <= (
            MAX_HIDDEN_PARKED_S if self.is_parked else MAX_HIDDEN_IN_QUEUE_S
        )

    def lead(self, pictures: Sequence[Pyramid], times_s: Boxes) -> Path:
        path = trace(self.motion, self.patch, self.cut, pictures, times_s)
        # However long a parked car is hidden, it is expected exactly where it stood.
        return replace(path, slack=path.slack.clip(0, 0.02)) if self.is_parked and path.end.standing else path


def _bridging_velocity(before: Motion, now: Motion) -> Velocity | None:
    """The velocity of a detection that could not be traced back, from where its track last was."""
    if now.time_s - before.time_s < VELOCITY_SPAN_S:  # too short to tell movement from the detector's jitter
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
        return [track.lead(pictures, times_s) for track in self.tracks]

    def hold(self, times_s: Boxes) -> list[Step]:
        """Pass over a segment in which nothing changed: whatever was in view is still there."""
        steps = []
        for track in self.tracks:
            if track.motion.time_s == times_s[0]:
                if track.detected_s == times_s[0]:
                    track.stand(times_s[-1])
                track.motion = Motion(times_s[-1], track.motion.box, STILL)
                boxes = np.tile(track.motion.box, (len(times_s), 1))
                steps.append(Step(track, boxes, np.zeros(len(times_s), bool)))
        return steps

    def update(
        self, paths: Sequence[Path], found: Sequence[Candidate], times_s: Boxes, limits: NDArray
    ) -> list[Step]:
        """Join the paths from `lead` to the detections of the segment's last frame."""
        costs = self._costs(paths, found, limits)
        gains = (1 - costs.min(axis=0)).clip(0)
        # Of two boxes that fit a track, the detector's surer one is the vehicle.
        rows, columns = linear_sum_assignment(gains * [0.5 + each.p_car for each in found], maximize=True)
        matches = {row: column for row, column in zip(rows, columns, strict=True) if gains[row, column] > 0}
        steps, kept = [], []
        for row, (track, path) in enumerate(zip(self.tracks, paths, strict=True)):
            if row in matches:
                link = Link(costs[:, row, matches[row]].argmin())
                steps.append(_joined(track, path, found[matches[row]], link))
            elif path.followed[-1] and (costs[Link.BOTH, row, list(matches.values())] < 0.5).any():
                continue  # it has slid onto a vehicle that has a track already
            elif path.followed[1:].any():
                steps.append(_carry_undetected(track, path))
            kept.append(track)
        for column, candidate in enumerate(found):
            if column not in matches.values() and _is_new_vehicle(candidate, kept):
                track = Track(f"{self.prefix}-{times_s[-1] * 1000:.0f}-{column}", candidate.now, times_s[-1])
                track.observe(candidate)
                steps.append(_step(track, candidate.path, None))
                kept.append(track)
        self.tracks = kept
        return steps

    def _costs(
        self, paths: Sequence[Path], found: Sequence[Candidate], limits: NDArray
    ) -> NDArray[np.float64]:
        """The cost of each kind of Link between each track and each detection."""
        costs = np.full((len(Link), len(paths), len(found)), np.inf)
        if not costs.size:
            return costs
        costs[:] = path_costs(paths, [each.path for each in found], limits)
        costs[[Link.BACKWARD, Link.FORWARD]] += ONE_SIDED_COST
        colours = np.array([_colour(each.patch) for each in found])
        headings = np.array([_heading(each.path.end) for each in found])
        followed = np.array([each.path.followed for each in found])
        for track, path, links in zip(self.tracks, paths, costs.swapaxes(0, 1), strict=True):
            links[Link.BOTH, headings @ _heading(path.end) < -0.3] = np.inf
            links[[Link.BACKWARD, Link.FORWARD]] += 0.4 * (headings @ _heading(track.motion) < -0.3)
            # No colour test for a parked car, which stays itself when the light changes.
            if track.patch is not None and not track.is_parked:
                unlike = np.abs(colours - _colour(track.patch)).mean(axis=1) / 150
                links[Link.BOTH] += unlike * ~(followed & path.followed).any(axis=1)
                links[[Link.BACKWARD, Link.FORWARD]] += unlike
        return costs


def _joined(track: Track, path: Path, found: Candidate, link: Link) -> Step:
    if link == Link.FORWARD:
        # The trace back went astray, as when the detected box holds a pole: keep to the track's own.
        now = replace(found.now, velocity=None)
        only_now = replace(found.path, slack=np.append(np.ones(len(path.slack) - 1), 0))
        patch = found.patch if path.patch is None else path.patch
        found = replace(found, path=only_now, now=now, patch=patch)
    track.observe(found, track.motion if link == Link.BACKWARD else path.end)
    return _step(track, found.path, None if link == Link.BACKWARD else path)


def _colour(patch: Patch) -> Patch:
    return patch[3:-3, 3:-3].mean(axis=(0, 1))


def _heading(motion: Motion) -> Boxes:
    if motion.velocity is None or motion.speed < MOVING_SIZES_PER_S:
        return np.zeros(3)
    return np.divide(motion.velocity, motion.speed)


def _step(track: Track, path: Path, led: Path | None) -> Step:
    other = led or path
    whole = (path.followed & ~path.cut.any()) | (other.followed & ~other.cut.any())
    return Step(track, blend(other, path), whole)


def _carry_undetected(track: Track, path: Path) -> Step:
    if not track.is_on_spot(path.end.box):
        if track.spot is not None:
            track.spot, track.detected_s = None, track.motion.time_s
        track.motion, track.patch = path.end, path.patch
    elif track.is_parked:  # a nudge by a passer-by is undone
        track.stand(path.end.time_s)
        path = replace(path, boxes=np.tile(track.motion.box, (len(path.boxes), 1)))
    else:
        track.motion = path.end
    return _step(track, path, None)


def _is_new_vehicle(found: Candidate, tracks: Sequence[Track]) -> bool:
    box, size = found.now.box, sizes(found.now.box)
    travel = np.linalg.norm(centres(box) - centres(found.path.end.box)) / size
    if size < MIN_BIRTH_PX or found.p_car < (MIN_MOVING_P if travel >= 1 else DEFAULT_MIN_P):
        return False
    if travel >= 1 and found.p_car >= DEFAULT_MIN_P and not found.path.cut.any():
        return True
    # The part of a known vehicle that shows beside a passing one is not another vehicle.
    unseen = [track for track in tracks if track.detected_s < found.now.time_s]
    places = np.array([track.motion.at(found.now.time_s) for track in unseen]).reshape(-1, 4)
    return not (intersections(box[None], places) > 0.8 * size**2).any()
