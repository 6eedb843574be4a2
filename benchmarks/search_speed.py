"""A warm `search` of a simulated survey, beside one NumPy pass over the same embeddings in fp32.

python -m benchmarks.search_speed [--vehicles 1000000]

A million vehicles need 3 GB of disk, kept under --work, and 6 GB of memory. Each embedding is its class's
centre plus noise, so a vehicle has hundreds of near neighbours. There are no thumbnails: a query reads the
colour layouts all the same, but building the index is quicker than for a real survey.
"""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

import carcensus
from benchmarks import datasets
from carcensus.catalogs.catalog import load_catalog
from carcensus.retrieval.index import open_index
from carcensus.survey import rows
from carcensus.vision.detections import COLOURS, EMBEDDING_SIZE, TOP_CLASSES, Appearance
from carcensus.vision.encoder import unit_rows

BATCH, QUERIES = 20_000, 20


def batches(count: int, n_classes: int) -> Iterator[dict[str, pa.Table]]:
    random = np.random.default_rng(0)
    spread = np.arange(1, EMBEDDING_SIZE + 1, dtype=np.float32) ** -0.5
    centres = random.standard_normal((n_classes, EMBEDDING_SIZE), np.float32) * spread / 4 + 0.03
    top_p = -0.85 * np.sort(-random.dirichlet([0.2] * TOP_CLASSES, BATCH)).astype(np.float32)
    colour_p = random.dirichlet([0.1] * len(COLOURS), BATCH).astype(np.float32)
    for start in range(0, count, BATCH):
        numbers, true = np.arange(start, start + BATCH), random.integers(0, n_classes, BATCH)
        ids = [f"{number:016x}" for number in numbers.tolist()]
        noise = (random.random((BATCH, EMBEDDING_SIZE), np.float32) - 0.5) * spread
        classes = (true[:, None] + np.arange(TOP_CLASSES)) % n_classes
        ones = np.ones(BATCH, np.float32)
        looks = Appearance(unit_rows(centres[true] + noise), ones > 0, ones, classes, top_p, colour_p)
        times = np.datetime64("2024-05-01", "ms") + 2000 * numbers
        images = {"path": ids, "image_id": ids, "file_id": ids, "taken_at": times, "status": ["ok"] * BATCH}
        cars = {"car_id": ids, "image_id": ids, "p_car": ones, "size_px": 150 * ones, "kind": ["car"] * BATCH}
        yield {"images": pa.table(images), "cars": pa.table(cars | rows.appearance_columns(looks))}


def simulated(folder: Path, count: int) -> carcensus.Survey:
    settings = {"quality": "fast", "model": None, "cropped": True}
    if not folder.exists():
        carcensus.Survey.create(
            folder, catalog=load_catalog(), settings=settings, provenance={"space_id": ""}
        )
    survey = carcensus.Survey(folder)
    if not survey.count("cars"):
        with survey.writing() as writer:
            writer.append_all(batches(count, len(survey.catalog)))
    return survey


def recall(survey: carcensus.Survey, embeddings: NDArray) -> float:
    """The share of the top 10 by the same likeness, worked out in fp32, that `search` returns."""
    packed = open_index(survey).looks.embeddings
    asked = np.linspace(0, len(embeddings) - 1, QUERIES).astype(int)

    def whitened(vectors: NDArray) -> NDArray:
        return unit_rows((vectors - packed.mean) @ packed.whiten)

    queries = whitened(embeddings[asked])
    exact = np.hstack([queries @ whitened(part).T for part in np.split(embeddings, len(embeddings) // BATCH)])
    shares = []
    for row, cosines in zip(asked, exact, strict=True):
        cosines[row] = -1
        found = carcensus.search(survey, vehicle=f"{row:016x}")[0].hits["vehicle_id"]
        shares.append(np.isin([int(each, 16) for each in found], np.argpartition(cosines, -10)[-10:]).mean())
    return float(np.mean(shares))


def median_s(work: Callable[[], object]) -> float:
    return float(np.median(timeit.repeat(work, number=1, repeat=7)))


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--vehicles", type=int, default=1_000_000, help=f"a multiple of {BATCH}")
    given = options.parse_args()
    survey = simulated(given.work / f"search-{given.vehicles}", given.vehicles)
    search, one = partial(carcensus.search, survey), f"{7:016x}"
    started = time.perf_counter()
    search("red Ford", vehicle=one)
    print(f"first query, which builds the index unless it is kept: {time.perf_counter() - started:.1f} s")

    embeddings, at = np.empty((given.vehicles, EMBEDDING_SIZE), np.float32), 0
    for batch in survey.batches("cars", ["embedding"]):
        embeddings[at : at + len(batch)] = rows.as_embeddings(batch["embedding"], np.float16)
        at += len(batch)
    jobs = {
        "one NumPy pass": lambda: embeddings @ embeddings[7],
        "silver Toyota pickup": partial(search, "silver Toyota pickup"),
        "the same, 14:00-15:00": partial(search, "silver Toyota pickup, 14:00-15:00"),
        "like a vehicle": partial(search, vehicle=one),
    }
    seconds = pd.Series({name: median_s(job) for name, job in jobs.items()})
    print(pd.DataFrame({"ms": 1000 * seconds, "of the pass": seconds / seconds.iloc[0]}).round(2).to_string())
    print(f"of the exact top 10: {recall(survey, embeddings):.1%}")


if __name__ == "__main__":
    main()
