"""A simulated city on a river, with dearer cars in its richer parts, for tests and benchmarks."""

from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from carcensus.catalogs.catalog import load_catalog
from carcensus.catalogs.fleets import fleet_prior
from carcensus.survey.rows import thumbnail
from carcensus.workflows.drawn import render, shapes
from tests.survey.simulated import add_rows, write_survey

CENTRE, DEGREES_PER_KM = np.array([-93.6, 41.6]), np.array([0.012, 0.009])
PAINTS = {"white": 26, "black": 23, "silver": 24, "blue": 11, "red": 11, "green": 3, "orange": 1, "yellow": 1}
CARS_PER_PHOTO, BATCH = 4, 50_000
HOSTILE = """</script><img src=x onerror="throw 1"><a href="x">&amp;"""


def wealth(xy):
    """From about -1 to 1, over a city of radius 1."""
    bumps = [
        (-0.45, 0.4, 1.3),
        (0.55, 0.35, 0.8),
        (0.05, -0.1, -1.0),
        (0.4, -0.55, -0.8),
        (-0.55, -0.45, 0.4),
    ]
    return sum(height * np.exp(-((xy - (x, y)) ** 2).sum(axis=1) / 0.12) for x, y, height in bumps)


def _land():
    angle = np.linspace(0, 2 * np.pi, 200)
    radius = 0.92 + 0.07 * np.sin(3 * angle) + 0.04 * np.cos(7 * angle)
    x = np.linspace(-1.4, 1.4, 200)
    river = shapely.LineString(np.column_stack([x, 0.13 * np.sin(4 * x) - 0.3 * x + 0.05])).buffer(0.018)
    return shapely.Polygon(np.column_stack([1.25 * radius * np.cos(angle), radius * np.sin(angle)])) - river


def _scatter(land, count, rng):
    """Points on land, denser towards the centre."""
    xy = rng.normal(0, (0.75, 0.6), (3 * count + 50, 2))
    return xy[shapely.contains_xy(land, *xy.T)][:count]


def _districts(land, count, rng):
    seeds = _scatter(land, count, rng)
    for _ in range(3):  # evens them out, as real tracts are
        cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=land))
        edge = ~shapely.contains(land, cells)
        cells[edge] = shapely.intersection(cells[edge], land)
        seeds = shapely.get_coordinates(shapely.centroid(cells))
    return cells, seeds


@cache
def drawn_thumbnail(body, colour):
    canvas, view = np.full((260, 320, 3), (150, 152, 155), np.uint8), render.Viewpoint(0, 380, (320, 260))
    car = render.ParkedCar(
        body if body in shapes.BODIES else "van" if body == "minivan" else "coupe", colour, 0, 9, 35
    )
    x1, y1, x2, y2 = render.draw_car(canvas, car, view)
    return thumbnail(Image.fromarray(canvas).crop((x1 - 6, y1 - 25, x2 + 6, y2 + 25)))


def _classes(catalog, richness, rng):
    prior, log_price = (
        fleet_prior(catalog, "us", 2024),
        np.log(np.nan_to_num(catalog.resale_usd(2024), nan=9000)),
    )
    levels, chosen = np.round(richness * 5).astype(int), np.zeros(len(richness), int)
    for level in np.unique(levels):
        p = prior * np.exp(0.2 * level * log_price) * (log_price < np.log(120_000))
        chosen[levels == level] = rng.choice(len(p), (levels == level).sum(), p=p / p.sum())
    return chosen


def write_city(path, n_cars, n_areas, *, drawn=False, embeddings=None, seed=0):
    """The survey, and its districts with their `income`. `drawn` gives each car a thumbnail of its body."""
    rng, land, catalog = np.random.default_rng(seed), _land(), load_catalog()
    shapely.prepare(land)
    scale = DEGREES_PER_KM * np.sqrt(n_areas) / 2
    cells, centres = _districts(land, n_areas, rng)
    districts = gpd.GeoDataFrame(
        {
            "area": [f"{number:05d}" for number in range(n_areas)],
            "name": [f"District {number + 1}" for number in range(n_areas)],
            "income": (62_000 * np.exp(0.5 * wealth(centres) + rng.normal(0, 0.1, n_areas))).round(),
        },
        geometry=shapely.transform(cells, lambda xy: CENTRE + xy * scale),
        crs=4326,
    )
    survey = write_survey(path, {}, {}, catalog=catalog)
    for start in range(0, n_cars, BATCH):
        xy = _scatter(land, min(BATCH, n_cars - start) // CARS_PER_PHOTO, rng)
        lon, lat = (CENTRE + xy * scale).T
        days, hours = rng.integers(0, 1000, len(xy)), rng.normal(13, 2.6, len(xy)).clip(6, 20)
        taken_at = pd.Timestamp("2022-09-01") + pd.to_timedelta(24 * days + hours, unit="h")
        images = {"lat": lat, "lon": lon, "taken_at": taken_at, "creator": "Simulated data", "licence": "CC0"}
        # As unordered as real hashes, so that looking one up is no easier.
        images["image_id"] = [f"{number:016x}" for number in rng.integers(2**63, size=len(xy))]
        image = np.arange(len(xy)).repeat(CARS_PER_PHOTO)
        cars = pd.DataFrame({"image": image, "class_index": _classes(catalog, wealth(xy)[image], rng)})
        cars["colour"] = rng.choice(list(PAINTS), len(cars), p=np.divide(list(PAINTS.values()), 100))
        cars["named"] = rng.random(len(cars)) < 0.85
        bodies = (
            catalog.table["body"].to_numpy(object)[cars["class_index"]] if drawn else ["sedan"] * len(cars)
        )
        cars["thumbnail"] = list(
            map(drawn_thumbnail, bodies, cars["colour"] if drawn else ["red"] * len(cars))
        )
        add_rows(survey, images, cars, embeddings=embeddings, seed=start)
    return survey, districts
