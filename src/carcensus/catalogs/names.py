"""Matching makes and models, as registries and people spell them, to the catalog's names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.schema import BODIES, BODY_WORDS, name_key, name_words
from carcensus.errors import InputError, require_choice

# Nicknames, former names, and registry codes that are not simply the start of the name.
_MAKE_ALIASES = {
    "chevy": "chevrolet", "vw": "volkswagen", "volks": "volkswagen", "mercedes": "mercedesbenz",
    "benz": "mercedesbenz", "merz": "mercedesbenz", "mb": "mercedesbenz", "mercedesamg": "mercedesbenz",
    "merc": "mercury", "toyt": "toyota", "lexs": "lexus", "lndr": "landrover", "rangerover": "landrover",
    "mnni": "mini", "tsmr": "tesla", "strn": "saturn", "chev": "chevrolet", "maruti": "marutisuzuki",
    "vaz": "lada", "gwm": "greatwall", "samsung": "renaultsamsung", "lynkco": "lynkandco",
    "mclarenautomotive": "mclaren", "ineosautomotive": "ineos", "ramtrucks": "ram",
}  # fmt: skip
_MIN_PREFIX = 4
_MIN_SIMILARITY = 88


@dataclass(frozen=True)
class NameIndex:
    """The spellings of every make and model."""

    makes: dict[str, str]
    models: dict[str, dict[str, str]]
    """For each make, its models by spelling, the most common model first."""

    def make(self, name: str) -> str | None:
        """The make called `name`: exactly, cut short (CHEVR), or with a slip of the pen."""
        key = name_key(name)
        if key in self.makes:
            return self.makes[key]
        if len(key) < _MIN_PREFIX:
            return None
        begun = {make for spelling, make in self.makes.items() if spelling.startswith(key)}
        if begun:
            return begun.pop() if len(begun) == 1 else None
        return _closest(key, self.makes)

    def model(self, make: str, name: str, *, guess: bool = True) -> str | None:
        """The model that `name` begins with, so "Camry LE" and "328i" are found.

        With `guess`, a name cut short gives the most common model that it starts, and slips are forgiven.
        """
        models, words = self.models.get(make, {}), name_words(name)
        starts = [words, *([words[1:]] if words[:1] == name_words(make) else [])]
        for start in starts:
            if found := _longest_start(start, models):
                return found[0]
        key = "".join(words)
        if series := re.fullmatch(r"m?(\d)\d\d", "".join(words[: 1 + (key[:1] == "m")])):
            return models.get(f"{series[1]}series")
        if not guess or len(key) < _MIN_PREFIX:
            return None
        begun = (model for spelling, model in models.items() if spelling.startswith(key))
        return next(begun, None) or (_closest(key, models) if key.isalpha() else None)


@dataclass(frozen=True)
class Label:
    """A vehicle's name taken apart. The make is the catalog's where it has one; the model is as written."""

    make: str | None
    model: str | None
    year: int | None
    body: str | None


@lru_cache(maxsize=8)
def name_index(catalog: Catalog) -> NameIndex:
    """Index a catalog's names, once."""
    makes = {name_key(make): make for make in catalog.table.make.unique()}
    makes = {alias: makes[key] for alias, key in _MAKE_ALIASES.items() if key in makes} | makes
    common_first = catalog.table.sort_values("fleet_world", ascending=False, kind="stable")
    rows = common_first[["make", "model", "aliases"]].fillna("").drop_duplicates().to_numpy()
    models: dict[str, dict[str, str]] = {make: {} for make in makes.values()}
    for make, model, _ in rows:
        models[make][name_key(model)] = model
    for make, model, aliases in rows:
        for alias in filter(None, [*aliases.split(";"), model.removesuffix("-Class")]):
            models[make].setdefault(name_key(alias), model)
    return NameIndex(makes, models)


def parse_label(catalog: Catalog, text: str) -> Label:
    """Take apart a name such as "2012 Audi A4 Sedan" or "audi_a4_2012". An unknown make is one word long."""
    index = name_index(catalog)
    words = re.sub(r"[_/,]", " ", text).split()
    words = words[0].split("-") if len(words) == 1 and index.make(words[0]) is None else words
    make, year, body = None, None, None
    if len(words) > 1 and (year := _model_year(words[0])):
        words = words[1:]
    if found := _longest_start([name_key(word) for word in words], index.makes):
        make, words = found[0], words[found[1] :]
    elif words:
        make, words = index.make(words[0]) or words[0], words[1:]
    models = index.models.get(make or "", {})
    # A number or body that is the model's whole name stays in it: Peugeot 2008, Tesla Roadster.
    while words and not (len(words) == 1 and name_key(words[0]) in models):
        if year is None and (year := _model_year(words[-1])):
            words = words[:-1]
        elif body is None and len(words) > 1 and (body := BODY_WORDS.get(name_key(words[-1]))):
            words = words if name_key("".join(words)) in models else words[:-1]
        else:
            break
    if body is not None and name_key("".join(words)) in models and name_key(words[-1]) in BODY_WORDS:
        body = None  # the word was part of the name: a GLC Coupe is an SUV
    return Label(make, " ".join(words) or None, year, body)


def match_makes(catalog: Catalog, names: Iterable[str | None]) -> NDArray[np.object_]:
    """The catalog's make for each name, or None."""
    codes, distinct = pd.Series(names, dtype="string").factorize()
    return np.array([*map(name_index(catalog).make, distinct), None], object)[codes]


def match_models(
    catalog: Catalog, makes: Iterable[str | None], names: Iterable[str | None]
) -> NDArray[np.object_]:
    """The catalog's model for each make and model name, or None."""
    index = name_index(catalog)
    pairs = (
        pd.Series(match_makes(catalog, makes), dtype="string") + "\n" + pd.Series(names, dtype="string").array
    )
    codes, distinct = pairs.factorize()
    return np.array([*(index.model(*pair.split("\n", 1)) for pair in distinct), None], object)[codes]


def match_classes(catalog: Catalog, names: pd.DataFrame) -> pd.DataFrame:
    """Pair each `row` of `names` (its position) with every `class_index` that it could mean.

    `names` has a make, and any of model, year and body. What is null or absent matches anything.
    """
    asked = names.reindex(columns=["make", "model", "year", "body"]).reset_index(drop=True)
    asked = asked.astype({"make": "string", "model": "string", "year": float, "body": "string"})
    has_model = asked.model.notna()
    asked["model"] = pd.array(match_models(catalog, asked.make, asked.model), "string")
    asked["make"] = pd.array(match_makes(catalog, asked.make), "string")
    asked = asked.reset_index(names="row")
    classes = catalog.table[["make", "model", "body"]].reset_index(names="class_index")
    pairs = pd.concat(
        [
            asked[has_model].merge(classes, on=["make", "model"], suffixes=("", "_known")),
            asked[~has_model].merge(classes, on="make", suffixes=("", "_known")),
        ],
        ignore_index=True,
    )
    first, last = catalog.years[pairs.class_index].T
    clash = (pairs.year < first) | (pairs.year > last) | (pairs.body != pairs.body_known).fillna(False)
    return pairs.loc[~clash, ["row", "class_index"]].reset_index(drop=True)


def find_classes(
    catalog: Catalog,
    *,
    make: str | None = None,
    model: str | None = None,
    year: int | None = None,
    body: str | None = None,
) -> NDArray[np.int64]:
    """The classes that fit every name given. A name that the catalog lacks is refused."""
    table, index = catalog.table, name_index(catalog)
    keep = np.ones(len(catalog), bool)
    if make is not None:
        if (known := index.make(make)) is None:
            raise InputError(f"the catalog has no make {make!r}{_suggestion(make, index.models)}")
        keep &= table.make.isin([known])
    if model is not None:
        makes = table.make[keep].unique()
        # Without a make, only a whole name counts: "F150" is no trim of the MG F.
        found = [
            (one, index.model(one, model) if make else index.models[one].get(name_key(model)))
            for one in makes
        ]
        if not any(name for _, name in found):
            raise InputError(
                f"the catalog has no model {model!r}{_suggestion(model, table.model[keep].unique())}"
            )
        keep &= pd.MultiIndex.from_frame(table[["make", "model"]]).isin([pair for pair in found if pair[1]])
    if body is not None:
        body = BODY_WORDS.get(name_key(body), body)
        require_choice("body", body, BODIES)
        keep &= table.body.isin([body])
    if year is not None:
        keep &= (catalog.years[:, 0] <= year) & (year <= catalog.years[:, 1])
    return np.flatnonzero(keep)


def _model_year(word: str) -> int | None:
    """The year in "2012", or the middle of "2010-2014"."""
    found = re.fullmatch(r"\(?((?:19|20)\d\d)(?:[-–]((?:19|20)\d\d))?\)?", word)
    return (int(found[1]) + int(found[2] or found[1])) // 2 if found else None


def _longest_start(words: list[str], spellings: dict[str, str]) -> tuple[str, int] | None:
    for count in range(min(len(words), 8), 0, -1):
        if found := spellings.get("".join(words[:count])):
            return found, count
    return None


def _closest(key: str, spellings: dict[str, str]) -> str | None:
    found = process.extractOne(key, spellings.keys(), scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY)
    return spellings[found[0]] if found else None


def _suggestion(name: str, names: Iterable[str]) -> str:
    found = process.extractOne(name, list(names), scorer=fuzz.ratio, processor=name_key, score_cutoff=60)
    return f"; did you mean {found[0]!r}?" if found else ""
