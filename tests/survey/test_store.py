import json

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.errors import InputError, StorageError
from carcensus.survey import commits, rows
from carcensus.survey.index import KeySet
from carcensus.survey.schema import CARS, conform
from carcensus.survey.store import Survey
from carcensus.survey.writer import Writer, _worth_joining
from carcensus.vision.detections import COLOURS, EMBEDDING_SIZE, TOP_CLASSES, Appearance
from tests.survey.simulated import add_rows, write_survey
from tests.survey.standin import small_catalog


def two_images(location):
    cars = {"image": [0, 0, 1], "class_index": [3, 4, 5]}
    return write_survey(location, {"lat": [1.0, None], "lon": [2.0, None]}, cars, catalog=small_catalog())


def one_image(name):
    return {"images": pa.table({"path": [name], "status": ["ok"]}), "cars": CARS.empty_table()}


@pytest.mark.parametrize("name", ["plain", "it's [a] * year=2024 ü", "memory://"])
def test_every_way_of_reading_gives_the_committed_rows(tmp_path, name):
    location = f"memory://{tmp_path}" if name == "memory://" else tmp_path / name
    two_images(location)
    survey = Survey(location)
    assert survey.read("images")["lat"].isna().tolist() == [False, True]
    assert [rows.as_appearance(batch).top_classes[:, 0].tolist() for batch in survey.batches("cars")] == [
        [3, 4, 5]
    ]
    sql = "SELECT (SELECT count(*) FROM cars JOIN images USING (image_id)), (SELECT count(*) FROM tracks)"
    assert survey.connect().cursor().execute(sql).fetchall() == [(3, 0)]
    assert survey.read("tracks", ["track_id"]).shape == (0, 1)
    assert survey.catalog.sha256 == small_catalog().sha256 == survey.meta["catalog_sha256"]
    survey.derived_path("note").write_text("kept")


def test_a_snapshot_stays_while_the_survey_moves_on(tmp_path):
    survey = two_images(tmp_path)
    before = survey.snapshot()
    add_rows(survey, {"lat": [5.0]}, {})
    assert (before.count("images"), survey.count("images")) == (2, 3)
    assert before.version != survey.version


def test_shards_without_a_record_do_not_exist_and_the_next_writer_removes_them(tmp_path):
    survey = two_images(tmp_path)
    number = commits.newest_number(survey.folder) + 1
    commits.write_shard(survey.folder, "cars", survey.arrow("cars"), number=number)
    (tmp_path / "cars" / "mine.txt").write_text("not the survey's to delete")
    assert len(survey.read("cars")) == len(survey.connect().table("cars")) == 3
    add_rows(survey, {"lat": [5.0]}, {})
    assert len(duckdb.read_parquet(f"{tmp_path}/cars/*.parquet")) == 3
    assert (tmp_path / "cars" / "mine.txt").exists()


def test_many_commits_leave_few_files_in_order(tmp_path):
    survey = two_images(tmp_path)
    with survey.writing() as writer:
        for number in range(80):
            writer.append(one_image(f"/{number}"))
    assert survey.read("images")["path"][2:].tolist() == [f"/{number}" for number in range(80)]
    assert len(list(tmp_path.glob("images/*"))) <= 16
    assert len(list(tmp_path.glob("commits/*"))) <= 6
    assert len(pd.read_parquet(tmp_path / "images")) == 82


@pytest.mark.parametrize(
    ("sizes_mb", "count"),
    [([0.1] * 15, 0), ([0.1] * 16, 16), ([30] + [0.1] * 15, 0), ([20, 5, 5, 5, 5], 4), ([9] * 16, 0)],
)
def test_a_join_gives_a_file_of_a_good_size_that_fits_in_memory(sizes_mb, count):
    assert _worth_joining([{"cars": commits.Shard("", 1, size * 2**20, 0)} for size in sizes_mb]) == count


def test_a_second_writer_on_a_disk_is_turned_away(tmp_path):
    with two_images(tmp_path).writing(), pytest.raises(StorageError, match="another process is writing"):
        add_rows(Survey(tmp_path), {"lat": [5.0]}, {})


def test_without_a_lock_the_later_writer_stops_the_earlier(tmp_path):
    survey = two_images(tmp_path)
    earlier, later = Writer(survey.folder), Writer(survey.folder)
    for number in range(5):
        later.append(one_image(f"/later{number}"))
    with pytest.raises(StorageError, match="taken over"):
        earlier.append(one_image("/earlier"))
    assert len(survey.read("images")) == len(pd.read_parquet(tmp_path / "images")) == 7


def test_what_is_not_a_survey_is_named(tmp_path):
    with pytest.raises(InputError, match="not a survey"):
        Survey(tmp_path / "absent")
    meta = two_images(tmp_path).meta
    (tmp_path / "survey.json").write_text(json.dumps(meta | {"format": 2}))
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        Survey(tmp_path)
    (tmp_path / "survey.json").write_text("{")
    with pytest.raises(StorageError, match="damaged"):
        Survey(tmp_path)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=6), st.integers(0, 6))
def test_appearance_survives_storage(flags, start):
    seen, named = np.array(flags, bool).reshape(-1, 2).T
    named = named & seen
    random = np.random.default_rng(0)

    def values(width, present):
        return (random.uniform(0.01, 0.04, (len(seen), width)) * present[:, None]).astype(np.float32)

    top_p = values(TOP_CLASSES, named)
    given_ = Appearance(
        values(EMBEDDING_SIZE, seen),
        named,
        top_p[:, 0],
        (top_p * 1e4).astype(np.int32),
        top_p,
        values(len(COLOURS), seen),
    )
    found = rows.as_appearance(conform("cars", pa.table(rows.appearance_columns(given_))).slice(start))
    for name, expected in vars(given_[start:]).items():
        np.testing.assert_allclose(getattr(found, name), expected, rtol=1e-3)


def test_a_key_set_agrees_with_a_python_set():
    random, keys, expected = np.random.default_rng(0), KeySet(), set()
    for size in (0, 1, 3000, 3000, 1, 9000, 10):
        batch = random.integers(-10_000, 10_000, size)
        new = [key not in expected and not expected.add(key) for key in batch.tolist()]
        assert keys.add_all(batch).tolist() == new
    assert {key for key in range(-10_001, 10_001) if key in keys} == expected
