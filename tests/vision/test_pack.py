import json
from pathlib import Path

import numpy as np
import pytest

from carcensus.catalogs.catalog import load_catalog
from carcensus.errors import InputError, StorageError
from carcensus.vision.detections import COLOURS
from carcensus.vision.encoder import unit_rows
from carcensus.vision.heads import Heads
from carcensus.vision.pack import CARD, DATA, TENSORS, Pack, load_pack


@pytest.fixture
def saved(tmp_path):
    Pack({"name": "small"}, {}).with_part("colour", {"bias": np.arange(3.0)}).save(tmp_path)
    return tmp_path


def test_a_saved_pack_opens_whole(saved):
    pack = load_pack(saved)
    assert pack.card["name"] == "small"
    assert pack.part("colour")["bias"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", [CARD, TENSORS])
@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[:-6] + b"111111"])
def test_damage_is_noticed(saved, name, damage):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    with pytest.raises(StorageError, match="is damaged"):
        load_pack(saved)


def test_a_newer_format_is_refused(saved):
    (saved / CARD).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer carcensus"):
        load_pack(saved)


def test_base_holds_nothing_trained():
    base = load_pack("base")
    assert base.card["trained_on"] == []
    assert not any(base.part(name) for name in ("detector", "fast_adapter", "classes"))


def test_shipped_weights_stay_under_30_mb():
    assert sum(path.stat().st_size for path in DATA.rglob("*")) < 30e6


def test_a_pack_of_format_1_gives_the_answers_that_it_was_written_with():
    """Every later release must pass this. Never make the fixture again."""
    pack = load_pack(Path(__file__).parents[1] / "fixtures" / "pack-format-1")
    catalog = load_catalog(pack.catalog_path)
    heads = Heads(pack, catalog, quality="best")
    # It was taught, from made-up embeddings, that a Corolla looks like its yellow axis.
    yellow = unit_rows(pack.part("colour")["weight"][[COLOURS.index("yellow")]])
    seen = heads.appearance(yellow, np.array([100.0]))
    assert catalog.table.model[seen.top_classes[0, 0]] == "Corolla"
    assert seen.top_p[0, 0] == pytest.approx(0.687, abs=0.01)
    assert COLOURS[seen.colour_p.argmax()] == "yellow"
