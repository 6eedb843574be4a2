"""Kills, full disks and damage. Each time, the next scan ends with the rows of an undisturbed one."""

import errno
import os
import random
import shutil
import signal
import time
from itertools import count

import duckdb
import pandas as pd
import pytest

from carcensus.errors import StorageError
from carcensus.survey import recorder
from carcensus.survey.store import Survey
from tests.survey.standin import content, paint_folder, quick_scan, start_scan


@pytest.fixture
def photos(tmp_path):
    return paint_folder(tmp_path / "photos", range(1, 7))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "survey"


@pytest.fixture
def expected(photos, tmp_path):
    return content(quick_scan(photos, tmp_path / "undisturbed").survey)


@pytest.fixture
def batch_per_photo(monkeypatch):
    monkeypatch.setattr(recorder, "COMMIT_INTERVAL_S", 0)


def assert_whole(out, expected):
    assert content(Survey(out)) == expected
    assert len(duckdb.read_parquet(f"{out}/images/*.parquet")) == len(expected[0])
    assert len(pd.read_parquet(out / "cars")) == len(expected[1])


def test_fifty_kills_at_random_moments_lose_and_double_nothing(tmp_path, out):
    photos, moments = paint_folder(tmp_path / "photos", range(600)), random.Random(0)
    committed = set()
    for _ in range(50):
        records = set(out.glob("commits/*.json"))
        process = start_scan(photos, out, delay_s=0.01, workers=1)
        # Counted from a fresh record, a kill falls among the writes on a machine of any speed.
        for _ in range(moments.randint(1, 4)):
            while process.is_alive() and records >= (now := set(out.glob("commits/*.json"))):
                time.sleep(0.002)
            records = now
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        if (out / "survey.json").exists():
            paths = Survey(out).read("images", ["path"])["path"]
            assert paths.is_unique and committed <= set(paths)
            committed = set(paths)
    assert len(committed) > 16, "too few commits for any batches to have been joined"
    quick_scan(photos, out)
    assert_whole(out, content(quick_scan(photos, tmp_path / "undisturbed").survey))


def test_ctrl_c_commits_what_is_done(photos, out, monkeypatch):
    record = recorder.Recorder.record

    def interrupt_at_the_fourth(self, outcome):
        if outcome[0].input.path.endswith("4.png"):
            raise KeyboardInterrupt
        record(self, outcome)

    monkeypatch.setattr(recorder.Recorder, "record", interrupt_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        quick_scan(photos, out)
    assert Survey(out).count("images") == 3


def test_a_disk_that_fills_at_any_write_stops_the_scan_and_blames_no_photo(
    photos, tmp_path, expected, monkeypatch
):
    sync = os.fsync
    for room in count():
        out, writes = tmp_path / f"survey{room}", count()

        def fill(descriptor, room=room, writes=writes):
            if not os.path.isdir(descriptor) and next(writes) >= room:  # noqa: PTH112
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fill)
            try:
                quick_scan(photos, out)
                break
            except StorageError as error:
                assert "No space left" in str(error)
        quick_scan(photos, out)
        assert_whole(out, expected)
    assert room == 7  # three files make a survey, one claims it, and three make a batch


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"JFIF") + 40] ^= 1
    path.write_bytes(data)


@pytest.mark.usefixtures("batch_per_photo")
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100), flip_a_bit])
def test_a_damaged_shard_is_named_and_only_its_photos_are_scanned_again(photos, out, expected, damage):
    survey = quick_scan(photos, out).survey
    damage(sorted(out.glob("cars/*"))[1])
    with pytest.raises(StorageError, match=r"damaged or missing.*--verify"):
        survey.read("cars")
    assert quick_scan(photos, out).examined == 1
    assert_whole(out, expected)
    assert list(out.glob("damaged/*"))


def test_a_damaged_record_says_what_to_do(photos, out, expected):
    quick_scan(photos, out)
    record = max(out.glob("commits/*.json"))
    record.write_text(record.read_text()[:40])
    with pytest.raises(StorageError, match=f"{record.name} is damaged: delete"):
        quick_scan(photos, out)
    record.unlink()
    quick_scan(photos, out)
    assert_whole(out, expected)


def test_shards_are_not_swept_away_when_the_records_are_lost(photos, out):
    quick_scan(photos, out)
    shutil.rmtree(out / "commits")
    with pytest.raises(StorageError, match="lost its commits"):
        quick_scan(photos, out)
    assert len(pd.read_parquet(out / "images")) == 6
