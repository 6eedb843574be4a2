import pytest

import carcensus
from carcensus.errors import InputError, ServiceError
from carcensus.imagery.inputs import read_bytes
from carcensus.sources.streetview import StreetView, signature
from tests.sources.fixtures import FIRST_ID, TOWN


def plan(**options):
    return carcensus.fetch(place=TOWN, source="streetview", google_agreement=True, plan=True, **options)


def test_the_signature_matches_a_known_value():
    path = "/maps/api/streetview?size=640x640&pano=abc&key=KEY"
    assert signature(path, "dGVzdC1zZWNyZXQ=") == "60Ft9jgC4zpO_WnsyzH14tt6eUk="


def test_nothing_is_asked_without_a_stated_agreement_a_key_and_a_whole_secret(services, monkeypatch):
    with pytest.raises(InputError, match="standard terms forbid"):
        carcensus.fetch(place=TOWN, source="streetview", plan=True)
    monkeypatch.setenv("GOOGLE_MAPS_SIGNING_SECRET", "dGVzdC1zZWNyZXQ")
    with pytest.raises(InputError, match="not base64"):
        plan()
    monkeypatch.delenv("GOOGLE_MAPS_API_KEY")
    with pytest.raises(InputError, match="GOOGLE_MAPS_API_KEY"):
        plan()
    assert not services.osm.requests + services.streetview.requests


def test_six_signed_headings_a_panorama_and_far_replies_are_dropped(services):
    del services.world.pictures[1:]  # every point is answered with this one, however far
    found = plan()
    assert (found.coverage, len(found), found.to_dict()["cost_usd"]) == (1 / 20, 6, 0.04)
    images = list(found)
    assert [image.capture.heading_deg for image in images] == [0, 60, 120, 180, 240, 300]
    assert (
        f"{images[0].capture.taken_at:%Y-%m-%d %H}, {images[0].capture.creator}" == "2024-06-15 12, © Google"
    )
    assert read_bytes(images[0]) == f"heading 0 picture {FIRST_ID}".encode()
    assert read_bytes(images[5]) == f"heading 300 picture {FIRST_ID}".encode()


def test_a_limit_counts_images_and_keeps_points_whole(services):
    assert len(plan(limit=20)) == 18
    assert plan().to_dict()["images_by_year"] == {"2024": 60, "undated": 60}
    assert len(services.streetview.requests) == 20  # the second plan is from the cache


def test_statuses_inside_a_200_reply_are_told_apart(services, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ServiceError, match=r"REQUEST_DENIED The key \*\*\*"):
        patch.setenv("GOOGLE_MAPS_API_KEY", "wrong")
        plan()
    services.streetview.recover()
    services.streetview.fail((200, {"status": "OVER_QUERY_LIMIT"}), times=2)
    services.streetview.fail((200, {"status": "ZERO_RESULTS"}), times=3)
    assert plan().coverage == 17 / 20


def test_a_vanished_panorama_is_not_scanned_as_a_grey_picture():
    with pytest.raises(InputError, match="does not exist"):
        read_bytes("streetview://gone_000.jpg")


def test_the_price_falls_after_100_000_images():
    assert StreetView().cost_usd(150_000) == pytest.approx(700 + 280)
