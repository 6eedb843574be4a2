"""A small invented catalog, and a simulated classifier of it that is weak but calibrated."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from carcensus.catalogs.catalog import Catalog
from carcensus.vision.detections import TOP_CLASSES

_MAKES = {
    "Toyota": ("Japan", 24_000, 8),
    "Ford": ("United States", 26_000, 6),
    "Chevrolet": ("United States", 22_000, 4),
    "Mercedes-Benz": ("Germany", 60_000, 1),
    "Kia": ("South Korea", 18_000, 1),
    "Tesla": ("United States", 50_000, 0.5),
}
CATALOG = Catalog.from_table(
    pd.DataFrame(
        {
            "make": make,
            "model": model,
            "year_start": first,
            "year_end": first + 7,
            "body": body,
            "country": country,
            "fuel": "electric" if make == "Tesla" else "gasoline",
            "mpg": mpg,
            "co2_g_km": 5500 / mpg,
            "price_new_usd": price * scale,
            "fleet": sales,
        }
        for make, (country, price, sales) in _MAKES.items()
        for model, body, mpg, scale in [("Alpha", "sedan", 30, 1), ("Omega", "suv", 20, 1.5)]
        for first in (2016, 2008, 2000)
    )
)


def class_of(make):
    """The make's newest sedan."""
    return int(np.argmax(CATALOG.table.make == make))


def classified(classes, *, signal=2.0, seed=0):
    """Columns of `cars`: the exact likelihoods of a true class's score being `signal` above unit noise."""
    scores = np.random.default_rng(seed).standard_normal((len(classes), len(CATALOG)))
    scores[np.arange(len(classes)), classes] += signal
    p = softmax(signal * scores, axis=1)
    top = np.argsort(-p, axis=1)[:, :TOP_CLASSES]
    return {"top_classes": list(top), "top_p": list(np.take_along_axis(p, top, 1))}
