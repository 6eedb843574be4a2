"""Boxes in the COCO format."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import name_index
from carcensus.catalogs.schema import name_key
from carcensus.errors import InputError
from carcensus.progress import note
from carcensus.training.boxed import BoxedPicture
from carcensus.training.vocabulary import meaning
from carcensus.vision.detections import KINDS

_ATTRIBUTES = ("make", "model", "year", "body", "colour", "color")


def read_coco(path: Path, catalog: Catalog) -> tuple[list[dict[str, Any]], list[BoxedPicture]]:
    """A row for each vehicle whose category or `attributes` say more than its kind; and every picture."""
    try:
        document = json.loads(path.read_bytes())
        return _read(document, path, catalog)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is not in the COCO format: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not in the COCO format: {error}") from None


def _read(document: dict, path: Path, catalog: Catalog) -> tuple[list[dict[str, Any]], list[BoxedPicture]]:
    names = {category["id"]: category["name"] for category in document["categories"]}
    kinds = {number: kind for number, name in names.items() if (kind := _kind(catalog, name))}
    if not kinds:
        raise InputError(f"{path} has no category of vehicle, such as car, truck or Toyota Camry")
    if others := [name for number, name in names.items() if number not in kinds]:
        note(f"Not vehicles, so left out: {', '.join(others[:10])}{', …' * (len(others) > 10)}")
    named = {number for number in kinds if "kind" not in meaning(catalog, names[number])}
    by_image = defaultdict(list)
    for annotation in document["annotations"]:
        if annotation["category_id"] in kinds and not annotation.get("iscrowd"):
            by_image[annotation["image_id"]].append(annotation)

    rows, pictures = [], []
    for image in document["images"]:
        file, size = _find(path.parent, image["file_name"]), (int(image["width"]), int(image["height"]))
        if min(size) < 1:
            raise InputError(f"{path}: {image['file_name']} has no width or height")
        annotations = by_image.pop(image["id"], [])
        boxes = np.array([annotation["bbox"] for annotation in annotations], np.float32).reshape(
            len(annotations), 4
        )
        if not (boxes[:, 2:] >= 0).all() or not np.isfinite(boxes).all():
            raise InputError(f"{path}: a box of {image['file_name']} is not [left, top, width, height]")
        boxes[:, 2:] += boxes[:, :2]
        box_kinds = [KINDS.index(kinds[annotation["category_id"]]) for annotation in annotations]
        pictures.append(BoxedPicture(file, size, boxes, np.array(box_kinds, np.int64)))
        for annotation, box in zip(annotations, boxes, strict=True):
            given = annotation.get("attributes") or {}
            row = {name: str(given[name]) for name in _ATTRIBUTES if given.get(name)}
            row |= {"label": names[annotation["category_id"]]} if annotation["category_id"] in named else {}
            if row:
                place = dict(zip(("x1", "y1", "x2", "y2", "width", "height"), [*box, *size], strict=True))
                rows.append(row | place | {"path": str(file), "colour": row.get("colour", row.get("color"))})
    if by_image:
        raise InputError(
            f"{path} has boxes for image_id {next(iter(by_image))!r}, which is not in its images"
        )
    return rows, pictures


def _kind(catalog: Catalog, category: str) -> str | None:
    """A category's kind of vehicle. Unknown words are taken for other objects, and a bike for a bicycle."""
    meant = meaning(catalog, category)
    if name_key(category) == "bike" or "colour" in meant:  # COCO's own "orange" is a fruit
        return None
    is_named = meant.get("make") in name_index(catalog).models
    return meant.get("kind") or ("car" if is_named or meant.get("body") else None)


def _find(folder: Path, name: str) -> Path:
    """Tools put the pictures beside the file, or in an `images` folder beside it or above it."""
    name = name.replace("\\", "/")
    places = [folder / name, folder / "images" / name, folder.parent / "images" / name, folder.parent / name]
    return next((place for place in places if place.is_file()), places[0])
