"""The `base` pack: heads made of prompts alone."""

import numpy as np
from numpy.typing import NDArray

from carcensus.vision.detections import COLOURS, KINDS
from carcensus.vision.encoder import unit_rows
from carcensus.vision.heads import SUBJECTS
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import Pack
from carcensus.vision.prompts import prompt_vectors
from carcensus.vision.recogniser import QUALITIES

SHARPNESS = 112.7
"""SigLIP 2's own logit scale."""
COLOUR_TEMPLATES = ("a photo of a {} car.", "a {} vehicle.", "a car with {} paint.", "a {} suv on a street.")
SUBJECT_WORDS = {
    "car": ["a car", "a sedan", "an suv", "a pickup truck", "a van", "a minivan", "a hatchback", "a sports car", "a taxi"],
    "truck": ["a semi truck", "a box truck", "a lorry", "a dump truck", "a tanker truck", "a garbage truck"],
    "bus": ["a bus", "a school bus", "a coach bus", "a tram"],
    "motorcycle": ["a motorcycle", "a scooter", "a person riding a motorbike"],
    "other": [
        "a car's interior", "a dashboard and steering wheel", "a car engine", "a logo", "a document", "a building",
        "an empty road", "trees", "the sky", "a person", "an animal", "a room", "a bicycle", "a landscape", "a wall",
    ],
}  # fmt: skip
NIGHT_PROMPTS = (
    "a photo of a car at night.",
    "a car in the dark with its lights on.",
    "a dark street at night.",
)
DAY_PROMPTS = ("a photo of a car.", "a photo of a car in daylight.", "a photo of a black car.")


def mean_vectors(groups: list[list[str]]) -> NDArray[np.float32]:
    vectors = prompt_vectors([prompt for group in groups for prompt in group])
    parts = np.split(vectors, np.cumsum([len(group) for group in groups])[:-1])
    return unit_rows(np.stack([part.mean(axis=0) for part in parts]))


def head(vectors: NDArray, bias: float = 0.0) -> Weights:
    return {"weight": SHARPNESS * vectors, "bias": np.full(len(vectors), bias, np.float32)}


def base_pack() -> Pack:
    colours = mean_vectors([[template.format(colour) for template in COLOUR_TEMPLATES] for colour in COLOURS])
    subjects = mean_vectors(
        [[f"a photo of {words}." for words in SUBJECT_WORDS[subject]] for subject in SUBJECTS]
    )
    night, day = mean_vectors([list(NIGHT_PROMPTS), list(DAY_PROMPTS)])
    votes = 2 * np.eye(len(KINDS), len(SUBJECTS), dtype=np.float32)
    votes[KINDS.index("truck"), SUBJECTS.index("car")] = 1.5
    pack = Pack(
        {"name": "base", "trained_on": [], "terms": "Apache-2.0 weights and the catalog's names only"}, {}
    )
    pack = pack.with_part("colour", head(colours)).with_part("night", head((night - day)[None], -1.0))
    pack = pack.with_part("subject", head(subjects) | {"detector_votes": votes})
    for quality in QUALITIES:
        # Set, not fitted: SigLIP 2's scale, and readable where the best class stands clear of the rest.
        weight, bias = (
            np.array([[0.1, 0], [1.5, 8]], np.float32),
            np.array([np.log(SHARPNESS), -7], np.float32),
        )
        pack = pack.with_part(f"{quality}_calibration", {"weight": weight, "bias": bias})
    return pack
