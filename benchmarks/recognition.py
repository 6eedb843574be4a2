"""Accuracy of make, model, body, year and colour on the dev crops, against the whole catalog, fleet flat.

python -m benchmarks.recognition [--quality fast best] [--model street base] [--sets cars-stanford ...]
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import carcensus
from benchmarks import datasets
from carcensus.catalogs.answers import answers, colour_answers
from carcensus.catalogs.names import match_classes, parse_label
from carcensus.survey.rows import as_embeddings
from carcensus.training.metrics import calibration_error, names_match
from carcensus.vision.detections import COLOURS, KINDS
from carcensus.vision.networks.hub import digest
from carcensus.vision.recogniser import Recogniser

SETS = ["cars-stanford", "street-96", "street-56", "cars-wikipedia", "cars-colour", "cars-tiny-surveillance"]
SURVEILLANCE_KINDS = {"bike": "motorcycle", "juggernaut": "truck", "truck": "truck"}
"""Cars, pickups and minibuses are all of the kind "car"."""


def embedded(paths: pd.Series, survey: Path, recogniser: Recogniser) -> tuple[NDArray, NDArray]:
    """Embeddings and sizes from a kept `scan --cropped`, so that new heads are measured in seconds."""
    if not (survey / "finished").exists():
        carcensus.scan(
            list(paths),
            survey,
            quality=recogniser.quality,
            cropped=True,
            make_recogniser=lambda **_: recogniser,
        )
        (survey / "finished").touch()
    store = carcensus.Survey(survey)
    cars, image_ids = store.arrow("cars"), store.read("images").set_index("path").image_id
    rows = pd.Index(cars["image_id"].to_pylist()).get_indexer(image_ids[paths])
    return as_embeddings(cars["embedding"])[rows], cars["size_px"].to_numpy()[rows]


def class_scores(
    labels: pd.DataFrame, embeddings: NDArray, sizes_px: NDArray, recogniser: Recogniser
) -> dict:
    catalog = recogniser.catalog
    p, _ = recogniser.heads.class_p(embeddings, sizes_px)
    named = recogniser.score(embeddings, sizes_px).named
    said = answers(catalog, np.broadcast_to(np.arange(len(catalog)), p.shape), p)
    right = {"make": np.array(list(map(names_match, said.make, labels.make)))}
    right["model"] = right["make"] & list(map(names_match, said.model, labels.model))
    scores = {name: hits.mean() for name, hits in right.items()}
    for name, hits in right.items():
        sure = said[f"{name}_sure"] & named
        scores |= {f"{name} sure": sure.mean(), f"{name} right if sure": hits[sure].mean()}
        scores[f"{name} ECE"] = calibration_error(said[f"{name}_p"], hits)
    if "class_name" in labels:
        truth = pd.DataFrame(map(partial(parse_label, catalog), labels.class_name))
        scores["body"] = (said.body == truth.body)[labels.body.notna()].mean()
        pairs = match_classes(catalog, truth)
        prices = catalog.table.price_new_usd
        true_price = prices[pairs.class_index].groupby(pairs.row.to_numpy()).mean().reindex(labels.index)
        scores["price error"] = np.nanmedian(np.abs(prices[said.class_index].to_numpy() / true_price - 1))
        scores["year error"] = (said.year - labels.year).abs().mean() / 100  # the table shows percentages
    if "wikipedia_url" in labels:
        since = catalog.table.groupby(["make", "model"]).year_start.transform("min")
        pairs = match_classes(catalog, labels[["make", "model"]])
        scores["model, new since 2015"] = right["model"][
            pairs.row[since[pairs.class_index].to_numpy() >= 2015].unique()
        ].mean()
        scores["model, if in catalog"] = right["model"][pairs.row.unique()].mean()
    return scores


def scores_of(labels: pd.DataFrame, embeddings: NDArray, sizes_px: NDArray, recogniser: Recogniser) -> dict:
    if "make" in labels:
        return class_scores(labels, embeddings, sizes_px, recogniser)
    if "colour" in labels:
        said = colour_answers(recogniser.score(embeddings, sizes_px).colour_p, COLOURS)
        return {"colour": (said.colour == labels.colour).fillna(False).mean()}
    kinds = np.array(KINDS)[recogniser.kinds(embeddings)]
    return {"kind": (kinds == labels.body.map(SURVEILLANCE_KINDS).fillna("car")).mean()}


def main() -> None:
    options = datasets.accuracy_parser(__doc__, SETS)
    given = options.parse_args()
    table = {}
    for name in given.sets:
        labels = datasets.dev_crops(name, given.data, given.work)[:: given.every].reset_index(drop=True)
        for quality in given.quality:
            for model in given.model:
                recogniser = Recogniser(quality=quality, model=model, int8=not given.fp32)
                adapter = digest(recogniser.pack.part("fast_adapter") | recogniser.pack.part("best_adapter"))[
                    :8
                ]
                survey = given.work / f"{name}-{given.every}-{quality}-{adapter}{'-fp32' * given.fp32}"
                embeddings, sizes_px = embedded(labels.path, survey, recogniser)
                table[name, quality, model] = scores_of(labels, embeddings, sizes_px, recogniser)
    print("Percentages; year error is in years.")
    print((100 * pd.DataFrame(table).T).to_string(float_format="{:.1f}".format, na_rep=""))


if __name__ == "__main__":
    main()
