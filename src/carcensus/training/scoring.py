"""A recogniser's answers set against labels, and the tables that sum them up."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from carcensus.catalogs.answers import answers, colour_answers
from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.fleets import posterior
from carcensus.catalogs.names import match_models
from carcensus.training.classes import candidates
from carcensus.training.metrics import calibration_error, names_match, reliability
from carcensus.vision.detections import COLOURS, KINDS, MIN_NAMED_PX, Appearance
from carcensus.vision.recogniser import Recogniser

SIZE_BANDS_PX = {
    "under 50": (0, 50),
    "50-79": (50, 80),
    "80-119": (80, 120),
    "120-199": (120, 200),
    "200 up": (200, np.inf),
}
PRICE_BINS_USD = (25_000, 35_000, 50_000, 80_000)
ATTRIBUTES = (
    "class", "make", "model", "model_or_twin", "year", "body", "price_bin", "domestic", "country",
    "colour", "kind",
)  # fmt: skip
HOME = "United States"
MAX_CONFUSED = 20


def guesses(
    appearance: Appearance, sizes_px: np.ndarray, recogniser: Recogniser, fleet: str | Path
) -> pd.DataFrame:
    """The answers that a scan would give."""
    catalog = recogniser.catalog
    p = posterior(catalog, appearance.top_classes, appearance.top_p, fleet=fleet)
    table = answers(catalog, appearance.top_classes, p).join(colour_answers(appearance.colour_p, COLOURS))
    for name in ("make", "model", "year", "body"):
        table[f"{name}_sure"] &= appearance.named
    table["colour_sure"] &= sizes_px >= MIN_NAMED_PX
    table["likeliest_class"] = appearance.top_classes[np.arange(len(p)), p.argmax(axis=1)]
    return table.assign(kind=np.array(KINDS)[recogniser.kinds(appearance.embedding)])


def marks(examples: pd.DataFrame, guessed: pd.DataFrame, catalog: Catalog) -> pd.DataFrame:
    """For each example and each of ATTRIBUTES: 1 right, 0 wrong, NaN not labelled. And two errors."""
    fits = candidates(catalog, examples)
    classes = catalog.table.iloc[guessed.class_index].reset_index(drop=True)
    prices = catalog.table.price_new_usd
    with np.errstate(invalid="ignore"):
        price = pd.Series((fits @ prices.fillna(0).to_numpy()) / (fits @ prices.notna().to_numpy(float)))
    country = examples.make.map(catalog.table.groupby("make").country.first()).astype("string")
    make = pd.Series(map(names_match, examples.make, guessed.make))
    model = make & np.array(list(map(names_match, examples.model, guessed.model)))
    true_name = examples.make + "/" + pd.array(match_models(catalog, examples.make, examples.model), "string")
    accepted = (classes.make + "/" + classes.model + ";" + classes.twins.fillna("")).str.split(";")
    right_and_truth = {
        "class": (fits[np.arange(len(examples)), guessed.likeliest_class.to_numpy()], examples.model),
        "make": (make, examples.make),
        "model": (model, examples.model),
        "model_or_twin": (
            model
            | np.array([name in names for name, names in zip(true_name.fillna(""), accepted, strict=True)]),
            examples.model,
        ),
        "year": (examples.year.between(guessed.year_start, guessed.year_end), examples.year),
        "body": (examples.body == guessed.body, examples.body),
        "price_bin": (
            np.digitize(price, PRICE_BINS_USD) == np.digitize(classes.price_new_usd, PRICE_BINS_USD),
            price,
        ),
        "domestic": ((country == HOME) == (classes.country == HOME), country),
        "country": (country == classes.country, country),
        "colour": (examples.colour == guessed.colour, examples.colour),
        "kind": (examples.kind == guessed.kind, examples.kind),
    }
    marked = {
        name: pd.Series(right, dtype="boolean").fillna(False).astype(float).where(truth.notna())
        for name, (right, truth) in right_and_truth.items()
    }
    errors = {
        "year_error": guessed.year.astype(float) - examples.year,
        "price_error": classes.price_new_usd / price - 1,
    }
    return pd.DataFrame(marked | errors)


def accuracy_table(marked: pd.DataFrame, guessed: pd.DataFrame, sizes_px: pd.Series) -> pd.DataFrame:
    """A row for each attribute and size of crop, with accuracy, calibration, and how `sure` answers fare."""
    rows = []
    for attribute in ATTRIBUTES:
        for size, (low, high) in ({"all": (0, np.inf)} | SIZE_BANDS_PX).items():
            right = marked[attribute][sizes_px.between(low, high, inclusive="left")].dropna()
            if right.empty:
                continue
            row = {"attribute": attribute, "size_px": size, "n": len(right), "accuracy": right.mean()}
            if f"{attribute}_p" in guessed:
                sure, p = guessed[f"{attribute}_sure"][right.index], guessed[f"{attribute}_p"][right.index]
                row |= {"sure_share": sure.mean(), "sure_accuracy": right[sure].mean()}
                row |= {"calibration_error": calibration_error(p, right)}
            rows.append(row)
    columns = ["attribute", "size_px", "n", "accuracy", "sure_share", "sure_accuracy", "calibration_error"]
    return pd.DataFrame(rows, columns=columns)


def details(examples: pd.DataFrame, marked: pd.DataFrame, guessed: pd.DataFrame) -> dict[str, Any]:
    """Errors of year and price, confusion matrices, the error rate of each colour, and reliability."""
    by_colour = (1 - marked.colour).groupby(examples.colour).agg(n="count", error_rate="mean")
    wrong = marked.model == 0
    mistakes = pd.DataFrame(
        {"truth": examples.make + " " + examples.model, "answer": guessed.make + " " + guessed.model}
    )[wrong]
    return {
        "year_mean_error": marked.year_error.abs().mean(),
        "price_median_error": marked.price_error.abs().median(),
        "colour_errors": by_colour.reset_index(),
        "commonest_mistakes": mistakes.value_counts().head(MAX_CONFUSED).reset_index(name="n"),
        "confusion": {
            name: _confusion(examples[name].dropna(), guessed[name])
            for name in ("body", "colour", "kind", "make")
            if examples[name].notna().any()
        },
        "reliability": {
            name: reliability(guessed[f"{name}_p"][right.index], right)
            for name in ("make", "model", "body", "colour")
            if len(right := marked[name].dropna())
        },
    }


def _confusion(truth: pd.Series, answer: pd.Series) -> dict[str, Any]:
    """Counts with the truth in rows, for the commonest labels and answers."""
    rows = list(truth.value_counts().index[:MAX_CONFUSED])
    answer = answer[truth.index][truth.isin(rows)].astype("string").fillna("unknown")
    others = answer[~answer.isin(rows)].value_counts().index[: MAX_CONFUSED - len(rows)]
    columns = [*rows, *others]
    answer = answer.where(answer.isin(columns), "other")
    columns += ["other"] if (answer == "other").any() and "other" not in columns else []
    counts = pd.crosstab(truth[answer.index], answer).reindex(index=rows, columns=columns, fill_value=0)
    return {"truth": rows, "answer": columns, "counts": counts.to_numpy()}
