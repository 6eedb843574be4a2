"""Geotagged photos of drawn streets, and the truth about every car in them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from carcensus import geo
from carcensus.cache import replacing
from carcensus.imagery.metadata import FULL_FRAME_DIAGONAL_MM
from carcensus.parallel import map_in_order
from carcensus.workflows.drawn.render import ParkedCar, Viewpoint, draw_car, draw_shadow
from carcensus.workflows.drawn.scenery import draw_scenery
from carcensus.workflows.drawn.surfaces import PAINTS

SIZE = (960, 540)
SUPERSAMPLING = 2
FOCAL_35MM = 28
START = datetime(2024, 6, 12, 10, 0)
SITES_PER_BLOCK, SITE_SPACING_M = 5, 32.0
BAYS_M = (-4.9, 0.0, 4.9)
SECOND_LOOKS = (2, 12)
"""Sites that are photographed again a step further on, so that some cars are seen twice."""
SECOND_LOOK_STEP_M = 0.5

# Farmland in Kansas, where no real street can be mistaken for these. Each block has a fleet of its own.
BLOCKS = (
    ((39.84808, -98.60003), 0.0, ("sedan", "hatchback", "hatchback")),
    ((39.85121, -98.59949), 90.0, ("suv", "coupe", "sedan")),
    ((39.85011, -98.60340), 180.0, ("pickup", "suv", "pickup")),
    ((39.84697, -98.60394), 270.0, ("van", "sedan", "hatchback")),
)


@dataclass(frozen=True)
class Street:
    """What was drawn."""

    folder: Path
    photos: pd.DataFrame
    """path, block, lat, lon, heading_deg and taken_at, as in each photo's EXIF."""
    cars: pd.DataFrame
    """A row for each car in each photo: path, x1, y1, x2, y2, body, colour, lat, lon, block and `vehicle`,
    a number that the sightings of one car share."""


def draw_street(folder: str | Path, *, seed: int = 0) -> Street:
    """Draw 22 photos of 60 cars on four blocks into `folder`. The same `seed` gives the same files."""
    folder = Path(folder).absolute()
    shots = sorted(
        [(site, 0.0) for site in range(len(BLOCKS) * SITES_PER_BLOCK)]
        + [(site, SECOND_LOOK_STEP_M) for site in SECOND_LOOKS]
    )

    def take(number: int) -> tuple[dict, list[dict]]:
        return _take_photo(folder / f"street-{number + 1:02}.jpg", *shots[number], seed)

    photos, cars = zip(*map_in_order(take, range(len(shots))), strict=True)
    return Street(folder, pd.DataFrame(photos), pd.DataFrame([car for seen in cars for car in seen]))


def _take_photo(path: Path, site: int, step_m: float, seed: int) -> tuple[dict, list[dict]]:
    rng = np.random.default_rng([seed, site])
    block, along = divmod(site, SITES_PER_BLOCK)
    centre, heading_deg, bodies = BLOCKS[block]
    start_m = (along - SITES_PER_BLOCK // 2) * SITE_SPACING_M

    def position(x_m: float, y_m: float) -> dict[str, float]:
        lat, lon = geo.moved(*geo.moved(*centre, heading_deg + 90, start_m + x_m), heading_deg, y_m)
        return {"lat": float(lat), "lon": float(lon), "block": block}

    colours = rng.choice(list(PAINTS), len(BAYS_M), replace=False).tolist()
    cars = [
        ParkedCar(body, colour, x_m, rng.uniform(11.6, 12.4), _turn_deg(x_m, rng))
        for body, colour, x_m in zip(rng.permutation(bodies).tolist(), colours, BAYS_M, strict=True)
    ]
    picture, boxes = _picture(cars, step_m, rng)
    taken_at = START + timedelta(minutes=10 * block, seconds=30 * along + 5 * step_m)
    photo = {"path": str(path), **position(step_m, 0), "heading_deg": heading_deg, "taken_at": taken_at}
    with replacing(path) as scratch:
        picture.save(scratch, quality=90, exif=_exif(photo))
    return photo, [
        {"path": str(path), **dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))}
        | {"body": car.body, "colour": car.colour, "vehicle": site * len(BAYS_M) + bay}
        | position(car.x_m, car.y_m)
        for bay, (car, box) in enumerate(zip(cars, boxes, strict=True))
    ]


def _turn_deg(x_m: float, rng: np.random.Generator) -> float:
    """A turn that shows the camera one side and one end, mostly the front."""
    oblique = rng.choice([1, -1]) * rng.uniform(36, 46)
    return float(90 + oblique + 180 * (rng.random() < 0.25) - math.degrees(math.atan2(x_m, 12)))


def _picture(
    cars: list[ParkedCar], step_m: float, rng: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    size = SIZE[0] * SUPERSAMPLING, SIZE[1] * SUPERSAMPLING
    view = Viewpoint(step_m, FOCAL_35MM * math.hypot(*size) / FULL_FRAME_DIAGONAL_MM, size)
    canvas = draw_scenery(view, rng)
    for car in cars:
        draw_shadow(canvas, car, view)
    boxes = np.array([draw_car(canvas, car, view) for car in cars]) / SUPERSAMPLING
    pixels = cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA)
    grain = cv2.cvtColor(rng.integers(240, 256, SIZE[::-1], np.uint8), cv2.COLOR_GRAY2RGB)
    return Image.fromarray(cv2.multiply(pixels, grain, scale=1 / 248)), boxes


def _exif(photo: dict) -> Image.Exif:
    def sexagesimal(degrees: float) -> tuple[float, float, float]:
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        return *divmod(minutes, 60), round(seconds, 4)

    exif = Image.Exif()
    exif[Base.ImageDescription] = "A scene drawn by carcensus, not a photograph"
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: f"{photo['taken_at']:%Y:%m:%d %H:%M:%S}",
        Base.OffsetTimeOriginal: "-05:00",
        Base.FocalLengthIn35mmFilm: FOCAL_35MM,
    }
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: sexagesimal(photo["lat"]),
        GPS.GPSLongitudeRef: "W",
        GPS.GPSLongitude: sexagesimal(photo["lon"]),
        GPS.GPSImgDirectionRef: "T",
        GPS.GPSImgDirection: photo["heading_deg"],
    }
    return exif
