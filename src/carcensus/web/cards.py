"""Vehicles as the API gives them, and the pictures that they were seen in."""

import base64
import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from carcensus.catalogs.answers import runners_up
from carcensus.catalogs.fleets import posterior
from carcensus.errors import InputError
from carcensus.imagery.drawing import draw_boxes
from carcensus.imagery.inputs import local_path, read_bytes
from carcensus.imagery.photos import load_frame
from carcensus.survey.labels import BOX, find_sighting
from carcensus.survey.rows import as_appearance, content_id
from carcensus.video.reader import frame_at
from carcensus.vision.identify import ATTRIBUTES
from carcensus.web.shelf import Shelf

PICTURE_PX = 1600
_FACTS = [
    "vehicle_id", "car_id", "path", "n_sightings", "lat", "lon", "p_car", "kind", "parked",
    "first_seen", "last_seen", "camera", "direction",
]  # fmt: skip


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows in the types of JSON, with times in ISO 8601."""
    return list(json.loads(table.to_json(orient="records", date_format="iso")))


def as_jpeg(picture: Image.Image, *, longest_px: int | None = PICTURE_PX) -> bytes:
    if longest_px:
        picture.thumbnail((longest_px, longest_px))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return buffer.getvalue()


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def cards(shelf: Shelf, found: pd.DataFrame, *, with_runners_up: bool = False) -> list[dict[str, Any]]:
    """Rows of `vehicles`, each with its thumbnail and its answers in the form that `identify` gives."""
    if found.empty:
        return []
    sightings = _sightings(
        shelf, found["car_id"].tolist(), ["thumbnail", *["top_classes", "top_p"] * with_runners_up]
    )
    result = [
        {"survey": shelf.number}
        | {name: row[name] for name in _FACTS}
        | {
            name: {"value": row[name], "p": row[f"{name}_p"], "sure": row[f"{name}_sure"]}
            for name in ATTRIBUTES
        }
        | {
            "year_range": row["year_start"] and [row["year_start"], row["year_end"]],
            "thumbnail": thumbnail and data_url(thumbnail),
            "remote": _is_remote(row["path"]),
        }
        for row, thumbnail in zip(records(found), sightings["thumbnail"].to_pylist(), strict=True)
    ]
    if with_runners_up:
        catalog, seen = shelf.survey.catalog, as_appearance(sightings.combine_chunks().to_batches()[0])
        place = {
            "lat": found["lat"],
            "lon": found["lon"],
            "year": found["first_seen"].dt.year.to_numpy(float),
        }
        p = posterior(catalog, seen.top_classes, seen.top_p, fleet=shelf.fleet, **place)
        for card, others in zip(result, runners_up(catalog, seen.top_classes, p), strict=True):
            card["runners_up"] = others
    return result


def boxed_frame(shelf: Shelf, car_id: str, *, download: bool) -> bytes:
    """The picture that holds a sighting, with its box. It is decoded and drawn anew: no file is ever sent."""
    with shelf.cursor() as cursor:
        seen = find_sighting(cursor, car_id)
    path = seen["path"]
    if _is_remote(path) and not download:
        raise InputError("this picture is not on this machine: add download=true to fetch it")
    try:
        if seen["time_s"] is not None or seen["start_s"] is not None:
            frame = frame_at(path, seen["start_s"] if seen["time_s"] is None else seen["time_s"])
        elif content_id(data := read_bytes(path)) == seen["image_id"]:
            frame = load_frame(data, max_side=PICTURE_PX)
        else:
            raise InputError("it has changed since the scan")
    except InputError as error:
        raise InputError(f"Cannot show {path}: {error}") from error
    return as_jpeg(draw_boxes(frame, np.array([[seen[side] for side in BOX]]), [""]))


def _is_remote(path: str) -> bool:
    return "://" in local_path(path)


def _sightings(shelf: Shelf, car_ids: Sequence[str], columns: Sequence[str]) -> pa.Table:
    """One row for each id, in order."""
    query = f"SELECT car_id, {', '.join(columns)} FROM cars WHERE list_contains(?, car_id)"
    with shelf.cursor() as cursor:
        table = cursor.sql(query, params=[car_ids]).to_arrow_table()
    row_of = {car_id: row for row, car_id in enumerate(table["car_id"].to_pylist())}
    return table.take([row_of[car_id] for car_id in car_ids])
