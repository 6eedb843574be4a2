"""From a place's name to a report in one command, with the real models and stand-in services."""

import re
from datetime import UTC, datetime

import pandas as pd
import pytest
import shapely

import carcensus
from carcensus.errors import InputError, ServiceError
from carcensus.sources.streets import street_points
from tests.sources.boundary_files import boundary_files
from tests.sources.fixtures import TOWN, picture, servers, services  # noqa: F401
from tests.sources.servers import Picture

pytestmark = pytest.mark.usefixtures("services")


def test_drawn_photos_stream_from_mapillary_into_tracts(services, street, cli, tmp_path):  # noqa: F811
    photos = [(street.folder / path).read_bytes() for path in street.photos["path"][:2]]
    services.world.pictures[:] = [
        picture(0, 12.5, content=photos[0], creator="Zoë <b>"),
        picture(2, 262.5, deleted=True),
        picture(4, 487.5, content=photos[1], creator="Zoë <b>"),
    ]
    services.census.files = boundary_files()
    services.mapillary.stale_links = 1
    survey = tmp_path / "survey"

    result = cli("run", "--place", TOWN, "--source", "mapillary", "--areas", "tract", "-o", survey)

    assert re.search(r"3 files\s+2 ok\s+1 failed", result.stdout)
    assert "Try --source panoramax" in result.stderr
    table = pd.read_csv(survey / "census.csv", dtype={"area": str}).set_index("area")
    assert table["n_vehicles"].to_dict() == pytest.approx({"01001000100": 3, "39049000100": 3}, abs=1)
    page = (survey / "report.html").read_text(encoding="utf-8")
    assert "Zoë &lt;b&gt;" in page
    assert "CC-BY-SA-4.0" in page
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"5ec2e7f00d" in content or content in photos for content in kept)


def test_what_would_fail_after_the_scan_fails_before_it(services, tmp_path):  # noqa: F811
    services.census.fail((403, ""))
    with pytest.raises(ServiceError, match="pass the file to --areas"):
        carcensus.run(None, tmp_path / "survey", place=TOWN, areas="tract")
    with pytest.raises(InputError, match="none of the 20 street points"):
        carcensus.run(None, tmp_path / "survey", place=TOWN, since=2026)
    assert not services.panoramax.asked("/assets/")
    assert not (tmp_path / "survey").exists()


def test_real_photos_on_the_streets_of_columbus(services, real_data, cli, tmp_path):  # noqa: F811
    streets = real_data / "maps" / "columbus.osm.pbf"
    outline = shapely.box(-83.03, 39.98, -82.99, 40.02)
    points = street_points(outline, streets, 25).sample(4, random_state=0)
    photos = pd.read_csv(real_data / "geo-panoramax" / "images.csv").head(4)
    services.world.places["Columbus, Ohio"] = [outline.__geo_interface__]
    services.world.pictures[:] = [
        Picture(
            number,
            point.lat,
            point.lon,
            datetime(2025, 10, 2, 15, tzinfo=UTC),
            creator=photo.creator,
            content=(real_data / "geo-panoramax" / photo.path).read_bytes(),
        )
        for number, (point, photo) in enumerate(zip(points.itertuples(), photos.itertuples(), strict=True))
    ]
    survey = tmp_path / "survey"

    cli("run", "--place", "Columbus, Ohio", "--streets", streets, "-o", survey)

    images = carcensus.Survey(survey).read("images")
    assert images["status"].tolist() == ["ok"] * 4
    assert sorted(images["lat"]) == pytest.approx(sorted(points["lat"]))
    table = pd.read_csv(survey / "census.csv")
    assert table["n_images"].sum() == 4
    assert table["n_vehicles"].sum() > 2
    page = (survey / "report.html").read_text(encoding="utf-8")
    assert all(credit in page for credit in ("etalab-2.0", photos["creator"][0], "OpenStreetMap"))
