"""Panoramax: open street imagery with no key, from the federated catalogue or one instance."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import httpx
import pandas as pd

from carcensus.imagery.frame import Capture
from carcensus.sources.region import Box
from carcensus.sources.service import Service, as_json
from carcensus.sources.source import as_image, as_listing, local_time
from carcensus.sources.tiled import Tile, TiledSource, as_tile, decode_tile

SEARCH_LIMIT = 1000  # an item averages 7.5 kB


class Panoramax(TiledSource):
    title = "Panoramax"
    zoom = 15
    # No limit is published and volunteers run the servers, so the pace is gentle.
    api = Service("PANORAMAX", "Panoramax", "https://api.panoramax.xyz/api", per_minute=30)
    images = Service("PANORAMAX_IMAGES", "A Panoramax image server", per_minute=60)

    def read_tile(self, tile: Tile) -> pd.DataFrame | None:
        content = self.api.request("/map/{}/{}/{}.mvt".format(*tile), as_tile)
        rows = decode_tile(content, tile, "pictures", ["id", "ts", "type"])
        if rows is None:
            return None
        return as_listing(rows.assign(taken_at=rows["ts"], panorama=rows["type"] == "equirectangular"))

    def search(self, box: Box) -> tuple[list[dict[str, Any]], bool]:
        # No date or type is sent: the catalogue ignores the one and instances reject the other.
        query = {"bbox": ",".join(f"{edge:.7f}" for edge in box), "limit": SEARCH_LIMIT}
        items = self.api.request("/search", lambda reply: as_json(reply, "features"), params=query)[
            "features"
        ]
        rows = [
            {
                "id": item["id"],
                "lon": item["geometry"]["coordinates"][0],
                "lat": item["geometry"]["coordinates"][1],
                "taken_at": item["properties"].get("datetime"),
                "panorama": _field_of_view(item) == 360,
            }
            for item in items
        ]
        return rows, len(rows) < SEARCH_LIMIT

    def look_up(self, ids: list[str]) -> dict[str, dict[str, Any]]:
        def as_items(reply: httpx.Response) -> list[dict[str, Any]]:
            return [] if reply.status_code == 404 else as_json(reply, "features")["features"]

        items = self.api.request("/search", as_items, params={"ids": ",".join(ids), "limit": len(ids)})
        return {item["id"]: _detail(item) for item in items}

    def describe(self, pictures: pd.DataFrame) -> Iterator[tuple[str, Capture]]:
        details = self.details(pictures["id"].tolist())
        for picture in pictures.itertuples():
            detail = details.get(picture.id, {})
            taken_at = local_time(picture.taken_at, picture.lon)
            if taken_at and detail.get("local_time"):
                taken_at = datetime.fromisoformat(detail["local_time"])
            capture = {"lat": picture.lat, "lon": picture.lon} | detail.get("capture", {})
            yield f"{picture.id}.jpg", Capture(**capture, taken_at=taken_at)

    def download(self, file_name: str) -> bytes:
        id_ = file_name.removesuffix(".jpg")
        link = self.details([id_]).get(id_, {}).get("link")
        if not link:
            raise FileNotFoundError("the picture is no longer on the service")
        return self.images.request(link, as_image, follow_redirects=True)


def _field_of_view(item: dict[str, Any]) -> float | None:
    return item["properties"].get("pers:interior_orientation", {}).get("field_of_view")


def _detail(item: dict[str, Any]) -> dict[str, Any]:
    properties, assets = item["properties"], item.get("assets", {})
    providers = ", ".join(provider["name"] for provider in item.get("providers", []) if "name" in provider)
    # 2048 px is all that the scan uses of a flat photo, but leaves a panorama's cars too small to name.
    sizes = ("hd", "sd") if _field_of_view(item) == 360 else ("sd", "hd")
    return {
        "link": next((assets[size]["href"] for size in sizes if size in assets), None),
        "local_time": properties.get("datetimetz"),
        "capture": {
            "lon": item["geometry"]["coordinates"][0],
            "lat": item["geometry"]["coordinates"][1],
            "heading_deg": properties.get("view:azimuth"),
            "fov_deg": _field_of_view(item),
            "sequence": item.get("collection"),
            "creator": properties.get("geovisio:producer") or providers or None,
            "licence": properties.get("license"),
        },
    }
