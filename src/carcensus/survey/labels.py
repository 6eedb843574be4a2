"""What people say the vehicles are, kept apart from the predictions, in `labels/`.

Each answer is a file of its own that never changes, so reviewers cannot overwrite each other and surveys
merge by copying. It names a box in a picture, not a row, so it finds its vehicle again after a rescan.
"""

import json
import time
import uuid
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from carcensus.catalogs.names import name_index
from carcensus.catalogs.schema import BODIES, name_key
from carcensus.errors import InputError, StorageError, require_choice
from carcensus.survey.folder import Folder
from carcensus.survey.store import Survey, open_survey
from carcensus.survey.vehicles import vehicle_ids
from carcensus.vision.detections import COLOURS, iou

PURPOSES = ("correction", "audit")
VERDICTS = ("vehicle", "not_vehicle", "unclear", "withdrawn")
BOX = ["x1", "y1", "x2", "y2"]
SAME_BOX_IOU = 0.5
MAX_NAME_LENGTH = 60
_COLUMNS = {
    **dict.fromkeys(["purpose", "verdict", "make", "model", "body", "colour", "image_id", "path"], "str"),
    **dict.fromkeys(["time_s", *BOX], float),
    "year": "Int64",
}


def add_label(
    survey: Survey | str | Path,
    car_id: str,
    *,
    purpose: str = "correction",
    verdict: str = "vehicle",
    make: str | None = None,
    model: str | None = None,
    body: str | None = None,
    colour: str | None = None,
    year: int | None = None,
    sighting: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Record what a sighting shows, in place of any earlier answer of that `purpose`, and return it.

    A "correction" feeds `train`. An "audit" label must come from a random sample: it measures accuracy and is
    never trained on. `verdict` is "vehicle", "not_vehicle", "unclear", or "withdrawn" to take an answer back.
    Names that the catalog knows get its spelling, and others are kept. `sighting` saves looking the car up.
    """
    survey = open_survey(survey)
    require_choice("purpose", purpose, PURPOSES)
    require_choice("verdict", verdict, VERDICTS)
    answer = _checked(survey, make, model, body, colour) | {"year": year}
    if year is not None and not 1900 <= year <= 2100:
        raise InputError(f"year must be from 1900 to 2100; got {year}")
    if any(answer.values()) != (verdict == "vehicle"):
        raise InputError("a vehicle needs a make, body, colour or year, and no other verdict takes one")
    if sighting is None:
        with survey.connect() as connection:
            sighting = find_sighting(connection, car_id)
    record = {"purpose": purpose, "verdict": verdict, **answer}
    record |= {name: sighting[name] for name in ("image_id", "path", "time_s", *BOX)}
    survey.folder.write(
        f"labels/{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.json", json.dumps(record).encode()
    )
    return record


def find_sighting(connection: duckdb.DuckDBPyConnection, car_id: str) -> dict[str, Any]:
    """A sighting's picture, time and box."""
    query = """
        SELECT image_id, path, time_s, start_s, x1, y1, x2, y2 FROM cars JOIN images USING (image_id)
        WHERE car_id = ? AND status = 'ok' LIMIT 1
    """
    found = connection.sql(query, params=[car_id]).to_arrow_table().to_pylist()
    if not found:
        raise InputError(f"the survey has no sighting with the id {car_id!r}")
    return dict(found[0])


def read_labels(survey: Survey | str | Path) -> pd.DataFrame:
    """The newest answer for each box and purpose. `car_id` is null if the present scan has no such box."""
    survey = open_survey(survey)
    names = sorted(name for name in survey.folder.sizes("labels") if name.endswith(".json"))
    records = [_record(survey.location, name) for name in names]
    labels = pd.DataFrame(records, columns=list(_COLUMNS)).astype(_COLUMNS)
    labels = labels.assign(car_id=pd.Series(dtype="str"), size_px=np.nan)
    if len(labels):
        matched = _present_sightings(survey, labels)
        labels[["car_id", "size_px"]] = matched[["car_id", "size_px"]]
        labels["path"] = matched["path"].reindex(labels.index).fillna(labels["path"])
    same = labels[["purpose", "car_id"]].join(
        labels.loc[labels["car_id"].isna(), ["image_id", "time_s", *BOX]]
    )
    newest = labels[~same.duplicated(keep="last")]
    return newest[newest["verdict"] != "withdrawn"].reset_index(drop=True)


def training_labels(survey: Survey | str | Path) -> pd.DataFrame:
    """The corrections that `train` may use: none that shows an audited vehicle, from any side."""
    labels = read_labels(survey)
    audited = labels["purpose"] == "audit"
    if audited.any():
        ids = vehicle_ids(survey)
        ids = ids[ids["car_id"].isin(labels["car_id"])].set_index("car_id")["vehicle_id"]
        vehicle = labels["car_id"].map(ids).fillna(labels["image_id"])
        audited = vehicle.isin(vehicle[audited])
    return labels[~audited].drop(columns="purpose").reset_index(drop=True)


def _checked(survey: Survey, *given: str | None) -> dict[str, Any]:
    make, model, body, colour = (" ".join((name or "").split()) or None for name in given)
    if max(len(make or ""), len(model or "")) > MAX_NAME_LENGTH:
        raise InputError(f"a make or model may have at most {MAX_NAME_LENGTH} characters")
    if model and not make:
        raise InputError("a model needs its make")
    body, colour = (name and name.lower() for name in (body, colour))
    for name, value, choices in (("body", body, BODIES), ("colour", colour, COLOURS)):
        if value:
            require_choice(name, value, choices)
    # Only exact names and aliases: a guess could turn a make that the catalog lacks into one it has.
    index = name_index(survey.catalog)
    make = make and index.makes.get(name_key(make), make)
    model = model and index.models.get(make or "", {}).get(name_key(model), model)
    return {"make": make, "model": model, "body": body, "colour": colour}


@lru_cache(maxsize=100_000)
def _record(location: str, name: str) -> dict[str, Any]:
    try:
        record = json.loads(Folder(location).read(name))
        return {column: record[column] for column in _COLUMNS}
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{location}/{name} is damaged: delete it and label that vehicle again") from error


def _present_sightings(survey: Survey, labels: pd.DataFrame) -> pd.DataFrame:
    """The sighting that overlaps each label's box most, indexed like `labels`."""
    query = """
        SELECT label, car_id, size_px, images.path, cars.x1, cars.y1, cars.x2, cars.y2
        FROM labelled JOIN cars USING (image_id) JOIN images USING (image_id)
        WHERE status = 'ok' AND coalesce(abs(labelled.time_s - cars.time_s), 0) < 0.1
    """
    with survey.connect() as connection:
        connection.register("labelled", labels[["image_id", "time_s"]].reset_index(names="label"))
        pairs = connection.execute(query).df()
    boxes = zip(pairs[BOX].to_numpy(float), labels[BOX].to_numpy()[pairs["label"]], strict=True)
    pairs["overlap"] = [iou(now[None], then[None]).item() for now, then in boxes]
    best = (
        pairs[pairs["overlap"] >= SAME_BOX_IOU].sort_values("overlap").drop_duplicates("label", keep="last")
    )
    return best.set_index("label")
