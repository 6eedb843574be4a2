"""One row per vehicle: the merged sightings of a car in photos, or its track in footage."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from carcensus.cache import replacing
from carcensus.catalogs.answers import answers, colour_answers, runners_up
from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.fleets import posterior
from carcensus.survey.evidence import colour_shares, read_evidence, unpack
from carcensus.survey.grouping import Grouping, cache_path, group_sightings
from carcensus.survey.store import Survey, open_survey
from carcensus.survey.tracks import track_summary
from carcensus.vision.detections import COLOURS, DEFAULT_MIN_P, KINDS

ROWS_AT_ONCE = 50_000
LEAST_RUNNER_UP_P = 0.01
_FROM_TRACKS = [
    "first_seen", "last_seen", "p_car", "kind", "parked", "camera", "first_s", "direction_deg", "direction",
]  # fmt: skip


def vehicles(
    survey: Survey | str | Path, *, fleet: str | Path | None = None, min_p: float = DEFAULT_MIN_P
) -> pd.DataFrame:
    """The vehicles of a survey, in order of first sighting, each with its answers and their probabilities.

    `car_id`, `image_id` and `path` are those of the clearest sighting. `lat` and `lon` are the vehicle's own
    estimated position where the camera's heading is known, else the camera's. `parked` is null where the
    frames cannot tell. `fleet` is the prior behind the answers, and `min_p` the least P(car) to list.
    """
    survey = open_survey(survey).snapshot()
    fleet = fleet or survey.fleet
    edited_ns = Path(fleet).stat().st_mtime_ns if fleet and Path(fleet).is_file() else None
    path = cache_path(survey, "vehicles", ".parquet", str(fleet), edited_ns)
    if not path.exists():
        grouping = group_sightings(survey)
        table = pd.concat([_whereabouts(grouping), _answers(grouping, fleet)], axis=1)
        with replacing(path) as scratch:
            table.to_parquet(scratch, index=False)
    table = pd.read_parquet(path)
    return table[table.p_car >= min_p].reset_index(drop=True)


def vehicle_ids(survey: Survey | str | Path) -> pd.DataFrame:
    """The `car_id` and `vehicle_id` of every sighting, in the order of the `cars` table."""
    grouping = group_sightings(open_survey(survey))
    best = grouping.vehicles.best.to_numpy()[grouping.sightings.vehicle]
    ids = _ids(grouping.survey)
    return ids.assign(vehicle_id=ids.vehicle_id.array.take(best))[["car_id", "vehicle_id"]]


def _ids(survey: Survey) -> pd.DataFrame:
    """Each sighting's id, and the id that it gives to a vehicle whose best sighting it is."""
    cars = survey.arrow("cars", ["car_id", "track_id"])
    ids = cars.select(["car_id"]).add_column(0, "vehicle_id", pc.coalesce(cars["track_id"], cars["car_id"]))
    return ids.to_pandas()


def _whereabouts(grouping: Grouping) -> pd.DataFrame:
    found, frames = grouping.vehicles, grouping.frames
    images = grouping.survey.read("images", ["image_id", "status", "path"])
    table = _ids(grouping.survey).take(found.best).reset_index(drop=True)
    table["image_id"] = frames.image_id.array.take(found.frame)
    table = table.merge(images.loc[images.status == "ok", ["image_id", "path"]], how="left", on="image_id")
    table = table.assign(
        **found[["n_sightings", "lat", "lon", "p_car"]],
        kind=pd.array(KINDS, "str").take(found.kind),
        parked=found.parked.astype("boolean"),
        first_seen=frames.taken_at.array.take(found.first_frame),
        last_seen=frames.taken_at.array.take(found.last_frame),
        camera=pd.Series(index=table.index, dtype="str"),
        first_s=np.nan,
        direction_deg=np.nan,
        direction=pd.Series(index=table.index, dtype="str"),
    )
    if grouping.survey.count("tracks"):
        tracks = track_summary(grouping.survey).set_index("track_id")
        tracked = table.vehicle_id.isin(tracks.index)
        for name in _FROM_TRACKS:
            table[name] = table[name].mask(
                tracked, table.vehicle_id.map(tracks[name]).astype(table[name].dtype)
            )
    return table


def _answers(grouping: Grouping, fleet: str | Path | None) -> pd.DataFrame:
    catalog, found = grouping.survey.catalog, grouping.vehicles
    evidence = read_evidence(grouping, np.arange(len(found)))
    years = grouping.frames.taken_at.dt.year.to_numpy(float)[found.frame]
    parts = []
    for start in range(0, max(len(found), 1), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        classes, place = evidence.top_classes[rows].astype(int), found[["lat", "lon"]].iloc[rows]
        p = posterior(catalog, classes, unpack(evidence.top_p[rows]), fleet=fleet, year=years[rows], **place)
        colours = colour_answers(colour_shares(evidence.colour_p[rows]), COLOURS)
        said = answers(catalog, classes, p, year=years[rows])
        parts.append(said.join(colours).assign(runners_up=_other_models(catalog, classes, p, said)))
    return pd.concat(parts, ignore_index=True)


def _other_models(catalog: Catalog, classes: np.ndarray, p: np.ndarray, said: pd.DataFrame) -> pd.Series:
    """The next two models as text, such as "Honda Accord 0.12; Kia Optima 0.05"."""
    model = catalog.codes["model"]
    others = p * (model[classes] != model[said.class_index.to_numpy(), None])
    texts = [
        "; ".join(
            f"{rival['make']} {rival['model']} {rival['p']:.2f}"
            for rival in rivals
            if rival["p"] >= LEAST_RUNNER_UP_P
        )
        or None
        for rivals in runners_up(catalog, classes, others, count=2)
    ]
    return pd.Series(texts, dtype="str")
