from datetime import UTC, datetime

import pandas as pd
import pytest

import carcensus
from carcensus.errors import InputError, ServiceError
from carcensus.imagery.inputs import read_bytes
from carcensus.sources import panoramax
from carcensus.sources.tiled import Tile, decode_tile
from tests.sources.fixtures import FIRST_ID, TOWN, along, picture
from tests.sources.servers import PAGE
from tests.sources.vector_tiles import encode_tile


def plan():
    return carcensus.fetch(place=TOWN, plan=True)


def test_a_plan_streams_each_picture_with_its_credit(services):
    services.world.pictures[0] = picture(0, 12.5, panorama=True, creator="Zoë", licence="CC-BY-SA-4.0")
    images = list(plan())
    assert [image.path for image in images] == [f"panoramax://{FIRST_ID + n}.jpg" for n in range(20)]
    capture = images[0].capture
    assert (capture.lat, capture.lon) == along(12.5, 2)
    assert (capture.creator, capture.licence, capture.sequence) == ("Zoë", "CC-BY-SA-4.0", "drive")
    assert (capture.heading_deg, capture.fov_deg, images[1].capture.fov_deg) == (90, 360, None)
    assert (capture.taken_at, capture.taken_at.hour) == (datetime(2024, 6, 1, 17, tzinfo=UTC), 11)
    assert [read_bytes(image)[:2] for image in images[:2]] == [b"hd", b"sd"]
    assert len(services.panoramax.asked("/search")) == 1


def test_the_services_own_local_time_is_kept(services):
    item = services.panoramax.item(services.world.pictures[0])
    item["properties"]["datetimetz"] = "2024-06-01T13:00:00-04:00"
    services.panoramax.fail((200, {"features": [item]}), on="ids", times=1)
    assert next(iter(plan())).capture.taken_at.isoformat() == "2024-06-01T13:00:00-04:00"


@pytest.mark.parametrize("tile", [(404, "Not found"), (200, b"\x1a\x7f cut short")])
def test_without_tiles_a_silently_capped_search_still_lists_everything(services, monkeypatch, tile):
    monkeypatch.setattr(panoramax, "SEARCH_LIMIT", 12)
    old = datetime(2015, 6, 1, 17, tzinfo=UTC)
    services.world.pictures[:0] = [picture(100 + n, 5 * n, taken_at=old) for n in range(100)]
    services.world.pictures += [picture(300 + n, 250, 9, taken_at=old) for n in range(30)]  # a stuck GPS
    services.panoramax.fail(tile, on=".mvt")
    assert plan().pictures["id"].tolist() == [str(FIRST_ID + n) for n in range(20)]


@pytest.mark.parametrize("refusal", [PAGE, (403, ""), (429, ""), (302, "", {"Location": "/login"})])
def test_a_refused_tile_is_never_taken_as_empty_and_the_listing_resumes(services, refusal):
    services.panoramax.fail(refusal, on=".mvt", after=1)
    with pytest.raises(ServiceError):
        plan()
    first = services.panoramax.requests[0].path
    services.panoramax.recover()
    assert plan().coverage == 1
    assert not services.panoramax.asked(first)


def test_an_empty_area_names_the_other_source(services, capfd, tmp_path):
    services.world.pictures.clear()
    assert (len(plan()), plan().to_dict()["n_covered"]) == (0, 0)
    assert "--source mapillary" in capfd.readouterr().err
    with pytest.raises(InputError, match=r"none of the 20 street points .* --source mapillary"):
        carcensus.fetch(tmp_path / "photos", place=TOWN)
    assert not (tmp_path / "photos").exists()


def test_a_path_can_be_read_on_a_machine_that_never_made_the_plan(services):
    assert read_bytes(f"panoramax://{FIRST_ID}.jpg") == f"sd picture {FIRST_ID}".encode()
    with pytest.raises(InputError, match="does not exist"):
        read_bytes("panoramax://404.jpg")


def test_tiles_decode_to_positions_and_exact_ids():
    tile = Tile(14, 4414, 6204)
    content = encode_tile({"image": [((0, 0), {"id": 7, "t": 1}), ((4096, 4096), {"id": FIRST_ID})]})
    rows = decode_tile(content, tile, "image", ["id", "t", "absent"])
    west, south, east, north = tile.box
    assert rows["id"].tolist() == [7, FIRST_ID]
    assert rows[["lon", "lat"]].to_numpy().ravel() == pytest.approx([west, north, east, south], abs=1e-9)
    assert pd.isna(rows["t"][1])
    assert decode_tile(content, tile, "another layer", ["id"]).empty
