"""How well `search` ranks: rank-1 on reid-two-camera, and precision at 5 for words over the dev crops.

python -m benchmarks.search_quality [--quality fast best] [--sets reid-two-camera cars-stanford cars-colour]
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import carcensus
from benchmarks import datasets
from benchmarks.recognition import embedded
from benchmarks.replay import replaying
from carcensus.survey import rows
from carcensus.training.metrics import names_match
from carcensus.vision.networks.hub import digest
from carcensus.vision.recogniser import QUALITIES, Recogniser

SETS = ["reid-two-camera", "cars-stanford", "cars-colour"]
TOP = 5


def rescored(paths: pd.Series, kept: Path, output: Path, recogniser: Recogniser) -> carcensus.Survey:
    """What `scan --cropped` would give with the present heads, from the embeddings of a kept scan."""
    embedded(paths, kept, recogniser)
    stored = carcensus.Survey(kept)
    cars = stored.arrow("cars")
    appearance = recogniser.score(rows.as_embeddings(cars["embedding"]), cars["size_px"].to_numpy())
    columns = dict(zip(cars.column_names, cars.columns, strict=True)) | rows.appearance_columns(appearance)
    survey = carcensus.Survey.create(
        output, catalog=recogniser.catalog, settings=stored.meta["settings"], provenance=recogniser.provenance
    )
    survey.commit(stored.arrow("images"), pa.table(columns))
    return survey


def precision(labels: pd.DataFrame, survey: carcensus.Survey) -> dict:
    """A query for each label with at least five crops: no ranking could fill the five of a rarer one."""
    names = labels["colour"] if "colour" in labels else labels["make"] + " " + labels["model"]
    names.index, counts = labels["path"], names.value_counts()
    strict, by_prefix = [], []
    for query in counts.index[counts >= TOP]:
        found = names[carcensus.search(survey, query, limit=TOP)[0].hits["path"]]
        strict.append((found == query).mean())
        by_prefix.append(np.mean([names_match(name, query) for name in found]))
    return {"queries": len(strict), "precision at 5": np.mean(by_prefix), "same label only": np.mean(strict)}


def reidentification(labels: pd.DataFrame, work: Path, recogniser: Recogniser) -> dict:
    """Each vehicle of one camera is sought among those of the other, both ways round."""
    sides = [side.set_index("path")["vehicle_id"] for _, side in labels.groupby("camera")]
    folders = [work.with_name(f"{work.name}-camera{number}") for number in (1, 2)]
    vectors = [embedded(side.index, to, recogniser)[0] for side, to in zip(sides, folders, strict=True)]
    plain, first, within_five, good = [], [], [], []
    for ours, theirs in ((0, 1), (1, 0)):
        asked, gallery = sides[ours], sides[theirs]
        plain += list(gallery.iloc[(vectors[ours] @ vectors[theirs].T).argmax(axis=1)] == asked.to_numpy())
        results = carcensus.search(folders[theirs], like=list(asked.index), recogniser=lambda: recogniser)
        for vehicle, matches in zip(asked, results, strict=True):
            right = gallery[matches.hits["path"]].to_numpy() == vehicle
            first.append(right[0])
            within_five.append(right[:TOP].any())
            good.append(matches.hits["good"][right].any())
    scores = {"rank-1": first, "rank-5": within_five, "right one marked good": good, "rank-1, plain": plain}
    return {"queries": len(first)} | {name: np.mean(values) for name, values in scores.items()}


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--quality", nargs="+", default=QUALITIES, choices=QUALITIES)
    options.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    given = options.parse_args()
    for quality in given.quality:
        recogniser = replaying(quality)
        adapter = digest(recogniser.pack.part("fast_adapter") | recogniser.pack.part("best_adapter"))[:8]
        for name in given.sets:
            labels = datasets.dev_crops(name, given.data, given.work)
            kept = given.work / f"{name}-1-{quality}-{adapter}"
            if "camera" in labels:
                scores = reidentification(labels, kept, recogniser)
            else:
                with tempfile.TemporaryDirectory() as folder:
                    scores = precision(labels, rescored(labels["path"], kept, Path(folder), recogniser))
            print(name, quality, ", ".join(f"{key} {value:.3g}" for key, value in scores.items()), flush=True)


if __name__ == "__main__":
    main()
