"""A tiny stand-in for the networks, so that the scan's bookkeeping is tested in milliseconds.

A photo here is one flat colour. It shows `red % 4` cars, each of the class `green`.
"""

import multiprocessing
import os
import time
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from PIL import Image

from carcensus.catalogs.catalog import Catalog, load_catalog
from carcensus.errors import ServiceError
from carcensus.survey import recorder
from carcensus.survey.scan import scan
from carcensus.survey.store import Survey
from carcensus.vision.detections import COLOURS, EMBEDDING_SIZE, TOP_CLASSES, Appearance, Detections

CRASHING, UPSETTING, NEEDING_A_DOWNLOAD = 251, 252, 253
"""Values of blue that make the stand-in misbehave."""


def small_catalog(step=1):
    numbers = range(24)[::step]
    classes = {"make": [f"Make{n // 4}" for n in numbers], "model": [f"Model{n}" for n in numbers]}
    return Catalog.from_table(pd.DataFrame(classes).assign(year_start=2010, year_end=2015, body="sedan"))


class StandIn:
    def __init__(self, *, quality=None, model=None, catalog=None, delay_s=0.0, **_):
        self.quality = quality or ("best" if model == "best-only" else "fast")
        self.catalog = (
            catalog if isinstance(catalog, Catalog) else load_catalog(catalog) if catalog else small_catalog()
        )
        self.provenance = {
            "space_id": "stand-in",
            "weights": f"{self.quality} {model}",
            "runtime": os.getpid(),
        }
        self._delay_s = delay_s

    def look(self, frame, *, cropped=False):
        red, green, blue = frame.pixels.getpixel((0, 0))
        time.sleep(self._delay_s)
        if blue == CRASHING:
            os._exit(1)
        if blue == UPSETTING:
            raise ValueError("an odd picture")
        if blue == NEEDING_A_DOWNLOAD:
            raise ServiceError("the model could not be downloaded")
        count = 1 if cropped else red % 4
        boxes = (np.array([0, 0, 80, 60]) + 100 * np.arange(count)[:, None]).astype(np.float32)
        found = Detections(boxes, np.full(count, 0.9, np.float32), np.zeros(count, int))
        embeddings = np.zeros((count, EMBEDDING_SIZE), np.float32)
        embeddings[:, green % 24] = 1
        return SimpleNamespace(
            detections=found,
            appearance=self.score(embeddings, found.size_px),
            crops=[frame.pixels] * count,
            azimuth_deg=np.zeros(count, np.float32),
            distance_m=np.full(count, np.nan, np.float32),
        )

    def score(self, embeddings, sizes_px, kinds=None):
        scores = embeddings[:, self.catalog.table["model"].str.removeprefix("Model").to_numpy(int)]
        top = np.argsort(-scores, axis=1, kind="stable")[:, :TOP_CLASSES]
        seen = embeddings.any(axis=1)
        colour_p = np.eye(len(COLOURS), dtype=np.float32)[[COLOURS.index("red")] * len(seen)]
        top_p = np.take_along_axis(scores, top, axis=1)
        return Appearance(embeddings, seen, seen.astype(np.float32), top.astype(np.int32), top_p, colour_p)


def paint(path, number, *, blue=None):
    """Write the photo of a number: each is different, and shows `number % 4` cars of class `number % 24`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 12), (number % 256, number % 24, blue or number // 256)).save(path, "PNG")
    return path


def paint_folder(folder, numbers):
    for number in numbers:
        paint(folder / f"{number:05d}.png", number)
    return folder


def quick_scan(inputs, output, **options):
    return scan(inputs, output, **{"make_recogniser": StandIn} | options)


def content(survey):
    """Every row, in a form that two surveys of the same inputs must share."""
    return survey.arrow("images").sort_by("path").to_pylist(), survey.arrow("cars").sort_by(
        "car_id"
    ).to_pylist()


def start_scan(photos, output, *, delay_s, **options):
    """A scan in a process of its own, to be killed. Forked from a server, it starts in milliseconds."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["pytest", "carcensus.survey.scan", __name__])
    process = processes.Process(
        target=_scan_slowly, args=(photos, output, delay_s, options, dict(os.environ))
    )
    process.start()
    return process


def _scan_slowly(photos, output, delay_s, options, environment):
    os.environ.update(environment)
    recorder.COMMIT_INTERVAL_S = options.pop("commit_interval_s", 0)
    with suppress(KeyboardInterrupt):
        quick_scan(photos, output, make_recogniser=partial(StandIn, delay_s=delay_s), **options)


def wait_for_rows(output, count, *, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (output / "survey.json").exists() or Survey(output).count("images") < count:
        assert time.monotonic() < deadline, f"{output} never reached {count} rows"
        time.sleep(0.05)
