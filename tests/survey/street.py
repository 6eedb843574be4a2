"""A simulated drive past parked cars, whose truth is known."""

import numpy as np
import pandas as pd

from carcensus import geo
from carcensus.vision.detections import EMBEDDING_SIZE

ORIGIN = (41.88, -87.63)
START = pd.Timestamp("2024-06-01 12:00")


def position(east_m, north_m):
    return geo.moved(*ORIGIN, np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m))


def looks(identities, *, same=0.93, unlike=0.78, seed=0):
    """Embeddings whose cosine is `same` between sightings of one identity and `unlike` between others."""
    identities, random = np.asarray(identities), np.random.default_rng(seed)

    def directions(count):
        return random.standard_normal((count, EMBEDDING_SIZE), np.float32) / EMBEDDING_SIZE**0.5

    shared = unlike**0.5 * directions(1) + (same - unlike) ** 0.5 * directions(identities.max() + 1)
    return shared[identities] + (1 - same) ** 0.5 * directions(len(identities))


def drive(n_points, *, cars_per_point=3, times_seen=3, spacing_m=25.0, jitter_m=3.0, seed=0):
    """Panoramas along a street that runs north, and the sightings in them. `vehicle` is the true car.

    Fixes are off by `jitter_m`, headings by 4 degrees and ranges by 15%, all independently.
    """
    random = np.random.default_rng(seed)
    lat, lon = position(
        *(random.normal(0, jitter_m, (2, n_points)) + np.outer([0, spacing_m], range(n_points)))
    )
    images = pd.DataFrame({"lat": lat, "lon": lon, "heading_deg": random.normal(0, 4, n_points) % 360})
    images = images.assign(media="panorama", taken_at=START + pd.to_timedelta(images.index * 2.5, "s"))
    n_cars = n_points * cars_per_point
    north_m = (np.arange(n_cars) + random.uniform(0, 0.3, n_cars)) * spacing_m / cars_per_point
    east_m = np.where(np.arange(n_cars) % 2, 5.0, -5.0)
    vehicle = np.arange(n_cars).repeat(times_seen)
    image = (
        np.round(north_m[vehicle] / spacing_m).astype(int)
        + np.tile(range(times_seen), n_cars)
        - times_seen // 2
    )
    ahead_m = north_m[vehicle] - image * spacing_m
    cars = {
        "image": image,
        "vehicle": vehicle,
        "azimuth_deg": np.degrees(np.arctan2(east_m[vehicle], ahead_m)),
        "distance_m": np.hypot(east_m[vehicle], ahead_m) * random.lognormal(0, 0.15, len(vehicle)),
    }
    return images, pd.DataFrame(cars)[(image >= 0) & (image < n_points)].reset_index(drop=True)
