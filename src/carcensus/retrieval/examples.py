"""What to look for, in the survey's own embedding space: a photo, a vehicle already found, or free text."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from carcensus.errors import InputError
from carcensus.imagery.frame import Frame
from carcensus.imagery.geometry import is_camera_car
from carcensus.imagery.inputs import read_bytes
from carcensus.imagery.photos import load_frame
from carcensus.retrieval.index import Index
from carcensus.retrieval.livery import describe_liveries
from carcensus.retrieval.query import Query
from carcensus.retrieval.scoring import Look
from carcensus.survey.models import Models
from carcensus.survey.rows import thumbnail
from carcensus.survey.store import Survey
from carcensus.vision.detections import DEFAULT_MIN_P

if TYPE_CHECKING:
    from carcensus.vision.recogniser import Recogniser

Photo = str | Path | bytes | Image.Image


class Examples:
    """Makes queries comparable with `surveys`. No network is loaded until one is needed."""

    def __init__(self, surveys: list[Survey], make: Callable[[], "Recogniser"] | None, device: str) -> None:
        self._surveys, self._settings = surveys, surveys[0].meta["settings"]
        options = {name: self._settings[name] for name in ("quality", "model")}
        self._make = make or Models(None, catalog=surveys[0].catalog, device=device, **options)

    @cached_property
    def _recogniser(self) -> "Recogniser":
        recogniser = self._make()
        self._require_space(recogniser.space_id, "the query's")
        return recogniser

    def photo(self, photo: Photo, *, cropped: bool) -> Look:
        """The most prominent vehicle in a photo, or the whole picture if none stands out."""
        frame = _as_frame(photo)
        crop = frame.pixels
        if not (cropped or self._settings["cropped"]):
            found = self._recogniser.detect(frame)
            found = found[(found.p_car >= DEFAULT_MIN_P) & ~is_camera_car(frame, found.boxes)]
            if len(found):
                crop = self._recogniser.crop(frame, found.boxes[np.argmax(found.p_car * found.size_px)])
        return Look(self._recogniser.encoder.embed([crop])[0], describe_liveries([thumbnail(crop)])[0])

    def vehicle(self, index: Index, row: int) -> Look:
        self._require_space(_space(index.survey), f"those of {index.survey.location}")
        embeddings, liveries = index.looks
        if not embeddings.length[row]:
            raise InputError(
                f"vehicle {index.vehicles['vehicle_id'][row]} was too small to compare with others"
            )
        return Look(embeddings.vector(row), liveries.vector(row))

    def text(self, query: Query) -> NDArray[np.float32] | None:
        """What the whole description adds to its plain part: "van with a ladder" less "van"."""
        if not query.text:
            return None
        _ = self._recogniser
        terms = query.terms
        names = query.models[0] if query.models else query.makes[:1]
        noun = terms.get("body") or terms.get("kind") or ["vehicle"]
        encoder = self._surveys[0].meta["provenance"].get("hub", {}).get("encoder")
        return _contrast(query.text, " ".join([*terms.get("colour", [])[:1], *names, noun[0]]), encoder)

    def _require_space(self, space_id: str, whose: str) -> None:
        for survey in self._surveys:
            if _space(survey) != space_id:
                raise InputError(
                    f"the embeddings of {survey.location} come from another encoder ({_space(survey)}) than "
                    f"{whose} ({space_id}), so they cannot be compared. Scan its inputs again with the same "
                    "--model, or search by make, model, year, body and colour alone"
                )


def _space(survey: Survey) -> str:
    return survey.meta["provenance"]["space_id"]


def _as_frame(photo: Photo) -> Frame:
    if isinstance(photo, Image.Image):
        return Frame(photo.convert("RGB"), photo.size)
    if isinstance(photo, bytes):
        return load_frame(photo)
    try:
        return load_frame(read_bytes(str(photo)))
    except InputError as error:
        raise InputError(f"{photo}: {error}") from error


@lru_cache(maxsize=256)
def _contrast(text: str, plain: str, encoder: str | None) -> NDArray[np.float32]:
    from carcensus.vision.text import embed_texts

    described, undescribed = embed_texts(
        [f"a photo of a {words.removeprefix('a ')}." for words in (text, plain)], encoder
    )
    return described - undescribed
