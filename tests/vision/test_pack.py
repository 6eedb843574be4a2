import json

import numpy as np
import pytest

from carcensus.errors import InputError, StorageError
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
