import json

import numpy as np
import pandas as pd
import pytest

import carcensus
from carcensus.catalogs.answers import answers, colour_answers
from carcensus.errors import InputError
from carcensus.training import scoring
from carcensus.training.labelled import read_labelled
from carcensus.vision.detections import COLOURS


@pytest.fixture
def scored(as_table, catalog):
    """Four labels against set answers: right, a twin, the wrong generation, and the wrong make."""
    labels = [
        "Toyota Camry sedan 2013",
        "GMC Savana 2010",
        "Toyota Camry sedan 2019",
        "Honda Civic sedan 2013",
    ]
    table = as_table(pd.DataFrame({"path": "a.jpg", "label": labels, "colour": ["red", "red", "blue", None]}))
    examples = read_labelled([table], catalog).examples
    camry, express = (carcensus.catalog(model=name, year=2013).index[0] for name in ("Camry", "Express"))
    top = np.array([camry, express, camry, camry])
    guessed = answers(catalog, top[:, None], np.array([[0.9], [0.9], [0.9], [0.5]]))
    colours = np.eye(len(COLOURS))[[COLOURS.index(name) for name in ("red", "blue", "blue", "red")]]
    guessed = guessed.join(colour_answers(colours, COLOURS)).assign(likeliest_class=top, kind="car")
    return examples, scoring.marks(examples, guessed, catalog), guessed


def test_each_attribute_is_marked_by_its_own_rule(scored):
    marked = scored[1].fillna(-1)
    assert marked["class"].tolist() == [1, 0, 0, 0]
    assert marked.make.tolist() == marked.model.tolist() == [1, 0, 1, 0]
    assert marked.model_or_twin.tolist() == [1, 1, 1, 0]
    assert marked.year.tolist() == [1, 1, 0, 1]
    assert marked.body.tolist() == [1, -1, 1, 1]
    assert marked.country.tolist() == [1, 1, 1, 1]
    assert marked.colour.tolist() == [1, 0, 1, -1]


def test_accuracy_and_calibration_are_given_by_size(scored):
    table = scoring.accuracy_table(*scored[1:], pd.Series([50, 79.9, 80, 500])).set_index(
        ["attribute", "size_px"]
    )
    assert table.loc["make"].accuracy.to_dict() == {"all": 0.5, "50-79": 0.5, "80-119": 1, "200 up": 0}
    overall = table.loc["make", "all"]
    assert (overall.sure_share, overall.sure_accuracy) == pytest.approx((3 / 4, 2 / 3))
    assert overall.calibration_error == pytest.approx((3 * (0.9 - 2 / 3) + 0.5) / 4)


def test_confusion_and_the_error_rate_of_each_colour(scored):
    details = scoring.details(*scored)
    assert details["confusion"]["colour"]["truth"] == ["red", "blue"]
    assert details["confusion"]["colour"]["counts"].tolist() == [[1, 1], [0, 1]]
    assert details["colour_errors"].to_numpy().tolist() == [["blue", 1, 0], ["red", 2, 0.5]]


def test_the_command_prints_json_and_writes_a_page_in_which_labels_stay_text(
    cli, lot, as_table, as_coco, tmp_path
):
    table = as_table(lot[:12].assign(label=["<script>x y", *lot.label[1:12]]))
    arguments = [table, as_coco(slice(0, 2)), "--cropped", "--json", "-o", tmp_path / "page.html"]
    said = json.loads(cli("evaluate", *arguments).stdout)
    colour = next(row for row in said["accuracy"] if row["attribute"] == "colour")
    assert colour["n"] == 12
    assert colour["accuracy"] > 0.7
    assert said["detector"]["average_precision"] > 0.9
    page = (tmp_path / "page.html").read_text()
    assert all(
        title in page for title in ("Accuracy by attribute", "Error rate by colour", "Average precision")
    )
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert str(tmp_path) not in page


def test_crops_can_be_shrunk_to_a_streets_size(lot, as_table, tmp_path):
    evaluation = carcensus.evaluate(
        as_table(lot[:3]), cropped=True, street_px=56, output=tmp_path / "small.json"
    )
    assert set(evaluation.accuracy.size_px) == {"all", "50-79"}
    assert json.loads((tmp_path / "small.json").read_text()) == evaluation.to_dict()
    assert "colour" in str(evaluation)


def test_an_uncropped_photo_stands_for_its_largest_vehicle(street, as_table):
    cars = street.cars
    areas = (cars.x2 - cars.x1) * (cars.y2 - cars.y1)
    largest = cars.loc[[(areas / areas.groupby(cars.path).transform("sum")).idxmax()]]
    table = carcensus.label(as_table(largest[["path", "colour"]]))
    assert table.loc[0, ["x1", "y1", "x2", "y2"]].tolist() == pytest.approx(
        largest.iloc[0, 1:5].tolist(), abs=30
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({"colour": "red"}, {"output": "out.csv"}, "must end in .html or .json"),
        ({"colour": "red"}, {"street_px": 2}, "street_px must be from 16"),
        ({"colour": "red"}, {}, "No picture can be read.*a.jpg: the file does not exist"),
        ({"colour": None}, {}, "Nothing is labelled"),
    ],
)
def test_mistakes_are_named(as_table, labels, options, message):
    with pytest.raises(InputError, match=message):
        carcensus.evaluate(as_table(pd.DataFrame({"path": ["a.jpg"]} | labels)), cropped=True, **options)
