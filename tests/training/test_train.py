import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import carcensus
from carcensus.errors import InputError
from carcensus.survey.labels import add_label
from carcensus.survey.vehicles import vehicles
from carcensus.training.remembered import RememberedEncoder
from carcensus.training.techniques import TECHNIQUES
from carcensus.vision.detections import COLOURS, KINDS
from carcensus.vision.pack import load_pack
from carcensus.vision.recogniser import Recogniser

PLAIN = {"cropped": True, "without": TECHNIQUES}


@pytest.fixture(scope="module")
def trained(lot, tmp_path_factory):
    """Heads fitted, as by default, to 50 of the drawn cars. The other ten are the dev split."""
    table = tmp_path_factory.mktemp("trained") / "labels.csv"
    lot.assign(split=np.where(lot.index % 6, "train", "dev")).to_csv(table, index=False)
    return carcensus.train(table, output=table.parent / "pack", cropped=True), table


def accuracy(table, attribute, **options):
    rows = carcensus.evaluate(table, cropped=True, **options).accuracy
    return rows.set_index(["attribute", "size_px"]).accuracy[attribute, "all"]


def test_heads_learn_names_that_the_prompts_could_not_guess(trained):
    training, table = trained
    assert accuracy(table, "model") <= 0.3
    assert accuracy(table, "model", model=training.output) >= 0.7
    held_out = training.held_out.set_index("attribute")
    assert held_out.after["model"] > held_out.before["model"] + 0.3
    assert training.counts == {"vehicles": 50, "street_examples": 0, "held_out": 10, "unreadable": 0}
    assert sorted(path.name for path in training.output.iterdir()) == ["pack.json", "weights.safetensors"]


def test_classes_and_colours_with_no_photos_keep_their_scores(trained, lot, recogniser):
    ours = Recogniser(model=trained[0].output)
    embedding = RememberedEncoder(recogniser).embed(Image.open(lot.path[0]))[None]
    moved = ~np.isclose(*(one.heads.similarities(embedding)[0] for one in (ours, recogniser)), atol=1e-6)
    assert sorted(ours.catalog.table.model[moved]) == [
        "Camry",
        "Compass",
        "F-150",
        "Fit",
        "Mustang",
        "Transit",
    ]
    changed = (ours.pack.part("colour")["weight"] != recogniser.pack.part("colour")["weight"]).any(axis=1)
    assert set(np.array(COLOURS)[changed]) == set(lot.colour)


def test_held_out_photos_calibrate_both_qualities(trained, recogniser):
    pack = load_pack(trained[0].output)
    for part in ("fast_calibration", "best_calibration"):
        assert not np.allclose(pack.part(part)["bias"], recogniser.pack.part(part)["bias"])


def test_a_pack_is_not_measured_on_what_it_was_trained_on(trained, lot):
    training, table = trained
    counts = carcensus.evaluate(lot.path[0].parents[1], cropped=True, model=training.output).counts
    assert (counts["vehicles"], counts["trained_on"]) == (10, 50)
    with pytest.raises(InputError, match="trained on all of these"):
        carcensus.evaluate(table, split="train", cropped=True, model=training.output)


def test_the_card_says_what_was_trained_and_holds_no_path(trained):
    text = (trained[0].output / "pack.json").read_text()
    assert json.loads(text)["trained_on"][-1] == "labels.csv"
    assert str(trained[1].parent) not in text


def test_the_command_adds_a_class_without_pytorch(cli, lot, tmp_path, monkeypatch):
    pickups = lot[lot.label.str.contains("F-150")].path.tolist()
    (tmp_path / "set" / "Zastava Florida 1995").mkdir(parents=True)
    for path in pickups[3:]:
        shutil.copy(path, tmp_path / "set" / "Zastava Florida 1995")
    (tmp_path / "set" / "Zastava Florida 1995" / "empty.jpg").touch()
    (tmp_path / "torch.py").write_text("raise SystemExit('PyTorch was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    said = json.loads(cli("train", tmp_path / "set", "-o", tmp_path / "pack", "--cropped", "--json").stdout)
    assert said["new_classes"] == ["1995-1995 Zastava Florida"]
    assert said["counts"]["unreadable"] == 1
    others = lot[lot.label.str.contains("Camry")].path.tolist()
    photos = carcensus.identify(pickups[:3] + others[:3], cropped=True, model=tmp_path / "pack", fleet="flat")
    is_new = [photo.cars[0].make.value == "Zastava" for photo in photos]
    assert any(is_new[:3])
    assert not any(is_new[3:])


def test_folders_of_kinds_teach_the_kind(lot, as_table, tmp_path, recogniser):
    kinds = lot[["path"]].assign(kind=np.where(lot.label.str.contains("Transit"), "bus", "car"))
    pack = carcensus.train(as_table(kinds[::2]), output=tmp_path / "pack", **PLAIN).output
    rest = as_table(kinds[1::2], "rest.csv")
    assert accuracy(rest, "kind", model=pack) > accuracy(rest, "kind")
    truck = KINDS.index("truck")
    assert np.array_equal(
        *(one.part("subject")["weight"][truck] for one in (load_pack(pack), recogniser.pack))
    )


def test_a_surveys_corrections_are_trained_on_and_its_audit_is_not(street_survey, tmp_path, recogniser):
    survey = shutil.copytree(street_survey.location, tmp_path / "survey")
    cars = vehicles(survey).dropna(subset="model").car_id.tolist()
    for car in cars[:3]:
        add_label(survey, car, make="Lada", model="Niva")
    for car in cars[2:4]:
        add_label(survey, car, purpose="audit", make="Kia", model="Rio")
    add_label(survey, cars[4], verdict="not_vehicle")
    training = carcensus.train(survey, output=tmp_path / "pack")
    assert (training.counts["vehicles"], training.counts["street_examples"]) == (2, 2)
    added = set(load_pack(training.output).card["trained_classes"])
    added -= set(recogniser.pack.card.get("trained_classes", []))
    assert {name.split("-")[0] for name in added} == {"lada"}
    with pytest.raises(InputError, match="not a fair sample"):
        carcensus.evaluate(survey)


def test_boxes_fit_the_detectors_prior_and_calibration(as_coco, tmp_path):
    pack = carcensus.train(as_coco(slice(0, 8)), output=tmp_path / "pack").output
    calibration = load_pack(pack).part("fast_detector_calibration")
    assert calibration["location_prior"].shape == (20, 20, 20)
    assert (np.diff(calibration["p_car"]) > 0).all()
    evaluation = carcensus.evaluate(as_coco(slice(7, 11)), model=pack)
    assert (evaluation.counts["boxed_pictures"], evaluation.counts["trained_on"]) == (3, 1)
    assert evaluation.detector["average_precision"] > 0.9
    assert evaluation.detector["calibration_error"] < 0.15


def test_pictures_with_vehicles_left_unboxed_do_not_spoil_the_detector(as_coco, tmp_path):
    with pytest.raises(InputError, match="of the clearest vehicles have no box"):
        carcensus.train(as_coco(slice(0, 14), every=2), output=tmp_path / "pack")
    assert not (tmp_path / "pack").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "forest"}, "method must be one of heads, encoder"),
        ({"without": "jitter"}, "without must be one of street-weighting"),
        ({"steps": 5}, "steps does not apply"),
        ({"seed": -1}, "seed must not be negative"),
        ({"without": "location-prior"}, "needs boxes in a COCO file"),
        ({"only_labelled": True}, "at least two models"),
        ({"output": "base"}, "means the built-in pack"),
    ],
)
def test_options_that_cannot_work_are_refused(as_table, tmp_path, options, message):
    table = as_table(pd.DataFrame({"path": ["a.jpg", "b.jpg"], "colour": ["red", "blue"]}))
    with pytest.raises(InputError, match=message):
        carcensus.train(table, **{"output": tmp_path / "pack"} | options)


def test_labels_that_teach_nothing_are_refused(as_table, tmp_path):
    table = as_table(pd.DataFrame({"path": ["a.jpg", "b.jpg"], "make": ["Kia", "Ford"]}))
    with pytest.raises(InputError, match="needs photos labelled by model"):
        carcensus.train(table, output=tmp_path / "pack")


def test_too_many_photos_for_heads_are_refused_before_any_is_read(as_table, tmp_path):
    table = as_table(pd.DataFrame({"path": "a.jpg", "colour": ["red", "blue"] * 25_001}))
    with pytest.raises(InputError, match="at most 50,000"):
        carcensus.train(table, output=tmp_path / "pack")


def test_nothing_is_overwritten(trained):
    training, table = trained
    with pytest.raises(InputError, match="already a model pack"):
        carcensus.train(table, output=training.output)
    with pytest.raises(InputError, match="not an empty folder"):
        carcensus.train(table, output=table.parent)


def test_a_crop_is_embedded_once_unless_its_file_is_damaged(lot, recogniser, tmp_path):
    encoder, crop = RememberedEncoder(recogniser), Image.open(lot.path[0])
    encoder.folder, planted = tmp_path, np.eye(768, dtype=np.float32)[0]
    true = encoder.embed(crop)
    encoder.remember([crop], [planted])
    assert np.array_equal(encoder.embed(crop), planted)
    for damage in (b"", bytes(4 * 768)):
        next(tmp_path.glob("*/*")).write_bytes(damage)
        assert np.allclose(encoder.embed(crop), true)
