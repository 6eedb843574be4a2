"""What the words of a label mean: a vehicle's name, or just its kind, body or colour."""

from typing import Any

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import parse_label
from carcensus.catalogs.schema import BODY_WORDS, name_key
from carcensus.vision.detections import COLOURS, KINDS

KIND_WORDS = {kind: kind for kind in KINDS} | {
    "vehicle": "car", "automobile": "car", "taxi": "car", "lorry": "truck", "juggernaut": "truck",
    "coach": "bus", "minibus": "bus", "motorbike": "motorcycle", "motor": "motorcycle", "bike": "motorcycle",
    "scooter": "motorcycle", "moped": "motorcycle",
}  # fmt: skip
COLOUR_WORDS = {colour: colour for colour in COLOURS} | {"gray": "grey", "tan": "beige", "violet": "purple"}


def meaning(catalog: Catalog, text: str) -> dict[str, Any]:
    """The attributes that a folder's or a class's name gives."""
    key = name_key(text)
    for attribute, words in (("kind", KIND_WORDS), ("colour", COLOUR_WORDS), ("body", BODY_WORDS)):
        if word := words.get(key) or words.get(key.removesuffix("s")) or words.get(key.removesuffix("es")):
            return {attribute: word}
    label = parse_label(catalog, text)
    body = label.body or ("pickup" if name_key(label.model or "").endswith("cab") else None)
    return {"make": label.make, "model": label.model, "year": label.year, "body": body}


def body_meaning(text: str, *, has_make: bool) -> dict[str, str] | None:
    """What a cell of a `body` column gives, or None if it is no body.

    A `variant`, such as a crew cab, is finer than the catalog's bodies, and becomes part of the model's name.
    """
    key = name_key(text)
    if key in KIND_WORDS and not (has_make and key in BODY_WORDS):  # a Ford truck is a pickup
        return {"kind": KIND_WORDS[key]}
    if key.endswith("cab"):
        return {"body": "pickup", "variant": text.title()}
    if key in ("cargovan", "passengervan"):
        return {"body": "van", "variant": text.title()[:-3].strip()}
    return {"body": BODY_WORDS[key]} if key in BODY_WORDS else None
