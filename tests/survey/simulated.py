"""Surveys made of simulated rows, for tests and benchmarks that need no models."""

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from carcensus.catalogs.catalog import load_catalog
from carcensus.survey import rows
from carcensus.survey.schema import conform
from carcensus.survey.store import Survey
from carcensus.vision.detections import COLOURS, EMBEDDING_SIZE, TOP_CLASSES, Appearance


def write_survey(path, images, cars, tracks=None, *, catalog=None, fleet=None, **options):
    """Create a survey at `path` from DataFrames (or dicts of columns), as `add_rows` fills them in."""
    survey = Survey.create(
        path,
        catalog=catalog or load_catalog(),
        settings={"quality": "fast", "model": None, "cropped": False, "fleet": fleet},
        provenance={"space_id": "simulated"},
    )
    add_rows(survey, images, cars, tracks, **options)
    return survey


def add_rows(survey, images, cars, tracks=None, *, embeddings="random", seed=0):
    """Commit one batch. Every column of the schema that is left out gets a plain default.

    A car gives `image_id`, or `image`: a row number of `images`. Two more shorthands make it certain of
    one answer: `class_index` (a catalog row) and `colour` (a name). `embeddings` is an (n, 768) array,
    "random" for unrelated vectors, or None to store none, which suits large surveys.
    """
    images = _images(pd.DataFrame(images), first=survey.count("images"))
    cars = pd.DataFrame(cars).reset_index(drop=True)
    if "image_id" not in cars:
        cars["image_id"] = images["image_id"].to_numpy()[np.asarray(cars.get("image", []), int)]
    if isinstance(embeddings, str):
        embeddings = np.random.default_rng(seed).standard_normal((len(cars), EMBEDDING_SIZE), np.float32)
    if "embedding" in cars:
        embeddings = np.stack(cars.pop("embedding"))
    if tracks is not None:
        tracks = _arrow(_with_defaults(pd.DataFrame(tracks), p_car=1.0, kind="car"))
    survey.commit(_arrow(images), _cars(cars, embeddings, len(survey.catalog)), tracks)


def _images(images, first):
    names = pd.Series([f"{first + row:016x}" for row in range(len(images))], images.index, dtype=str)
    images = _with_defaults(images, image_id=names, status="ok", media="photo", width=1280, height=720)
    images = _with_defaults(images, path="/simulated/" + names + ".jpg", file_id=images["image_id"])
    if "taken_at" in images:
        images["taken_at"] = pd.to_datetime(images["taken_at"]).dt.floor("ms")
    return images


def _cars(cars, embeddings, n_classes):
    cars = _with_defaults(cars, x1=500.0, y1=300.0, azimuth_deg=0.0, distance_m=10.0, p_car=1.0, kind="car")
    cars = _with_defaults(cars, x2=cars["x1"] + 200, y2=cars["y1"] + 120, named=True, quality=1.0)
    cars = _with_defaults(
        cars,
        car_id=cars["image_id"].astype(str) + "-" + cars.groupby("image_id").cumcount().astype(str),
        size_px=np.sqrt((cars["x2"] - cars["x1"]) * (cars["y2"] - cars["y1"])),
        class_index=0,
        colour="white",
        thumbnail=None if embeddings is None else rows.thumbnail(Image.new("RGB", (40, 24), "grey")),
    )
    vectors = np.zeros((len(cars), 0)) if embeddings is None else np.asarray(embeddings, np.float32)
    ranks = np.arange(min(TOP_CLASSES, n_classes))
    appearance = Appearance(
        embedding=vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9),
        named=cars["named"].to_numpy(bool),
        quality=cars["quality"].to_numpy(np.float32),
        top_classes=(cars["class_index"].to_numpy(int)[:, None] + ranks) % n_classes,
        top_p=np.tile((ranks == 0).astype(np.float32), (len(cars), 1)),
        colour_p=(cars["colour"].to_numpy(object)[:, None] == np.array(COLOURS, object)).astype(np.float32),
    )
    if "top_p" in cars:
        cars = _with_defaults(cars, rest_p=[max(1.0 - sum(p), 0.0) for p in cars["top_p"]])
    given = _arrow(cars)
    columns = rows.appearance_columns(appearance) | dict(zip(given.column_names, given.columns, strict=True))
    return conform("cars", pa.table(columns))


def _with_defaults(table, **defaults):
    return table.assign(**{name: value for name, value in defaults.items() if name not in table})


def _arrow(table):
    return pa.table({name: pa.array(values) if len(table) else pa.nulls(0) for name, values in table.items()})
