"""Heads made of prompts alone. They are the `base` pack, and the start of any other encoder's pack."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from carcensus.vision.detections import COLOURS, KINDS
from carcensus.vision.encoder import unit_rows
from carcensus.vision.heads import SUBJECTS
from carcensus.vision.pack import Pack
from carcensus.vision.prompts import prompt_vectors

COLOUR_TEMPLATES = ("a photo of a {} car.", "a {} vehicle.", "a car with {} paint.", "a {} suv on a street.")
SUBJECT_WORDS = {
    "car": [
        "a car", "a sedan", "an suv", "a pickup truck", "a van", "a minivan", "a hatchback", "a sports car",
        "a taxi",
    ],
    "truck": ["a semi truck", "a box truck", "a lorry", "a dump truck", "a tanker truck", "a garbage truck"],
    "bus": ["a bus", "a school bus", "a coach bus", "a tram"],
    "motorcycle": ["a motorcycle", "a scooter", "a person riding a motorbike"],
    "other": [
        "a car's interior", "a dashboard and steering wheel", "a car engine", "a logo", "a document",
        "a building", "an empty road", "trees", "the sky", "a person", "an animal", "a room", "a bicycle",
        "a landscape", "a wall",
    ],
}  # fmt: skip
NIGHT_PROMPTS = (
    "a photo of a car at night.",
    "a car in the dark with its lights on.",
    "a dark street at night.",
)
DAY_PROMPTS = ("a photo of a car.", "a photo of a car in daylight.", "a photo of a black car.")


def with_prompt_heads(pack: Pack, *, sharpness: float) -> Pack:
    """Set every head from words. `sharpness` is the encoder's own logit scale."""

    def means(groups: Iterable[Iterable[str]]) -> NDArray[np.float32]:
        vectors = [prompt_vectors(list(group), pack.hub_encoder).mean(axis=0) for group in groups]
        return sharpness * unit_rows(np.stack(vectors))

    colours = means([template.format(colour) for template in COLOUR_TEMPLATES] for colour in COLOURS)
    subjects = means([f"a photo of {words}." for words in SUBJECT_WORDS[subject]] for subject in SUBJECTS)
    night, day = means([NIGHT_PROMPTS, DAY_PROMPTS])
    votes = 2 * np.eye(len(KINDS), len(SUBJECTS))
    votes[KINDS.index("truck"), SUBJECTS.index("car")] = 1.5
    # Set, not fitted: a crop is readable where its best class stands clear of just any car.
    calibration = {"weight": [[0.1, 0], [1.5, 5]], "bias": [np.log(sharpness), -6]}
    parts: dict[str, dict] = {
        "colour": {"weight": colours, "bias": np.zeros(len(COLOURS))},
        "night": {"weight": [night - day], "bias": [-1]},
        "subject": {"weight": subjects, "bias": np.zeros(len(SUBJECTS)), "detector_votes": votes},
        "fast_calibration": calibration,
        "best_calibration": calibration,
    }
    for name, part in parts.items():
        pack = pack.with_part(name, {key: np.array(values, np.float32) for key, values in part.items()})
    return pack
