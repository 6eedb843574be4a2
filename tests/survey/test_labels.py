import shutil

import pytest

from carcensus.errors import InputError, StorageError
from carcensus.survey.labels import add_label, read_labels, training_labels
from tests.survey.simulated import write_survey


def scanned(path, x1=(0.0, 400.0, 0.0), image=(0, 0, 1), folder="/old"):
    images = {"image_id": ["a", "b"], "path": [f"{folder}/a.jpg", f"{folder}/b.jpg"]}
    return write_survey(path, images, {"image": image, "x1": x1})


def test_the_newest_answer_counts_and_predictions_stay(tmp_path):
    survey = scanned(tmp_path / "s")
    version = survey.version
    add_label(survey, "a-0", make="Ford")
    add_label(survey, "a-0", make=" mercedes benz ", colour="Red")
    add_label(survey, "a-1", make="Fordson", model="Major")
    add_label(survey, "b-0", verdict="not_vehicle")
    add_label(survey, "b-0", verdict="withdrawn")
    labels = read_labels(survey).set_index("car_id")
    assert labels["make"].to_dict() == {"a-0": "Mercedes-Benz", "a-1": "Fordson"}
    assert (labels.loc["a-0", "colour"], survey.version) == ("red", version)


def test_labels_find_their_vehicles_after_a_rescan(tmp_path):
    survey = scanned(tmp_path / "s")
    for car_id, make in {"a-0": "Ford", "a-1": "Kia", "b-0": "Audi"}.items():
        add_label(survey, car_id, make=make)
    again = scanned(tmp_path / "again", x1=(410.0, 8.0, 700.0), folder="/new")
    shutil.copytree(tmp_path / "s" / "labels", tmp_path / "again" / "labels")
    labels = read_labels(again).set_index("make")
    assert labels["car_id"].fillna("gone").to_dict() == {"Ford": "a-1", "Kia": "a-0", "Audi": "gone"}
    assert labels.loc["Ford", "path"] == "/new/a.jpg"


def test_nothing_audited_is_trained_on(tmp_path):
    survey = scanned(tmp_path / "s")
    assert training_labels(survey).empty
    for car_id in ("a-0", "a-1"):
        add_label(survey, car_id, make="Ford")
    for car_id in ("a-0", "b-0"):
        add_label(survey, car_id, purpose="audit", make="Ford")
    assert training_labels(survey)["car_id"].tolist() == ["a-1"]


def test_mistakes_are_named_and_nothing_is_kept(tmp_path):
    survey = scanned(tmp_path / "s")
    for car_id, answer, message in [
        ("nope", {"make": "Ford"}, "no sighting"),
        ("a-0", {}, "needs a make"),
        ("a-0", {"model": "Focus"}, "needs its make"),
        ("a-0", {"colour": "plaid"}, "colour must be one of"),
        ("a-0", {"year": 15}, "year must be"),
        ("a-0", {"make": "x" * 61}, "at most 60"),
        ("a-0", {"verdict": "unclear", "make": "Ford"}, "no other verdict"),
    ]:
        with pytest.raises(InputError, match=message):
            add_label(survey, car_id, **answer)
    assert read_labels(survey).empty
    survey.folder.write("labels/1.json", b"{")
    with pytest.raises(StorageError, match=r"labels/1\.json is damaged"):
        read_labels(survey)
