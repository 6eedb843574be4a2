"""The census, its areas, and the vehicles in them."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from carcensus.tables.write import write_table
from carcensus.web.api.common import Format, Limit, Offset, OpenShelf, OptionalText, Text, written
from carcensus.web.cards import cards, records
from carcensus.web.pictures import picture_of
from carcensus.web.shelf import NotFoundError

router = APIRouter(prefix="/api/surveys/{survey}")


@router.get("/summary")
def summary(shelf: OpenShelf) -> Response:
    """The whole survey's figures, its ledger, credits and provenance, the audit, and kept results."""
    return JSONResponse(shelf.story().to_dict())


@router.get("/areas")
def areas(shelf: OpenShelf, area: OptionalText = None, format: Format = "json") -> Response:
    """The census rows of the map's areas, or of one."""
    table = shelf.story().atlas.table
    table = table if area is None else table.iloc[[shelf.area_row(area)]]
    if format == "csv":
        return written("census.csv", "text/csv", lambda path: write_table(table, path))
    return Response(table.drop(columns="geometry").to_json(orient="records"), media_type="application/json")


@router.get("/layer")
def layer(shelf: OpenShelf, key: Text) -> Response:
    """One attribute for every area, in the order of `areas`."""
    atlas = shelf.story().atlas
    if key not in atlas.layers:
        raise NotFoundError(f"the map has no layer {key!r}")
    return JSONResponse(atlas.layers[key].describe() | atlas.values(key))


@router.get("/vehicles")
def vehicles(
    shelf: OpenShelf, area: OptionalText = None, limit: Limit = 24, offset: Offset = 0
) -> dict[str, Any]:
    """A page of the survey's vehicles, or of an area's, which come shuffled with the recognised first."""
    found = shelf.vehicles()
    if area is not None:
        found = shelf.vehicles_in(area).sample(frac=1, random_state=0)
        found = found.sort_values("make", key=lambda makes: makes.isna(), kind="stable")
    return {"total": len(found), "vehicles": cards(shelf, found.iloc[offset : offset + limit])}


@router.get("/vehicle")
def vehicle(shelf: OpenShelf, vehicle_id: Text) -> dict[str, Any]:
    """One vehicle, with its runners-up and the labels that it has been given."""
    [card] = cards(shelf, shelf.vehicle(vehicle_id), with_runners_up=True)
    labels = shelf.labels()
    return card | {"labels": records(labels[labels["car_id"] == card["car_id"]])}


@router.get("/frame")
def frame(shelf: OpenShelf, car_id: Text, close_up: bool = False, download: bool = False) -> Response:
    """A JPEG of a sighting: its whole picture with its box, or a close-up. One at a URL needs `download`."""
    return Response(picture_of(shelf, car_id, close_up=close_up, download=download), media_type="image/jpeg")
