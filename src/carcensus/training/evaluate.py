"""`evaluate`: how well a model pack does on labelled pictures."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from carcensus.analysis.results import jsonable
from carcensus.cache import replacing
from carcensus.catalogs.fleets import fleet_prior
from carcensus.errors import InputError
from carcensus.progress import note
from carcensus.training import scoring
from carcensus.training.augment import at_street_size
from carcensus.training.boxes import propose_boxes, score_detector
from carcensus.training.examples import FINGERPRINTS, look_at
from carcensus.training.labelled import ATTRIBUTES, TEST, is_survey, read_labelled
from carcensus.vision.recogniser import Recogniser

STREET_PX_RANGE = (16, 1000)


@dataclass(frozen=True)
class Evaluation:
    settings: dict[str, Any]
    counts: dict[str, int]
    """Labelled vehicles and boxed pictures measured, and those left out as unreadable or trained on."""
    accuracy: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each attribute and size of crop."""
    details: dict[str, Any] = field(default_factory=dict)
    """Errors of year and price, confusion matrices, errors by colour, and reliability."""
    detector: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return jsonable({column.name: getattr(self, column.name) for column in fields(self)})

    def to_html(self) -> str:
        """A page that needs no other file and no network."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["percent"] = _percent
        return environment.get_template("evaluation.html").render(self.to_dict())

    def __str__(self) -> str:
        plain, lines = self.to_dict(), []
        for row in plain["accuracy"]:
            if row["size_px"] == "all":
                line = f"{row['attribute']:<14}{_percent(row['accuracy']):>7} of {row['n']:,}"
                if row["sure_share"]:
                    line += f"; sure of {row['sure_share']:.1%}, and then right {row['sure_accuracy']:.1%}"
                lines.append(line)
        if self.detector:
            ap = _percent(plain["detector"]["average_precision"])
            lines.append(f"{'detector AP':<14}{ap:>7} on {self.counts['boxed_pictures']:,} pictures")
        return "\n".join(lines)


def evaluate(
    labelled: str | Path | Sequence[str | Path],
    *,
    output: str | Path | None = None,
    split: str | None = None,
    cropped: bool = False,
    street_px: int | None = None,
    quality: str | None = None,
    fleet: str | Path = "flat",
    model: str | Path | None = None,
    catalog: str | Path | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Measure a model pack on labelled pictures: a folder per class, a table, or COCO boxes.

    Of a set with splits, the dev, validation and test ones are used, or the one named by `split`. Pictures
    that `train` fitted the pack on are left out. `cropped` takes each picture as one vehicle, and `street_px`
    first shrinks each crop to that size. `output` is a page (.html) or the figures (.json).
    """
    if output and Path(output).suffix.lower() not in (".html", ".json"):
        raise InputError(f"output must end in .html or .json; got {output}")
    if street_px is not None and not STREET_PX_RANGE[0] <= street_px <= STREET_PX_RANGE[1]:
        raise InputError("street_px must be from {} to {}; got {}".format(*STREET_PX_RANGE, street_px))
    recogniser = Recogniser(quality=quality, model=model, catalog=catalog, device=device)
    fleet_prior(recogniser.catalog, fleet)
    sources = [labelled] if isinstance(labelled, str | Path) else labelled
    if survey := next((source for source in sources if is_survey(source)), None):
        raise InputError(
            f"{survey} is a survey, and its corrections are its mistakes, not a fair sample. To measure "
            "it, label its audit queue in `carcensus serve`"
        )
    found = read_labelled(sources, recogniser.catalog, splits=[split] if split else TEST)
    examples = found.examples.dropna(subset=ATTRIBUTES, how="all")
    if examples.empty and not found.pictures:
        raise InputError(
            "Nothing is labelled. Put the pictures in a folder per class, or give a table of labels"
        )
    if examples.empty and (cropped or street_px):
        raise InputError(
            "cropped and street_px apply to named vehicles, and these boxes give only their kind"
        )

    trained_on = recogniser.pack.part(FINGERPRINTS).get("pictures", np.zeros(0, np.int64))
    counts = dict.fromkeys(("vehicles", "boxed_pictures", "unreadable", "trained_on"), 0)
    results: dict[str, Any] = {}
    if len(examples):
        degrade = partial(at_street_size, size_px=street_px) if street_px else None
        looked = look_at(examples, recogniser, cropped=cropped, degrade=degrade)
        fresh = ~looked.examples.fingerprint.isin(trained_on).to_numpy()
        counts |= {"vehicles": fresh.sum(), "unreadable": len(looked.failures), "trained_on": (~fresh).sum()}
        if fresh.any():
            examples, appearance = looked[fresh].examples, looked.appearance[fresh]
            guessed = scoring.guesses(appearance, examples.size_px.to_numpy(), recogniser, fleet)
            marked = scoring.marks(examples, guessed, recogniser.catalog)
            results["accuracy"] = scoring.accuracy_table(marked, guessed, examples.size_px)
            results["details"] = scoring.details(examples, marked, guessed)
    if found.pictures:
        every = propose_boxes(found.pictures, recogniser)
        proposed = [one for one in every if one.fingerprint not in trained_on]
        counts["boxed_pictures"] = len(proposed)
        counts["unreadable"] += len(found.pictures) - len(every)
        counts["trained_on"] += len(every) - len(proposed)
        results |= {"detector": score_detector(proposed, recogniser)} if proposed else {}
    if not results:
        raise InputError(
            "The pack was trained on all of these pictures, so they cannot measure it; give others"
        )
    if counts["trained_on"]:
        note(f"{counts['trained_on']:,} that the pack was trained on are left out")

    settings = {
        "labelled": [Path(source).name for source in sources],
        "model": Path(model).name if model else "default",
        "quality": recogniser.quality,
        "fleet": Path(fleet).name,
        "street_px": street_px,
        "classes": len(recogniser.catalog),
        "pack_sha256": recogniser.pack.sha256,
        "catalog_sha256": recogniser.catalog.sha256,
    }
    evaluation = Evaluation(settings, jsonable(counts), **results)
    if output:
        is_page = Path(output).suffix.lower() == ".html"
        with replacing(Path(output)) as scratch:
            text = evaluation.to_html() if is_page else json.dumps(evaluation.to_dict(), indent=2) + "\n"
            scratch.write_text(text, encoding="utf-8")
    return evaluation


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
