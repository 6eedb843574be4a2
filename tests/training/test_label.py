import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image, ImageDraw

import carcensus
from carcensus.errors import InputError
from carcensus.training.label import FINDINGS, review_order
from carcensus.training.labelled import read_labelled


@pytest.fixture(scope="module")
def checked(lot, tmp_path_factory):
    """What `label` finds in folders of red and blue cars with faults planted, and the file it wrote."""
    photos = tmp_path_factory.mktemp("collected") / "photos"
    red, blue, green = (lot.path[lot.colour == colour].tolist() for colour in ("red", "blue", "green"))
    for folder, paths in (("red", red[:4]), ("blue", blue[:4])):
        (photos / folder).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, photos / folder)
    shutil.copy(blue[4], photos / "red" / "wrong.png")
    shutil.copy(green[0], photos / "loose.png")
    car = Image.open(red[0])
    car.resize((car.width * 3 // 4, car.height * 3 // 4)).save(photos / "red" / "copy.jpg")
    Image.open(red[4]).resize((40, 24)).save(photos / "red" / "tiny.png")
    letter = Image.new("RGB", (240, 240), "white")
    ImageDraw.Draw(letter).text((12, 12), "Invoice for the delivery of one sofa\n" * 14, "black")
    letter.save(photos / "blue" / "letter.png")
    (photos / "blue" / "broken.jpg").write_bytes(b"no picture")
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    table = carcensus.label(photos, cropped=True, output=photos.parent / "checked.csv")
    assert {path: path.read_bytes() for path in photos.rglob("*.*")} == before
    return table.set_index(table.path.map(lambda path: Path(path).name)), photos.parent / "checked.csv"


def test_each_planted_fault_is_found(checked):
    table = checked[0]
    assert table.finding[table.index.str[0].str.isalpha()].to_dict() == {
        "wrong.png": "suspect",
        "loose.png": "unlabelled",
        "copy.jpg": "duplicate",
        "tiny.png": "unclear",
        "letter.png": "not a car",
        "broken.jpg": "unreadable",
    }
    assert (table.finding == "ok").sum() == 8
    assert table.detail["wrong.png"] == "looks like blue"
    assert table.proposed_colour["loose.png"] == "green"
    assert table.finding.map(FINDINGS.index).is_monotonic_increasing


def test_training_follows_the_use_column_wherever_the_folder_moves(checked, catalog, tmp_path):
    moved = shutil.copytree(checked[1].parent, tmp_path / "moved") / "checked.csv"
    table = pd.read_csv(moved)
    table.loc[table.path.str.endswith("wrong.png"), "use"] = "Proposed"
    table.to_csv(moved, index=False)
    examples = read_labelled([moved], catalog).examples
    assert examples.colour.value_counts().to_dict() == {"blue": 5, "red": 4}
    assert all(Path(path).is_file() and Path(path).is_relative_to(tmp_path) for path in examples.path)


def test_someones_corrections_are_never_replaced(checked):
    with pytest.raises(InputError, match="exists and may hold"):
        carcensus.label(checked[1].parent / "photos", output=checked[1])


def test_the_command_counts_the_findings(cli, checked):
    said = cli("label", checked[1].parent / "photos", "--cropped").stdout
    assert "1 duplicate" in said
    assert "red/wrong.png: looks like blue" in said


def test_review_starts_with_doubt_and_does_not_repeat_itself():
    found = pd.DataFrame(
        {
            "make": ["Kia", None, "Kia", "Ford", "Audi"],
            "model": ["Rio", None, "Rio", "Ka", "A4"],
            "make_p": [0.9, 0, 0.9, 0.9, 0.9],
            "model_p": [0.3, 0, 0.31, 0.4, 0.99],
        }
    )
    assert review_order(found).tolist() == [0, 3, 2, 4]
