"""Synthetic stand-ins for the outside services: real HTTP servers on loopback with the documented quirks.

Every reply is made up here from the services' documentation. None is a recording.
"""

import base64
import hmac
import json
import math
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

from carcensus.geo import distance_m
from tests.sources.vector_tiles import encode_tile, tile_position

KEYS = {
    "MAPILLARY_TOKEN": "MLY|4242|5ec2e7f00d",
    "GOOGLE_MAPS_API_KEY": "AIza-5ec2e7f00d",
    "GOOGLE_MAPS_SIGNING_SECRET": base64.urlsafe_b64encode(b"a made-up secret").decode(),
}
CENSUS_KEY = "ce5ec2e7f00d"
PAGE = (200, "<!DOCTYPE html><html><title>Log in</title></html>")


@dataclass
class Picture:
    id: int
    lat: float
    lon: float
    taken_at: datetime = datetime(2024, 6, 1, 17, tzinfo=UTC)
    panorama: bool = False
    heading: float = 90
    creator: str = "mapper"
    licence: str = "etalab-2.0"
    content: bytes | None = None
    deleted: bool = False
    """Still in the tiles, which lag, but gone from everything else."""

    def file(self, size):
        return 200, self.content or f"{size} picture {self.id}".encode()


@dataclass
class World:
    pictures: list = field(default_factory=list)
    ways: list = field(default_factory=list)
    """Pairs of tags and (lon, lat) nodes."""
    places: dict = field(default_factory=dict)

    def within(self, bbox):
        west, south, east, north = map(float, bbox.split(","))
        return [p for p in self.existing() if west <= p.lon <= east and south <= p.lat <= north]

    def existing(self):
        return [p for p in self.pictures if not p.deleted]

    def named(self, ids):
        wanted = set(ids.split(","))
        return [p for p in self.existing() if str(p.id) in wanted]

    def tile(self, path, layer, properties):
        z, x, y = map(int, re.search(r"(\d+)/(\d+)/(\d+)(\.mvt)?$", path).groups()[:3])
        placed = [(tile_position(p.lat, p.lon, z, x, y), p) for p in self.pictures]
        # Real tiles have a margin, so a picture near an edge is in two of them.
        features = [(at, properties(p)) for at, p in placed if min(at) >= -64 and max(at) < 4096 + 64]
        return encode_tile({"sequence": [((1, 1), {"id": "s"})], layer: features} if features else {})


@dataclass
class Request:
    target: str
    path: str
    query: dict
    headers: Message


class Server:
    """Subclasses answer with (status, body) or (status, body, headers); None drops the connection."""

    def __init__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                url = urlsplit(self.path)
                request = Request(self.path, url.path, dict(parse_qsl(url.query or form)), self.headers)
                reply = stand_in._reply(request)
                if reply is None:
                    self.close_connection = True
                    return
                status, body, headers = (*reply, {})[:3]
                body = json.dumps(body) if isinstance(body, dict | list) else body
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._http.request_queue_size = 64
        self._http.server_bind()
        self._http.server_activate()
        self._lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.1,), daemon=True).start()

    def reset(self, world):
        for name in set(vars(self)) - {"_http", "_lock", "url"}:
            delattr(self, name)
        self.world, self.requests, self._faults = world, [], []

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, reply, *, on="", times=math.inf, after=0):
        """Give `reply` to requests whose target holds `on`, once `after` of them have passed."""
        self._faults.append({"reply": reply, "on": on, "from": after, "to": after + times, "seen": 0})

    def recover(self):
        self._faults.clear()
        self.requests.clear()

    def asked(self, fragment):
        return [request for request in self.requests if fragment in request.target]

    def _reply(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                fault["seen"] += fault["on"] in request.target
                if fault["on"] in request.target and fault["from"] < fault["seen"] <= fault["to"]:
                    return fault["reply"]
            return PAGE if request.path == "/login" else self.answer(request)


class OpenStreetMap(Server):
    def answer(self, request):
        if "carcensus" not in request.headers["User-Agent"]:
            return 406, "<html>Not Acceptable</html>"
        if request.path == "/search":
            name = request.query["q"]
            features = [
                {"properties": {"display_name": f"{name}, Earth"}, "geometry": geometry}
                for geometry in self.world.places.get(name, [])
            ]
            return 200, {"type": "FeatureCollection", "features": features}
        query = re.search(r'"highway"~"(.*?)"\]\((.*?)\);out geom;', request.query["data"])
        south, west, north, east = map(float, query[2].split(","))
        elements = [
            {"type": "way", "id": id_, "tags": tags, "geometry": [{"lon": x, "lat": y} for x, y in nodes]}
            for id_, (tags, nodes) in enumerate(self.world.ways)
            for xs, ys in [zip(*nodes, strict=True)]
            if re.search(query[1], tags.get("highway", ""))
            if min(xs) <= east and max(xs) >= west and min(ys) <= north and max(ys) >= south
        ]
        return 200, {"version": 0.6, "elements": elements}


class Panoramax(Server):
    def answer(self, request):
        if request.path.startswith("/api/map/15/"):
            tile = self.world.tile(request.path, "pictures", self.tile_properties)
            return (200 if tile else 204), tile
        if request.path == "/api/search":
            return self.search(request.query)
        _, folder, id_, size = request.path.split("/")
        if folder == "assets":
            return 302, "", {"Location": f"/storage/{id_}/{size}"}
        return next((p.file(size.removesuffix(".jpg")) for p in self.world.named(id_)), (404, "Not found"))

    def search(self, query):
        limit = int(query.get("limit", 10))
        if limit > 10_000 or "filter" in query:
            return 400, {"message": "Invalid parameter"}
        found = self.world.named(query["ids"]) if "ids" in query else self.world.within(query["bbox"])
        if not found and "," not in query.get("ids", ","):
            return 404, {"message": "Picture not found"}
        return 200, {
            "type": "FeatureCollection",
            "features": [self.item(p) for p in found[:limit]],
            "links": [],
        }

    def tile_properties(self, p):
        kind = "equirectangular" if p.panorama else "flat"
        return {"id": str(p.id), "ts": f"{p.taken_at:%Y-%m-%d %H:%M:%S}+00", "type": kind}

    def item(self, p):
        properties = {
            "datetime": p.taken_at.isoformat(),
            "view:azimuth": round(p.heading),
            "pers:interior_orientation": {"field_of_view": 360} if p.panorama else {},
            "license": p.licence,
            "geovisio:producer": p.creator,
        }
        return {
            "id": str(p.id),
            "collection": "drive",
            "geometry": {"type": "Point", "coordinates": [p.lon, p.lat]},
            "assets": {
                size: {"href": f"{self.url}/assets/{p.id}/{size}.jpg"} for size in ("hd", "sd", "thumb")
            },
            "properties": properties,
            "links": [{"rel": "next", "href": f"{self.url}/a-neighbour-and-not-a-page"}],
        }


def graph_error(status, code, message, **more):
    return status, {"error": {"message": message, "type": "MLYApiException", "code": code, **more}}


class Mapillary(Server):
    RATE_LIMIT = graph_error(403, 4, "Application request limit reached", is_transient=True)
    UNKNOWN = graph_error(400, 100, "Unsupported get request. Object with that ID does not exist")
    tiles_blocked = False
    too_dense = 2500
    ids_a_reply = 50
    stale_links = 0

    def answer(self, request):
        token = KEYS["MAPILLARY_TOKEN"]
        if request.path.startswith("/cdn/"):
            _, _, id_, size = request.path.split("/")
            fresh = request.query["oe"] == "7FFFFFFF"
            return self.world.named(id_)[0].file(size) if fresh else (403, "URL signature expired")
        if request.path.startswith("/maps/vtp/mly1_public/2/14/"):
            if self.tiles_blocked:
                return 302, "", {"Location": f"/login?next={quote(request.target, safe='')}"}
            if request.query.get("access_token") == token:
                return 200, self.world.tile(request.path, "image", self.tile_properties)
        elif request.headers["Authorization"] == f"OAuth {token}":
            return self.graph(request.path, request.query)
        return graph_error(500, 190, "Invalid OAuth 2.0 Access Token")

    def graph(self, path, query):
        if path != "/images":
            return next(((200, self.image(p, query)) for p in self.world.named(path[1:])), self.UNKNOWN)
        if "image_ids" in query:
            found = self.world.named(query["image_ids"])
            if len(found) <= query["image_ids"].count(","):
                return self.UNKNOWN
            return 200, {"data": [self.image(p, query) for p in found[::-1][: self.ids_a_reply]]}
        west, south, east, north = map(float, query["bbox"].split(","))
        if max(east - west, north - south) >= 0.01:
            return graph_error(400, 100, "The bounding box is too large")
        found = self.world.within(query["bbox"])
        if len(found) > self.too_dense:
            return graph_error(500, 1, "Please reduce the amount of data you're asking for")
        return 200, {"data": [self.image(p, query) for p in found[: int(0.92 * int(query["limit"]))]]}

    def tile_properties(self, p):
        return {"id": p.id, "captured_at": int(p.taken_at.timestamp() * 1000), "is_pano": p.panorama}

    def image(self, p, query):
        image = self.tile_properties(p) | {
            "id": str(p.id),
            "geometry": {"type": "Point", "coordinates": [p.lon, p.lat]},
            "compass_angle": p.heading + 25,
            "sequence": "drive",
        }
        if p.id % 2:  # half have been through reconstruction; a field with no value is left out
            image |= {"computed_compass_angle": p.heading, "creator": {"username": p.creator}}
            image |= {
                "camera_type": "perspective",
                "camera_parameters": [0.5, 0, 0],
                "width": 40,
                "height": 30,
            }
        if "thumb" in query["fields"]:
            self.stale_links -= 1
            expiry = "7FFFFFFF" if self.stale_links < 0 else "00000001"
            image |= {
                f"thumb_{s}_url": f"{self.url}/cdn/{p.id}/{s}?oe={expiry}" for s in ("2048", "original")
            }
        return {name: value for name, value in image.items() if name in query["fields"].split(",")}


class StreetView(Server):
    def answer(self, request):
        unsigned, _, signature = request.target.rpartition("&signature=")
        expected = hmac.digest(b"a made-up secret", unsigned.encode(), "sha1")
        if base64.urlsafe_b64encode(expected).decode() != signature:
            return 403, f"Unable to authenticate the request {request.target}"
        if request.path.endswith("/metadata"):
            return 200, self.metadata(request.query)
        for picture in self.world.named(request.query["pano"].removeprefix("pano_")):
            return picture.file(f"heading {request.query['heading']}")
        return (404, "") if request.query.get("return_error_code") == "true" else (200, "a grey picture")

    def metadata(self, query):
        if query["key"] != KEYS["GOOGLE_MAPS_API_KEY"]:
            return {"status": "REQUEST_DENIED", "error_message": f"The key {query['key']} is invalid."}
        if not self.world.pictures:
            return {"status": "ZERO_RESULTS"}
        lat, lon = map(float, query["location"].split(","))
        p = min(self.world.pictures, key=lambda p: distance_m(lat, lon, p.lat, p.lon))  # whatever the radius
        found = {"pano_id": f"pano_{p.id}", "location": {"lat": p.lat, "lng": p.lon}, "copyright": "© Google"}
        return {"status": "OK", **found, **({"date": f"{p.taken_at:%Y-%m}"} if p.id % 2 else {})}


class Census(Server):
    """`files` maps paths to bytes, and `figures` maps each GEO_ID to its variables."""

    def reset(self, world):
        super().reset(world)
        self.files, self.figures = {}, {}

    def answer(self, request):
        if request.path.startswith("/data/"):
            return self.api(int(request.path.split("/")[2]), request.query)
        if table := re.fullmatch(
            r".*/2024/table-based-SF/data/5YRData/acsdt5y2024-(b\w+)\.dat", request.path
        ):
            names = sorted(
                {n for row in self.figures.values() for n in row if n.startswith(table[1].upper())}
            )
            lines = [["GEO_ID", *(f"{name[:-4]}{name[-1]}{name[-4:-1]}" for name in names)]]
            lines += [[id_, *(str(row.get(name, "")) for name in names)] for id_, row in self.figures.items()]
            return 200, "\n".join("|".join(line) for line in lines)
        return (200, self.files[request.path]) if request.path in self.files else (404, "<html>No</html>")

    def api(self, year, query):
        if "key" not in query:
            return 302, "", {"Location": "/login"}
        if query["key"] != CENSUS_KEY:
            return 200, "<html><title>Invalid Key</title></html>", {"X-DataWebAPI-KeyError": "1"}
        level, within, names = query["for"].removesuffix(":*"), query.get("in", ""), query["get"].split(",")
        parents = {
            "tract": "state:..",
            "place": "state:..",
            "block group": "state:.. county:...",
            "county": "",
        }
        if not re.fullmatch(parents.get(level, "state:.+" if year < 2020 else ""), within) or len(names) > 50:
            return 400, "error: unknown/unsupported geography heirarchy"
        kind = {"tract": "140", "place": "160", "block group": "150", "county": "050"}.get(level, "860")
        rows = [
            [id_, *(str(row[name]) if name in row else None for name in names[1:]), id_[9:11]]
            for id_, row in self.figures.items()
            if id_.startswith(kind) and id_[9:].startswith(re.sub(r"\D", "", within))
        ]
        return (200, [[*names, "state"], *rows]) if rows else (204, "")
