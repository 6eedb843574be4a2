"""Photos and surveys on a real S3-compatible server, on loopback."""

import uuid

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from carcensus.errors import StorageError
from carcensus.survey.export import export
from carcensus.survey.merge import merge
from carcensus.survey.store import Survey
from tests.survey.simulated import add_rows
from tests.survey.standin import content, paint_folder, quick_scan


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        store = fsspec.filesystem("s3")
        yield store
        store.clear_instance_cache()
    server.stop()


@pytest.fixture
def bucket(s3, tmp_path):
    name = f"s3://{uuid.uuid4().hex}"
    s3.mkdir(name)
    s3.put(str(paint_folder(tmp_path / "photos", range(6))), f"{name}/photos", recursive=True)
    return name


def test_scan_resume_export_and_merge(s3, bucket, tmp_path):
    assert quick_scan(f"{bucket}/photos", f"{bucket}/survey", limit=2).ok == 2
    s3.pipe(f"{bucket}/photos/broken.jpg", b"not a picture")
    summary = quick_scan(f"{bucket}/photos", f"{bucket}/survey")
    assert (summary.examined, summary.ok, summary.failed, summary.sightings) == (5, 6, 1, 7)
    local = quick_scan(tmp_path / "photos", tmp_path / "local").survey
    assert content(summary.survey)[1] == content(local)[1]
    assert export(f"{bucket}/survey", "cars")["path"].str.startswith(f"{bucket}/photos/").all()
    assert summary.survey.connect().sql(
        "SELECT count(*) FROM cars JOIN images USING (image_id)"
    ).fetchall() == [(7,)]
    assert content(merge(summary.survey, tmp_path / "copy")) == content(summary.survey)


def test_a_bucket_s_manifest_places_its_photos_and_a_survey_among_them_is_left_out(s3, bucket):
    s3.pipe(f"{bucket}/images.csv", b"path,lat,lon\nphotos/00001.png,41.5,-93.6\n")
    for _ in range(2):
        summary = quick_scan(bucket, f"{bucket}/survey")
        assert (summary.inputs, summary.ok, summary.unplaced) == (7, 6, 5)


def test_of_two_writers_the_later_wins_and_the_survey_stays_whole(s3, bucket):
    earlier = quick_scan(f"{bucket}/photos", f"{bucket}/survey", limit=3).survey
    with earlier.writing():
        later = quick_scan(f"{bucket}/photos", f"{bucket}/survey").survey
        with pytest.raises(StorageError, match="taken over"):
            add_rows(earlier, {"lat": [1.0]}, {})
    assert Survey(f"{bucket}/survey").count("images") == 6
    assert len(s3.glob(f"{bucket}/survey/*/*.parquet")) == len(later.shards())


def test_a_store_that_refuses_stops_the_scan(s3, tmp_path):
    with pytest.raises(StorageError, match="cannot write to s3://no-such-bucket"):
        quick_scan(paint_folder(tmp_path, [1]), "s3://no-such-bucket/survey")
