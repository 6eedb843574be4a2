import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import carcensus
from carcensus.cache import cache_dir
from carcensus.imagery.frame import Frame
from carcensus.vision.detections import iou
from carcensus.vision.identify import ATTRIBUTES, cars_in

BOX = ["x1", "y1", "x2", "y2"]


def framed(picture):
    return Frame(picture, picture.size)


@pytest.fixture(scope="module")
def largest(street):
    car = street.cars.loc[(street.cars.x2 - street.cars.x1).idxmax()]
    return Image.open(car.path).crop(car[BOX].tolist())


def test_drawn_cars_are_found_once_each_with_their_colour(street):
    paths = street.photos.path[:6].tolist()
    colours = []
    for photo in carcensus.identify(paths):
        drawn = street.cars[street.cars.path == photo.path]
        overlaps = iou(drawn[BOX].to_numpy(), np.array([car.box for car in photo.cars]))
        assert len(photo.cars) == len(drawn)
        assert overlaps.max(axis=1).min() > 0.6
        colours += [
            photo.cars[row].colour.value == colour
            for row, colour in zip(overlaps.argmax(axis=1), drawn.colour, strict=True)
        ]
    assert np.mean(colours) > 0.8


def test_json_has_a_line_for_every_photo_and_a_bad_one_exits_2(cli, street, tmp_path):
    (tmp_path / "empty.jpg").touch()
    good = street.photos.path[0]
    result = cli("identify", "empty.jpg", good, "--json", "-o", "drawn", cwd=tmp_path, expect=2)
    bad, photo = map(json.loads, result.stdout.splitlines())
    assert (bad["path"], bad["cars"], photo["path"]) == ("empty.jpg", [], good)
    assert "empty.jpg" in result.stderr
    for car in photo["cars"]:
        assert len(car["box"]) == 4 and 0.5 <= car["p_car"] <= 1 and car["kind"] == "car"
        assert all(set(car[name]) == {"value", "p", "sure"} and car[name]["value"] for name in ATTRIBUTES)
        assert car["model"]["p"] <= car["make"]["p"]
    assert [Image.open(path).size for path in (tmp_path / "drawn").iterdir()] == [Image.open(good).size]


def test_a_tiny_vehicle_gets_a_guess_but_nothing_sure(largest, recogniser):
    (car,) = cars_in(framed(largest.resize((40, 24))), recogniser, cropped=True)
    assert car.make.value is not None
    assert not any(getattr(car, name).sure for name in ATTRIBUTES)
    assert car.label == car.kind


def test_colour_is_unknown_in_a_greyscale_picture(largest, recogniser):
    (coloured,), (grey,) = (
        cars_in(framed(picture), recogniser, cropped=True)
        for picture in (largest, largest.convert("L").convert("RGB"))
    )
    assert coloured.colour.value is not None
    assert (grey.colour.value, grey.colour.sure) == (None, False)


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (3000, 2), (2, 3000)])
def test_a_picture_of_nothing_has_no_cars_and_no_name(recogniser, size):
    frame = framed(Image.fromarray(np.random.default_rng(0).integers(90, 160, (*size[::-1], 3), np.uint8)))
    assert cars_in(frame, recogniser) == []
    assert not cars_in(frame, recogniser, cropped=True)[0].make.sure


def test_own_catalog_of_two_classes(largest, tmp_path):
    largest.save(tmp_path / "car.png")
    (tmp_path / "classes.csv").write_text("make,model\nToyota,Corolla\nCaterpillar,Excavator\n")
    (photo,) = carcensus.identify(tmp_path / "car.png", cropped=True, catalog=tmp_path / "classes.csv")
    assert photo.cars[0].make.value == "Toyota"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": "good"}, "quality must be one of fast, best"),
        ({"device": "gpu"}, "device must be one of"),
        ({"fleet": "mars"}, "fleet must be one of"),
        ({"model": "nowhere"}, "folder that holds pack.json"),
        ({"min_p": 50}, "from 0 to 1"),
    ],
)
def test_mistakes_are_named(street, options, message):
    with pytest.raises(carcensus.InputError, match=message):
        carcensus.identify(street.photos.path[0], **options)


def test_drawn_copies_never_replace_the_photos(street):
    with pytest.raises(carcensus.InputError, match="holds the photos themselves"):
        carcensus.identify(street.folder, output=street.folder)


def test_nothing_is_sent_or_written_home_and_pytorch_is_not_needed(street, recogniser, tmp_path):
    recogniser.load()
    script = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network use:", event)
        raise RuntimeError(event)
sys.addaudithook(refuse)
import carcensus
print(len(carcensus.identify(sys.argv[1])[0].cars), "torch" in sys.modules)
"""
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "CARCENSUS_CACHE": str(cache_dir())}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, street.photos.path[0]], env=environment, text=True
    )
    assert printed == "3 False\n"
    assert list(tmp_path.iterdir()) == []


def test_real_cars_are_named(real_data):
    import pandas as pd

    from carcensus.training.metrics import names_match

    labels = pd.read_csv(real_data / "cars-stanford" / "labels.csv").query("split == 'dev'")[:30]
    photos = carcensus.identify(
        [real_data / "cars-stanford" / path for path in labels.path], cropped=True, fleet="flat"
    )
    assert (
        sum(
            names_match(photo.cars[0].make.value, make)
            for photo, make in zip(photos, labels.make, strict=True)
        )
        >= 24
    )
