import json

import pytest
from PIL import Image

from carcensus.catalogs.catalog import load_catalog

NAMES = {
    "sedan": "Toyota Camry 2013",
    "hatchback": "Honda Fit 2016",
    "suv": "Jeep Compass 2019",
    "coupe": "Ford Mustang Coupe 2016",
    "pickup": "Ford F-150 2016",
    "van": "Ford Transit 2016",
}
"""The drawn cars resemble no real model, so these names can only be learnt."""


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()


@pytest.fixture(scope="session")
def lot(street, tmp_path_factory):
    """The drawn street's 60 cars, cut out into a folder per class: their path, label and colour."""
    folder = tmp_path_factory.mktemp("lot")
    cars = street.cars.drop_duplicates("vehicle").reset_index(drop=True)
    paths = [folder / NAMES[car.body] / f"{car.vehicle:02}.png" for car in cars.itertuples()]
    for car, path in zip(cars.itertuples(), paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        Image.open(car.path).crop((car.x1 - 8, car.y1 - 8, car.x2 + 8, car.y2 + 8)).save(path)
    return cars.assign(path=paths, label=cars.body.map(NAMES))[["path", "label", "colour"]]


@pytest.fixture
def as_table(tmp_path):
    def write(rows, name="labels.csv"):
        rows.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def as_coco(street, tmp_path):
    """Write some of the drawn street's photos as a COCO file, with every car or one in `every`."""

    def write(photos, name="boxes.json", every=1):
        paths = street.photos.path[photos]
        cars = street.cars[street.cars.path.isin(paths)][::every]
        document = {
            "images": [{"id": path, "file_name": path, "width": 960, "height": 540} for path in paths],
            "categories": [{"id": 1, "name": "car"}],
            "annotations": [
                {"image_id": c.path, "category_id": 1, "bbox": [c.x1, c.y1, c.x2 - c.x1, c.y2 - c.y1]}
                for c in cars.itertuples()
            ],
        }
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write
