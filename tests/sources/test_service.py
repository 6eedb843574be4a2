import logging
import traceback

import pytest

import carcensus
from carcensus.errors import InputError, ServiceError
from carcensus.sources import acs, region, service, stream, streets, us_census
from carcensus.sources.acs import acs_table
from carcensus.sources.panoramax import Panoramax
from carcensus.sources.service import Service, as_json
from tests.sources.fixtures import TOWN
from tests.sources.servers import CENSUS_KEY, PAGE


def search():
    return Panoramax.api.request("/search", as_json, params={"bbox": "0,0,1,1"})


def test_calls_keep_the_default_pace(monkeypatch, clock):
    monkeypatch.delenv("CARCENSUS_PANORAMAX_PER_MINUTE")
    for _ in range(4):
        search()
    assert clock.waits == [2, 2, 2]


def test_the_workers_of_a_cluster_keep_the_pace_between_them(monkeypatch, clock):
    monkeypatch.delenv("CARCENSUS_PANORAMAX_PER_MINUTE")
    monkeypatch.setattr(service, "_processes", 1)
    service.share_pace(8)
    search(), search()
    assert clock.waits == [16]


def test_pauses_double_until_the_service_recovers(services, clock):
    services.panoramax.fail((503, "busy"), times=4)
    assert search()["features"] == []
    assert clock.waits == pytest.approx([1.1, 2.2, 4.4, 8.8], rel=0.1)


def test_retry_after_is_obeyed(services, clock):
    services.panoramax.fail((429, "", {"Retry-After": "90"}), times=1)
    search()
    assert clock.waits == [90]


def test_retries_end_at_the_deadline(services, clock, monkeypatch):
    monkeypatch.setenv("CARCENSUS_RETRY_SECONDS", "100")
    services.panoramax.fail((502, "<html>Bad gateway</html>"))
    with pytest.raises(ServiceError, match=r"Panoramax answered HTTP 502\. Gave up .* resume"):
        search()
    assert 40 < clock.now <= 100


def test_a_service_that_never_answered_fails_soon_and_one_that_did_is_waited_for(services):
    services.panoramax.fail(None, times=3)
    with pytest.raises(ServiceError, match="could not be reached"):
        search()
    search()
    services.panoramax.fail(None, times=6)
    assert search()["features"] == []


@pytest.mark.parametrize("reply", [PAGE, (302, "", {"Location": "/login"}), (403, "no"), (400, {"a": 1})])
def test_a_refusal_is_neither_followed_nor_repeated(services, reply):
    services.panoramax.fail(reply, on="search")
    with pytest.raises(ServiceError, match="Panoramax"):
        search()
    assert len(services.panoramax.requests) == 1


def test_bad_settings_are_named(monkeypatch):
    monkeypatch.setenv("CARCENSUS_PANORAMAX_URL", "my-server/api")
    with pytest.raises(ServiceError, match="missing an 'http://'"):
        search()
    monkeypatch.setenv("CARCENSUS_PANORAMAX_PER_MINUTE", "0")
    with pytest.raises(InputError, match="CARCENSUS_PANORAMAX_PER_MINUTE must be a positive number"):
        search()


def test_each_address_has_its_own_cache(monkeypatch, services):
    before = Panoramax.api.cached("tile")
    monkeypatch.setenv("CARCENSUS_PANORAMAX_URL", services.osm.url)
    assert Panoramax.api.cached("tile") != before


def test_the_tests_move_every_service_that_has_an_address():
    owners = [acs, region, streets, us_census, *map(type, stream.SOURCES.values())]
    urls = [value.url for owner in owners for value in vars(owner).values() if isinstance(value, Service)]
    assert sum(url.startswith("http://127.0.0.1:") for url in urls) == sum(map(bool, urls)) == 8


def test_keys_reach_no_log_error_or_file(services, monkeypatch, caplog, capfd, tmp_path):
    caplog.set_level(logging.DEBUG)
    google = {"source": "streetview", "google_agreement": True}
    services.mapillary.fail((503, "echo: MLY%7C4242%7C5ec2e7f00d and MLY|4242|5ec2e7f00d"), times=1)
    carcensus.fetch(tmp_path / "a", place=TOWN, source="mapillary", limit=2)
    carcensus.fetch(tmp_path / "b", place=TOWN, limit=6, **google)
    services.mapillary.tiles_blocked = True  # the redirect's target repeats the token
    services.world.ways.append(({"highway": "primary"}, [(-83.1, 40.0), (-83.099, 40.0)]))
    carcensus.fetch(box="-83.11,39.99,-83.09,40.01", source="mapillary", plan=True)

    monkeypatch.setenv("GOOGLE_MAPS_SIGNING_SECRET", "b3RoZXI=")  # the refusal repeats the whole URL
    with pytest.raises(ServiceError, match="403") as unsigned:
        carcensus.fetch(tmp_path / "c", place=TOWN, limit=6, **google)
    monkeypatch.setenv("CENSUS_API_KEY", CENSUS_KEY + "x")
    with pytest.raises(ServiceError, match="rejected the key") as rejected:
        acs_table("income", ["39049000100"])

    errors = ["".join(traceback.format_exception(raised.value)) for raised in (unsigned, rejected)]
    files = [
        path.read_bytes().decode("latin-1") + str(path) for path in tmp_path.rglob("*") if path.is_file()
    ]
    assert "access_token=***" in caplog.text
    assert "/login" in caplog.text
    assert not [text for text in (caplog.text, *capfd.readouterr(), *errors, *files) if "5ec2e7f00d" in text]
