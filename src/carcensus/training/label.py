"""`label`: cleanse collected photos, propose their labels, and order them by what most needs a person."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carcensus.catalogs.fleets import fleet_prior
from carcensus.errors import InputError
from carcensus.tables.write import table_format, write_table
from carcensus.training import scoring
from carcensus.training.examples import Looked, look_at
from carcensus.training.labelled import ATTRIBUTES, BOX, read_labelled
from carcensus.vision.detections import MIN_NAMED_PX
from carcensus.vision.encoder import unit_rows
from carcensus.vision.heads import MIN_QUALITY, SUBJECTS
from carcensus.vision.recogniser import Recogniser

FINDINGS = ("suspect", "unlabelled", "ok", "duplicate", "unclear", "not a car", "unreadable")
"""In the order in which they deserve a look."""
SAME_THUMBNAIL, SAME_EMBEDDING = 0.98, 0.9
CENTRE_MARGIN = 0.02
SHOWN = 10
_LABELS = ["make", "model", "year", "body", "colour"]
_BLOCK = 512


def label(
    photos: str | Path,
    *,
    output: str | Path | None = None,
    cropped: bool = False,
    quality: str | None = None,
    fleet: str | Path = "flat",
    model: str | Path | None = None,
    catalog: str | Path | None = None,
    device: str = "cpu",
) -> pd.DataFrame:
    """A row for each photo, with what is wrong with it and a proposed label, most worth a look first.

    `photos` is a folder, whose subfolders may name classes, or a table of labels. No photo is changed.
    `finding` is one of FINDINGS. `train` reads the table written to `output`, and follows its `use` column:
    "yes" for the label beside it, "proposed" for the proposed one, or "no". An existing `output` is never
    replaced.
    """
    if output:
        table_format(output)
        if Path(output).exists():
            raise InputError(
                f"{output} exists and may hold someone's corrections; move it or choose another name"
            )
    recogniser = Recogniser(quality=quality, model=model, catalog=catalog, device=device)
    fleet_prior(recogniser.catalog, fleet)
    examples = read_labelled([photos], recogniser.catalog).examples
    if examples.empty:
        raise InputError(f"{photos} names no vehicle to check")
    looked = look_at(examples, recogniser, cropped=cropped)
    guessed = scoring.guesses(looked.appearance, looked.examples.size_px.to_numpy(), recogniser, fleet)

    table = looked.examples.join(_findings(looked, guessed, recogniser))
    for name in _LABELS:
        table[f"proposed_{name}"] = (
            guessed[name] if name in ("make", "model") else guessed[name].where(guessed[f"{name}_sure"])
        )
    table["proposed_p"], table["quality"] = guessed.model_p, looked.appearance.quality.astype(float)
    table["priority"] = _worth_a_look(guessed, looked.appearance.quality, given=table.model.notna())
    table = pd.concat(
        [table, looked.failures.rename(columns={"reason": "detail"}).assign(finding="unreadable")]
    )
    table["use"] = np.where(table.finding == "ok", "yes", "no")
    table["order"] = table.finding.map(FINDINGS.index)
    table = table.sort_values(["order", "priority"], ascending=[True, False], ignore_index=True)

    proposed = [f"proposed_{name}" for name in (*_LABELS, "p")]
    columns = [
        "path",
        "use",
        "finding",
        "detail",
        *ATTRIBUTES,
        *proposed,
        "quality",
        "priority",
        *BOX,
        "time_s",
        "split",
    ]
    table = (
        table[columns]
        .astype({"year": "Int64", "proposed_year": "Int64", **dict.fromkeys(BOX, float)})
        .round(3)
    )
    table = table.drop(columns=[name for name in ("time_s", "split") if table[name].isna().all()])
    if output:
        write_table(table.assign(path=[_relative(path, Path(output).parent) for path in table.path]), output)
    return table


def summary(table: pd.DataFrame) -> str:
    """How many photos have each finding, and the first few that need a look."""
    counts = table.finding.value_counts()
    lines = [f"{counts[finding]:>7,} {finding}" for finding in FINDINGS if finding in counts]
    for row in (
        table[table.finding.isin(["suspect", "unlabelled"])].head(SHOWN).fillna({"detail": ""}).itertuples()
    ):
        lines.append(
            f"{_last_parts(row.path)}: {row.detail or f'perhaps {row.proposed_make} {row.proposed_model}'}"
        )
    return "\n".join(lines)


def review_order(found: pd.DataFrame) -> NDArray[np.int64]:
    """The positions of a `vehicles` table's named rows, first those whose correction would teach most."""
    named = np.flatnonzero(found.model.notna())
    guessed = found[["make", "model", "make_p", "model_p"]].iloc[named]
    return named[np.argsort(-_worth_a_look(guessed, guessed.make_p.to_numpy()).to_numpy(), kind="stable")]


def _worth_a_look(guessed: pd.DataFrame, readable: NDArray, *, given: pd.Series | bool = False) -> pd.Series:
    """Doubt about a readable vehicle, discounted for each unlabelled one like it that is already ahead."""
    doubt = (1 - guessed.model_p) * readable
    ahead = doubt.groupby([guessed.make, guessed.model], dropna=False).rank(method="first", ascending=False)
    return doubt / np.sqrt(np.where(given, 1, ahead))


def _findings(looked: Looked, guessed: pd.DataFrame, recogniser: Recogniser) -> pd.DataFrame:
    examples, appearance = looked.examples, looked.appearance
    subject = pd.Series(np.array(SUBJECTS)[recogniser.heads.subject_p(appearance.embedding).argmax(axis=1)])
    no_car = subject != examples.kind.fillna("car")
    small = examples.size_px < MIN_NAMED_PX
    original = _originals(looked)
    doubts = _doubts(examples.mask(no_car), appearance.embedding, guessed, recogniser)
    cases = [
        (subject.eq("other"), "not a car", "an interior, a detail or no vehicle"),
        (no_car, "not a car", "looks like a " + subject),
        (
            pd.Series(original >= 0),
            "duplicate",
            "of " + examples.path.map(_last_parts).to_numpy(object)[original],
        ),
        (small, "unclear", f"under {MIN_NAMED_PX} px"),
        (appearance.quality < MIN_QUALITY, "unclear", "too dark, blurred or hidden to read"),
        (doubts.notna(), "suspect", doubts),
        (examples[ATTRIBUTES].isna().all(axis=1), "unlabelled", None),
    ]
    conditions, findings, reasons = zip(*cases, strict=True)
    conditions = [np.asarray(condition, bool) for condition in conditions]
    details = [np.asarray(reason, object) for reason in reasons]
    return pd.DataFrame(
        {
            "finding": np.select(conditions, findings, "ok"),
            "detail": np.select(conditions, details, np.array(None)),
        }
    )


def _originals(looked: Looked) -> NDArray[np.int64]:
    """For each copy, even one resized or recompressed, the row of its largest version; -1 for the rest."""
    order = np.argsort(-looked.examples.size_px.to_numpy(), kind="stable")
    pixels = looked.thumbnails.reshape(len(order), -1).astype(np.float32)[order]
    pixels, embeddings = (
        unit_rows(pixels - pixels.mean(axis=1, keepdims=True)),
        looked.appearance.embedding[order],
    )
    originals = np.full(len(order), -1)
    for start in range(0, len(order), _BLOCK):
        rows, earlier = np.nonzero(
            pixels[start : start + _BLOCK] @ pixels[: start + _BLOCK].T > SAME_THUMBNAIL
        )
        for row, other in zip(rows + start, earlier, strict=True):
            if (
                other < row
                and originals[order[row]] < 0
                and embeddings[row] @ embeddings[other] > SAME_EMBEDDING
            ):
                originals[order[row]] = order[other]
    return originals


def _doubts(
    examples: pd.DataFrame, embeddings: NDArray, guessed: pd.DataFrame, recogniser: Recogniser
) -> pd.Series:
    """Why each label is likely wrong, or null.

    The recogniser's disagreement alone is not enough, since it may not know the class. It must be sure of an
    answer that it does not give for most photos of that label, or the photo must be nearer another label's.
    """
    marked = scoring.marks(examples, guessed, recogniser.catalog)
    doubts = pd.Series(None, examples.index, "string")
    for attribute, mark in (
        ("model", "model_or_twin"),
        ("make", "make"),
        ("body", "body"),
        ("colour", "colour"),
    ):
        given, answer = (
            table.make + " " + table.model if attribute == "model" else table[attribute]
            for table in (examples, guessed)
        )
        usual = answer.groupby([given, answer]).transform("size") > np.maximum(
            answer.groupby(given).transform("size") / 2, 1
        )
        wrong = marked[mark] == 0
        doubts = doubts.fillna(("looks like " + answer).where(wrong & guessed[f"{attribute}_sure"] & ~usual))
        doubts = doubts.fillna(
            ("nearer the photos labelled " + _nearer_label(given, embeddings)).where(wrong)
        )
    return doubts


def _nearer_label(given: pd.Series, embeddings: NDArray) -> pd.Series:
    """The label whose photos each photo is clearly nearer than it is to the others of its own, or null."""
    codes, names = given.factorize()
    nearer = np.full(len(codes), -1)
    sums = np.zeros((len(names), embeddings.shape[1]), np.float32)
    np.add.at(sums, codes[codes >= 0], embeddings[codes >= 0])
    has_company = np.flatnonzero((codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 2))
    centres = unit_rows(sums)
    for start in range(0, len(has_company), _BLOCK):
        rows = has_company[start : start + _BLOCK]
        own = (unit_rows(sums[codes[rows]] - embeddings[rows]) * embeddings[rows]).sum(axis=1)
        others = embeddings[rows] @ centres.T
        others[np.arange(len(rows)), codes[rows]] = -1
        nearer[rows] = np.where(others.max(axis=1) > own + CENTRE_MARGIN, others.argmax(axis=1), -1)
    return pd.Series(names.array.take(nearer, allow_fill=True), given.index, "string")


def _last_parts(path: str) -> str:
    return "/".join(Path(path).parts[-2:])


def _relative(path: str, folder: Path) -> str:
    """Relative to the table, so that the two can move together."""
    on_this_drive = "://" not in path and Path(path).anchor == folder.absolute().anchor
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix() if on_this_drive else path
