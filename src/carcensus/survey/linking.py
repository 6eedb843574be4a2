"""Compiled loops that decide which sightings show one vehicle, and which frames repeat a view."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from carcensus.geo import EARTH_RADIUS_M

LINKS = 3
"""Links kept from each sighting to earlier ones: enough to connect a vehicle, in linear memory."""

PASS_S = 600.0
"""Sightings further apart in time belong to different passes and are never merged."""
MOVING_S, TOP_SPEED_M_S = 10.0, 30.0
SPOT_M, SPOT_DEG, BURST_S = 5.0, 30.0, 300.0

# Standard errors of one sighting's position: the fix, and the range and bearing as shares of the range.
FIX_ERROR_M, RANGE_ERROR, BEARING_ERROR = 4.0, 0.25, 0.14
# Chi-squared with two degrees of freedom: 99.9% and 99% of true pairs lie within these.
GATE, BLIND_GATE = 13.8, 9.2
UNAIMED_MISFIT = 2.6
"""Fitting an unknown heading uses up one degree of freedom. Adding this keeps the gates' meaning."""
NEAR_M = 45.0
"""Ranges beyond this are too rough to show whether a vehicle moved."""

# The cosine that two embeddings need, by how much geometry supports the pair. With the street pack,
# neighbouring views of one car give 0.90 to 0.98, and two whole cars up to about 0.85.
LIKENESS_IN_PLACE = 0.87
LIKENESS_IN_REACH = 0.93
LIKENESS_OF_CROPS = 0.98


class Cameras(NamedTuple):
    """The frames in time order. Unknown values are NaN."""

    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    heading_deg: NDArray[np.float32]
    clock_s: NDArray[np.float64]
    panorama: NDArray[np.bool_]
    start: NDArray[np.int64]
    """The sightings of frame f are start[f]:start[f + 1]."""


class Rays(NamedTuple):
    """The sightings in frame order, each as seen from its camera."""

    frame: NDArray[np.int32]
    azimuth_deg: NDArray[np.float32]
    distance_m: NDArray[np.float32]
    p_car: NDArray[np.float32]
    embedded: NDArray[np.bool_]


@njit(cache=True)
def _step_m(cameras: Cameras, first: int, second: int) -> tuple[float, float]:
    turn = (cameras.lon[second] - cameras.lon[first] + 180) % 360 - 180
    east = np.radians(turn) * np.cos(np.radians(cameras.lat[first]))
    return east * EARTH_RADIUS_M, np.radians(cameras.lat[second] - cameras.lat[first]) * EARTH_RADIUS_M


@njit(cache=True)
def _ellipse(bearing_deg: float, distance_m: float) -> tuple[float, float, float, float, float]:
    """A sighting's offset east and north of its camera, and the covariance of its position."""
    sin, cos = np.sin(np.radians(bearing_deg)), np.cos(np.radians(bearing_deg))
    across = FIX_ERROR_M**2 + (BEARING_ERROR * distance_m) ** 2
    along = (RANGE_ERROR**2 - BEARING_ERROR**2) * distance_m**2
    return (
        distance_m * sin,
        distance_m * cos,
        across + along * sin**2,
        across + along * cos**2,
        along * sin * cos,
    )


@njit(cache=True)
def _misfit(east_m: float, north_m: float, first: tuple, second: tuple) -> float:
    """Squared Mahalanobis distance between two ellipses whose cameras are this far apart."""
    x, y = east_m + second[0] - first[0], north_m + second[1] - first[1]
    xx, yy, xy = first[2] + second[2], first[3] + second[3], first[4] + second[4]
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


@njit(cache=True)
def _seen(cameras: Cameras, rays: Rays, sighting: int, aimed: bool) -> tuple[float, ...]:
    """A sighting's ellipse: by the compass if `aimed`, else in its camera's own axes."""
    heading_deg = cameras.heading_deg[rays.frame[sighting]] if aimed else 0.0
    return _ellipse(
        np.float64(heading_deg + rays.azimuth_deg[sighting]), np.float64(rays.distance_m[sighting])
    )


@njit(cache=True)
def _unaimed_misfit(apart_m: float, first: tuple, second: tuple) -> float:
    """The misfit of two ellipses in their cameras' own axes, if both cameras face one unknown way.

    A standing vehicle then shifts in view by as much as the camera moved.
    """
    angle = np.arctan2(first[0] - second[0], first[1] - second[1])
    return UNAIMED_MISFIT + _misfit(apart_m * np.sin(angle), apart_m * np.cos(angle), first, second)


@njit(cache=True, fastmath=True, nogil=True)
def narrowed(halves: NDArray[np.uint16]) -> NDArray[np.int8]:
    """Float16 vectors, given by their bits, as bytes at a scale of their own. Cosines barely move."""
    vectors, row = np.empty(halves.shape, np.int8), np.empty(halves.shape[1], np.float32)
    bits = row.view(np.uint32)
    for index in range(len(halves)):
        largest = 1
        for at in range(len(row)):
            half = halves[index, at]
            bits[at] = (half & 0x8000) << 16 | ((half & 0x7FFF) + (112 << 10)) << 13
            largest = max(largest, half & 0x7FFF)
        scale = np.float32(127) / np.uint32((largest + (112 << 10)) << 13).view(np.float32)
        for at in range(len(row)):
            vectors[index, at] = np.int32(np.rint(row[at] * scale))
    return vectors


@njit(cache=True, fastmath=True)
def _cosine(first: NDArray[np.int8], second: NDArray[np.int8]) -> float:
    both = ours = theirs = np.float32(0)
    for index in range(len(first)):
        a, b = np.float32(first[index]), np.float32(second[index])
        both, ours, theirs = both + a * b, ours + a * a, theirs + b * b
    return float(both / np.sqrt(ours * theirs + 1e-9))


@njit(cache=True)
def _likeness_needed(misfit: float, aimed: bool, apart_m: float, reach_m: float, gap_s: float) -> float:
    """Infinite where geometry rules the pair out. Comparisons with NaN, an unknown, are false."""
    if misfit < GATE:
        return LIKENESS_IN_PLACE + (LIKENESS_IN_REACH - LIKENESS_IN_PLACE) * misfit / GATE
    if not aimed and apart_m < reach_m:
        return LIKENESS_IN_REACH
    if 0 < gap_s <= MOVING_S and apart_m < reach_m + TOP_SPEED_M_S * gap_s:
        return LIKENESS_IN_REACH
    return np.inf


@njit(cache=True, nogil=True)
def link_sightings(
    cameras: Cameras,
    rays: Rays,
    pairs: NDArray[np.int64],
    embeddings: NDArray[np.int8],
    slot: NDArray[np.int32],
    least_likeness: float,
    partners: NDArray[np.int32],
    scores: NDArray[np.float32],
) -> None:
    """Record the best partners of each sighting in `pairs` of (later frame, earlier frame).

    A link that appearance supports scores above zero. One that rests on position alone, because a
    vehicle was too small to look at, scores below zero, and less for doubtful boxes and distant frames.
    `slot` is a sighting's row in `embeddings`.
    """
    for pair in range(len(pairs)):
        later, earlier = pairs[pair, 0], pairs[pair, 1]
        gap_s = abs(cameras.clock_s[later] - cameras.clock_s[earlier])
        east_m, north_m = _step_m(cameras, later, earlier)
        apart_m = np.hypot(east_m, north_m)
        aimed = not np.isnan(cameras.heading_deg[later] + cameras.heading_deg[earlier])
        others = range(cameras.start[earlier], cameras.start[earlier + 1])
        ellipses = [_seen(cameras, rays, np.int64(other), aimed) for other in others]
        for one in range(cameras.start[later], cameras.start[later + 1]):
            ours = _seen(cameras, rays, one, aimed)
            for other in others:
                theirs = ellipses[other - cameras.start[earlier]]
                if aimed:
                    misfit = _misfit(east_m, north_m, ours, theirs)
                else:
                    misfit = _unaimed_misfit(apart_m, ours, theirs)
                if rays.embedded[one] and rays.embedded[other]:
                    reach_m = (1 + RANGE_ERROR) * (rays.distance_m[one] + rays.distance_m[other])
                    needed = _likeness_needed(misfit, aimed, apart_m, reach_m + 2 * FIX_ERROR_M, gap_s)
                    if needed > 1:
                        continue
                    likeness = _cosine(embeddings[slot[one]], embeddings[slot[other]])
                    if likeness > max(needed, least_likeness):
                        _offer(scores[one], partners[one], likeness - max(needed, least_likeness), other)
                elif misfit < BLIND_GATE:
                    doubt = -2 * np.log(rays.p_car[one] * rays.p_car[other] + 1e-6)
                    _offer(scores[one], partners[one], -1 - misfit - doubt - apart_m / (2 * SPOT_M), other)


@njit(cache=True)
def _offer(scores: NDArray[np.float32], partners: NDArray[np.int32], score: float, partner: int) -> None:
    weakest = 0
    for link in range(1, LINKS):
        weakest = link if scores[link] < scores[weakest] else weakest
    if score > scores[weakest]:
        scores[weakest], partners[weakest] = score, partner


@njit(cache=True)
def _share_a_frame(
    cameras: Cameras, rays: Rays, vehicle: NDArray, ring: NDArray, small: int, large: int
) -> bool:
    member = small
    while True:
        frame = rays.frame[member]
        for beside in range(cameras.start[frame], cameras.start[frame + 1]):
            if vehicle[beside] == large:
                return True
        member = ring[member]
        if member == small:
            return False


@njit(cache=True)
def join_links(
    cameras: Cameras, rays: Rays, order: NDArray[np.int64], partners: NDArray[np.int32], named: NDArray
) -> NDArray[np.int32]:
    """Label each sighting by its vehicle, following the links in `order` (indices into the flat table).

    Two sightings in one frame are never joined, and position alone never joins two vehicles that
    were both looked at: a smudge between them would otherwise bridge two unlike cars.
    """
    vehicle = np.arange(len(partners), dtype=np.int32)
    ring = vehicle.copy()  # each vehicle's sightings, as a circular list
    size = np.ones(len(partners), np.int32)
    seen = rays.embedded | named
    for link in order:
        one, other = link // LINKS, partners[link // LINKS, link % LINKS]
        small, large = vehicle[one], vehicle[other]
        if size[small] > size[large]:
            small, large = large, small
        blind = not (rays.embedded[one] and rays.embedded[other])
        if small == large or (blind and seen[small] and seen[large]):
            continue
        if _share_a_frame(cameras, rays, vehicle, ring, small, large):
            continue
        member = small
        for _ in range(size[small]):
            vehicle[member] = large
            member = ring[member]
        ring[small], ring[large] = ring[large], ring[small]
        size[large] += size[small]
        seen[large] |= seen[small]
    return vehicle


@njit(cache=True)
def _share_a_vehicle(cameras: Cameras, vehicle: NDArray[np.int32], first: int, second: int) -> bool:
    for one in range(cameras.start[first], cameras.start[first + 1]):
        for other in range(cameras.start[second], cameras.start[second + 1]):
            if vehicle[one] == vehicle[other]:
                return True
    return False


@njit(cache=True)
def find_repeats(cameras: Cameras, vehicle: NDArray[np.int32], pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which frames repeat an earlier frame's view, given sorted `pairs` of (later, earlier) at one spot.

    Without both times and headings, a shared vehicle has to prove that the view is the same.
    """
    anchor = np.arange(len(cameras.lat))
    for pair in range(len(pairs)):
        later, earlier = pairs[pair, 0], pairs[pair, 1]
        first = anchor[earlier]
        east_m, north_m = _step_m(cameras, later, first)
        gap_s = abs(cameras.clock_s[later] - cameras.clock_s[first])
        turn_deg = abs((cameras.heading_deg[later] - cameras.heading_deg[first] + 180) % 360 - 180)
        if cameras.panorama[later] or cameras.panorama[first]:
            turn_deg = 0 if cameras.panorama[first] else 180
        if (
            anchor[later] != later
            or np.hypot(east_m, north_m) > SPOT_M
            or gap_s > BURST_S
            or turn_deg > SPOT_DEG
        ):
            continue
        if (gap_s > 0 and turn_deg >= 0) or _share_a_vehicle(cameras, vehicle, later, earlier):
            anchor[later] = first
    return anchor != np.arange(len(anchor))


@njit(cache=True)
def judge_parked(cameras: Cameras, rays: Rays, vehicle: NDArray[np.int32], count: int) -> NDArray[np.float32]:
    """1 where a vehicle stood still between its first and last near sighting, 0 where it moved, else NaN."""
    parked, first = np.full(count, np.nan, np.float32), np.full(count, -1, np.int32)
    for last, index in enumerate(vehicle):
        if rays.distance_m[last] > NEAR_M:
            continue
        if first[index] < 0:
            first[index] = last
            continue
        ours, theirs = _seen(cameras, rays, np.int64(first[index]), True), _seen(cameras, rays, last, True)
        east_m, north_m = _step_m(cameras, rays.frame[first[index]], rays.frame[last])
        # Against standing still, the rival is a car that keeps pace with the camera.
        standing, keeping_pace = _misfit(east_m, north_m, ours, theirs), _misfit(0.0, 0.0, ours, theirs)
        if standing > min(GATE, keeping_pace + 4):
            parked[index] = 0
        elif standing < keeping_pace - 4:
            parked[index] = 1
        else:
            parked[index] = np.nan
    return parked


@njit(cache=True)
def summarise(cameras: Cameras, rays: Rays, vehicle: NDArray[np.int32], merit: NDArray) -> tuple:
    """Per vehicle: its best, first and last sighting, their number, its P(car), latitude and longitude.

    The position is the mean of the sightings' own estimates, weighted by their precision. A sighting
    without a heading stands at its camera, and counts only where the vehicle has no other kind; there the
    nearest cameras weigh most.
    """
    count = np.bincount(vehicle).astype(np.int32) if len(vehicle) else vehicle
    best, first, last = np.full_like(count, -1), np.full_like(count, -1), np.full_like(count, -1)
    surest, precision = np.zeros(len(count), np.float32), np.zeros(len(count))
    east_m, north_m = np.zeros(len(count)), np.zeros(len(count))
    for sighting, label in enumerate(vehicle):
        if first[label] < 0:
            first[label] = best[label] = sighting
        if merit[sighting] > merit[best[label]]:
            best[label] = sighting
        last[label], surest[label] = sighting, max(surest[label], rays.p_car[sighting])
        east, north = _step_m(cameras, rays.frame[first[label]], rays.frame[sighting])
        offset = _seen(cameras, rays, sighting, True)
        weight = 1e-9 / (FIX_ERROR_M + rays.distance_m[sighting]) ** 4
        if not np.isnan(offset[0]):
            east, north, weight = east + offset[0], north + offset[1], 1 / (offset[2] + offset[3])
        precision[label] += weight
        east_m[label] += weight * east
        north_m[label] += weight * north
    lat, lon = north_m, east_m  # converted in place
    for label in range(len(count)):
        origin, scale = rays.frame[first[label]], np.degrees(1 / EARTH_RADIUS_M) / precision[label]
        lat[label] = cameras.lat[origin] + north_m[label] * scale
        lon[label] = cameras.lon[origin] + east_m[label] * scale / np.cos(np.radians(cameras.lat[origin]))
        if abs(lon[label]) > 180:
            lon[label] -= 360 * np.sign(lon[label])
    return best, first, last, count, surest, lat, lon
