import json

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from carcensus.errors import InputError
from carcensus.training.classes import candidates, only_these_classes, with_missing_classes
from carcensus.training.labelled import ATTRIBUTES, TEST, TRAIN, read_labelled


def said(examples):
    return [row.dropna().to_dict() for _, row in examples[ATTRIBUTES].iterrows()]


def from_text(text, folder, catalog, **options):
    (folder / "set.csv").write_text(text, encoding="utf-8")
    return read_labelled([folder / "set.csv"], catalog, **options).examples


def coco(**changes):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["truck", "person", "Kia Rio 2018"])],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": [n, 2, 30, 40]} for n in range(3)],
    } | changes


CAMRY = {"make": "Toyota", "model": "Camry", "year": 2012, "kind": "car"}


@pytest.mark.parametrize(
    ("folder", "meaning"),
    [
        ("Toyota Camry 2012", CAMRY),
        ("toyota/Camry/2012", CAMRY),
        ("train/2012_TOYOTA_Camry", CAMRY),
        ("Gray", {"colour": "grey"}),
        ("buses", {"kind": "bus"}),
        ("SUVs", {"body": "suv", "kind": "car"}),
        ("unsorted", {}),
    ],
)
def test_folders_spell_the_label(tmp_path, catalog, folder, meaning):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.jpg").touch()
    (tmp_path / folder / "notes.docx").touch()
    assert said(read_labelled([tmp_path], catalog).examples) == [meaning]


@pytest.mark.parametrize(
    "text",
    [
        "path,make,model,year\ncars/a.jpg,Toyota,Camry,2012\n",
        "My cars\n\nFile Name;Brand;MODEL;Model Year\ncars\\a.jpg;toyota;Camry;2012\n;;;\n",
        "\ufeffimage,class\r\ncars/a.jpg,2012 Toyota Camry\r\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, catalog, text):
    examples = from_text(text, tmp_path, catalog)
    assert said(examples) == [CAMRY]
    assert examples.path[0] == str(tmp_path / "cars" / "a.jpg")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("make,model\nKia,Rio\n", "no column named path"),
        ("path,colour\na.jpg,red\nb.jpg,plaid\n", "line 3.*'plaid' is not one of black"),
        ("path,make,year\na.jpg,Kia,12\n", "four-digit"),
        ("path,model\na.jpg,Rio\n", "a model with no make"),
        ("path,make,body\na.jpg,Kia,boat\n", "is not a body"),
        ("path,make,x1,y1,x2,y2\na.jpg,Kia,50,50,20,20\n", "x1 < x2"),
        ("path,make,use\na.jpg,Kia,maybe\n", "yes, no or proposed"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, catalog, text, message):
    with pytest.raises(InputError, match=message):
        from_text(text, tmp_path, catalog)


def test_training_never_falls_back_on_a_test_split(tmp_path, catalog):
    text = "path,colour,split\na.jpg,red,Train.\nb.jpg,blue,val\n"
    assert from_text(text, tmp_path, catalog, splits=TRAIN).colour.tolist() == ["red"]
    assert from_text(text, tmp_path, catalog, splits=TEST).colour.tolist() == ["blue"]
    with pytest.raises(InputError, match="no split named train"):
        from_text(text.replace("Train", "test"), tmp_path, catalog, splits=TRAIN)


def test_coco_gives_boxes_for_the_detector_and_names_for_the_heads(tmp_path, catalog):
    (tmp_path / "set.json").write_text(json.dumps(coco()))
    found = read_labelled([tmp_path / "set.json"], catalog)
    assert found.pictures[0].boxes.tolist() == [[0, 2, 30, 42], [2, 2, 32, 42]]
    assert found.pictures[0].kinds.tolist() == [1, 0]
    assert said(found.examples) == [{"make": "Kia", "model": "Rio", "year": 2018, "kind": "car"}]


JUNK = st.recursive(
    st.none() | st.integers(-2, 2) | st.floats() | st.sampled_from(["", "car", "\0", "1"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["make", "year"]), inner),
    max_leaves=5,
)
FIELDS = [(part, key) for part, rows in coco().items() for key in rows[0]] + [("annotations", "attributes")]


@given(st.sampled_from(FIELDS), JUNK)
@example(("images", "width"), 0)
@example(("images", "height"), float("inf"))
def test_damaged_coco_is_read_or_refused(tmp_path_factory, catalog, field, junk):
    document, path = coco(), tmp_path_factory.getbasetemp() / "fuzzed.json"
    document[field[0]][0][field[1]] = junk
    path.write_text(json.dumps(document))
    try:
        pictures = read_labelled([path], catalog).pictures
    except InputError as error:
        assert "fuzzed.json" in str(error) or "column" in str(error)
    else:
        assert min(pictures[0].size) > 0
        assert (pictures[0].boxes[:, 2:] >= pictures[0].boxes[:, :2]).all()


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=20))
def test_any_label_is_understood_or_refused(tmp_path_factory, catalog, label):
    text = pd.DataFrame({"path": ["a.jpg"], "label": [label]}).to_csv(index=False)
    try:
        examples = from_text(text, tmp_path_factory.getbasetemp(), catalog)
    except InputError as error:
        assert "set.csv" in str(error)
    else:
        assert (examples.make.notna() | examples.model.isna()).all()


def test_only_labels_that_fit_no_class_become_new_ones(tmp_path, catalog):
    text = "path,label\na,Toyota Camry LE 2013\nb,Zastava Koral 1995\nc,ZASTAVA koral 1999\n"
    text += "d,Toyota Camry 1984\n"
    examples = from_text(text, tmp_path, catalog)
    grown = with_missing_classes(catalog, examples)
    assert sorted(grown.labels[len(catalog) :]) == ["1984-1984 Toyota Camry", "1995-1999 Zastava Koral"]
    assert grown.table.class_id[: len(catalog)].equals(catalog.table.class_id)
    new = grown.table[len(catalog) :].set_index("make")
    assert (new.price_source["Toyota"], new.country["Toyota"]) == ("estimate", "Japan")
    assert pd.isna(new.price_new_usd["Zastava"])
    assert candidates(grown, examples).sum(axis=1).all()


def test_each_of_stanfords_labels_is_one_class(real_data, catalog):
    examples = read_labelled([real_data / "cars-stanford"], catalog, splits=TRAIN).examples
    classes = only_these_classes(catalog, examples)
    assert len(classes) == 196
    assert set(candidates(classes, examples).sum(axis=1)) == {1}
    assert candidates(classes, examples).sum(axis=0).all()
