"""Labelled pictures from a folder per class, a table, COCO boxes or a survey's corrections."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import match_makes
from carcensus.catalogs.schema import name_key
from carcensus.errors import InputError
from carcensus.imagery.inputs import TABLE_SUFFIXES, list_inputs, local_path
from carcensus.imagery.manifests import ALIASES
from carcensus.progress import note
from carcensus.survey.labels import training_labels
from carcensus.tables.columns import find_column, parse_numbers, refuse_cell
from carcensus.tables.read import read_table
from carcensus.training.boxed import BoxedPicture
from carcensus.training.coco import read_coco
from carcensus.training.vocabulary import COLOUR_WORDS, KIND_WORDS, body_meaning, meaning

BOX = ["x1", "y1", "x2", "y2"]
ATTRIBUTES = ["make", "model", "year", "body", "colour", "kind"]
TRAIN, TEST = ("train", "training"), ("dev", "val", "valid", "validation", "test", "testing")
_TEXTS = ["path", "make", "model", "body", "colour", "kind", "split"]
_NUMBERS = ["year", *BOX, "width", "height", "time_s"]
_HEADERS = {
    "path": ALIASES["path"],
    "label": ("label", "class", "class name", "category"),
    "make": ("make", "brand", "manufacturer"),
    "year": ("year", "model year"),
    "body": ("body", "body type"),
    "colour": ("colour", "color"),
    "kind": ("kind", "vehicle type"),
    "split": ("split", "subset"),
    **{name: (name, f"{name[0]}{'min' if name[1] == '1' else 'max'}", f"bbox {name}") for name in BOX},
    **{name: (name,) for name in ("model", "use", "time_s")},
}
_UNLABELLED = ("unlabelled", "unlabeled", "unknown", "unsorted", "images", "photos", "other", "misc")


@dataclass(frozen=True)
class LabelledSet:
    examples: pd.DataFrame
    """A row a vehicle: path, ATTRIBUTES, and perhaps `time_s` and a BOX within `width` and `height`."""
    pictures: list[BoxedPicture]
    """Those in which every vehicle has a box, which the detector can be fitted or measured on."""


def read_labelled(
    sources: Sequence[str | Path], catalog: Catalog, *, splits: Sequence[str] | None = None
) -> LabelledSet:
    """Read and join labelled sets. From one that is divided into splits, only those in `splits` are read."""
    tables = []
    pictures: list[BoxedPicture] = []
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist")
        if is_survey(source):
            raw = training_labels(source).query("verdict == 'vehicle'")
        elif source.suffix.lower() == ".json":
            rows, boxed = read_coco(source, catalog)
            raw, pictures = pd.DataFrame(rows), pictures + boxed
        elif source.is_file() or (source / "labels.csv").is_file():
            raw = _from_table(source if source.is_file() else source / "labels.csv")
        else:
            raw = _from_folders(source)
        tables.append(_understood(_in_splits(raw, source, splits), catalog))
    if not tables:
        raise InputError("Give a folder per class, a table, a COCO file or a survey")
    return LabelledSet(pd.concat(tables, ignore_index=True), pictures)


def is_survey(source: str | Path) -> bool:
    return (Path(source) / "survey.json").is_file()


def _from_folders(root: Path) -> pd.DataFrame:
    """The folders above a picture spell its label: `Toyota Camry 2012/`, `Toyota/Camry/2012/` or `red/`."""
    rows = []
    for found in list_inputs([root]):
        if found.media == "photo" and "://" not in local_path(found.path):
            folders = list(Path(local_path(found.path)).relative_to(os.path.abspath(root)).parts[:-1])  # noqa: PTH100
            split = folders.pop(0) if folders and folders[0].lower() in TRAIN + TEST else None
            words = [folder for folder in folders if folder.lower() not in _UNLABELLED]
            rows.append({"path": found.path, "label": " ".join(words) or None, "split": split})
    if not rows:
        raise InputError(f"There is no photo in {root}")
    return pd.DataFrame(rows)


def _from_table(path: Path) -> pd.DataFrame:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a folder, a table of labels, or a COCO file ending in .json")
    table = read_table(path, expect=[*_HEADERS["path"], "make", "label", "colour"])
    headers = {
        name: find_column(table, *aliases, required=name == "path") for name, aliases in _HEADERS.items()
    }
    raw = table[[header for header in headers.values() if header]]
    raw.columns = [name for name, header in headers.items() if header]
    if raw.path.hasnans:
        refuse_cell(raw.path, raw.path.isna(), "is not a path")
    raw["path"] = [
        name if "://" in name else str(path.absolute().parent / name.replace("\\", "/")) for name in raw.path
    ]
    if "use" in raw:
        raw = _as_reviewed(raw, table)
    return raw


def _as_reviewed(raw: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Follow the `use` column of a table written by `label`."""
    use = raw.use.fillna("no").str.lower()
    if (wrong := ~use.isin(["yes", "no", "proposed"])).any():
        refuse_cell(raw.use, wrong, "is not yes, no or proposed")
    for name in ("make", "model", "year", "body", "colour") if (use == "proposed").any() else ():
        raw[name] = table[find_column(table, f"proposed_{name}")].where(use == "proposed", raw.get(name))
    return raw[use != "no"]


def _in_splits(raw: pd.DataFrame, source: Path, splits: Sequence[str] | None) -> pd.DataFrame:
    if splits is None or "split" not in raw or raw.split.isna().all():
        return raw
    chosen = raw[raw.split.map(name_key, "ignore").isin(map(name_key, splits))]
    if chosen.empty:
        present = ", ".join(raw.split.dropna().unique())
        raise InputError(f"{source} has no split named {splits[0]}; choose one of {present} with --split")
    note(
        f"Using {len(chosen):,} of {len(raw):,} labels in {source}: split {', '.join(chosen.split.unique())}"
    )
    return chosen


def _understood(raw: pd.DataFrame, catalog: Catalog) -> pd.DataFrame:
    """Standard columns with standard words. Separate columns win over what a `label` says."""
    table = raw.reindex(columns=_TEXTS).astype("string")
    for name in _NUMBERS:
        table[name] = parse_numbers(raw[name]) if name in raw else np.nan
    if (wrong := table.year.notna() & ~table.year.between(1885, 2100)).any():
        refuse_cell(raw.year, wrong, "is not a four-digit year")
    if (wrong := table[BOX].notna().any(axis=1) & ~((table.x2 > table.x1) & (table.y2 > table.y1))).any():
        refuse_cell(raw.path, wrong, "has a box that is not x1 < x2 and y1 < y2")
    for name, words in (("colour", COLOUR_WORDS), ("kind", KIND_WORDS)):
        given, table[name] = (
            table[name],
            table[name].map(lambda text, words=words: words.get(name_key(text)), "ignore"),
        )
        if (wrong := given.notna() & table[name].isna()).any():
            refuse_cell(raw[name], wrong, f"is not one of {', '.join(dict.fromkeys(words.values()))}")
    table = _with_bodies(table, raw)
    if "label" in raw:
        meanings = {text: meaning(catalog, text) for text in raw.label.dropna().unique()}
        meant = pd.DataFrame([meanings.get(text, {}) for text in raw.label], raw.index, ATTRIBUTES)
        table[ATTRIBUTES] = table[ATTRIBUTES].astype(object).where(table[ATTRIBUTES].notna(), meant)
    table = table.astype(dict.fromkeys(_TEXTS, "string") | {"year": float})
    if (wrong := table.model.notna() & table.make.isna()).any():
        refuse_cell(raw.model, wrong, "is a model with no make")
    table["make"] = pd.Series(match_makes(catalog, table.make), table.index, "string").fillna(table.make)
    table["kind"] = table.kind.mask(table.kind.isna() & table[["make", "body"]].notna().any(axis=1), "car")
    return table


def _with_bodies(table: pd.DataFrame, raw: pd.DataFrame) -> pd.DataFrame:
    meanings = [
        {} if pd.isna(text) else body_meaning(text, has_make=has_make)
        for text, has_make in zip(table.body, table.make.notna(), strict=True)
    ]
    if None in meanings:
        refuse_cell(
            raw.body, np.array([meant is None for meant in meanings]), "is not a body, such as sedan or suv"
        )
    meant = pd.DataFrame(meanings, table.index, ["body", "kind", "variant"]).astype("string")
    return table.assign(
        body=meant.body,
        kind=table.kind.astype("string").fillna(meant.kind),
        model=table.model + (" " + meant.variant).fillna(""),
    )
