"""Read a table of registered vehicles, however its agency spells makes, years and fuels."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import match_makes, match_models
from carcensus.catalogs.schema import BODY_WORDS, PRICE_YEAR, name_key, name_words
from carcensus.errors import InputError
from carcensus.progress import note
from carcensus.tables.columns import find_column, parse_numbers, parse_times, refuse_cell
from carcensus.tables.identifiers import find_id_column, one_spelling
from carcensus.tables.read import read_table

MAKE = ("make", "vehicle make", "make name", "brand", "manufacturer", "marque")
COUNT = (
    "count",
    "vehicles",
    "n",
    "number",
    "registrations",
    "vehicle count",
    "n vehicles",
    "number of vehicles",
    "total",
)
PLACES = ("municipality", "city", "town", "place", "district", "county", "region", "state", "name")
_TOTALS = ("total", "totals", "grandtotal", "subtotal", "all", "allmakes")
_UNKNOWN = ("", "unk", "unknown", "na", "nan", "none", "otherunk", "otherunknown")
# The first pattern that fits wins: a "diesel hybrid" is a diesel, and a "hybrid electric" a hybrid.
_FUELS = {
    "plugin|phev": "plug-in hybrid",
    "hydrogen|fuelcell|fcev": "hydrogen",
    "diesel": "diesel",
    "hybrid|^m?hev$": "hybrid",
    "electric|^b?ev$": "electric",
    "flex|e85|ethanol": "flex-fuel",
    "naturalgas|^[cl]ng$|lpg|propane": "natural gas",
    "^gas|petrol": "gasoline",
    "": "other",
}


def read_register(
    source: str | Path | pd.DataFrame, catalog: Catalog, *, id_column: str | None, by: str | Path | None
) -> tuple[pd.DataFrame, int]:
    """The lines of the table in the catalog's words, and the year that the table seems to describe.

    The columns are area, count, heavy, make, model, first_year, last_year, model_year, fuel and body, null
    where not stated; and the column `by`, if the table has one of that name.
    """
    table = source if isinstance(source, pd.DataFrame) else read_table(source, expect=(*MAKE, *COUNT))
    make, count = find_column(table, *MAKE), find_column(table, *COUNT)
    area = (
        find_column(table, id_column)
        if id_column
        else find_id_column(table) or find_column(table, "area", "zip", *PLACES)
    )
    is_total = [
        _translate(table[name], lambda text: name_key(text) in _TOTALS or None).notna()
        for name in (area, make)
    ]
    if (totals := is_total[0] | is_total[1]).any():
        note(f"{totals.sum():,} rows of totals are left out, since they would count vehicles twice.")
        table = table[~totals]
    counts = parse_numbers(table[count])
    if not (counts >= 0).all():
        refuse_cell(
            table[count],
            ~(counts >= 0),
            "is not a count of vehicles; count a withheld row under the make OTHER",
        )
    if not table[area].notna().any():
        raise InputError(f"{table.attrs.get('source', 'the table')} has no rows with an area")

    def optional(*aliases: str) -> pd.Series:
        name = find_column(table, *aliases, required=False)
        return table[name] if name else pd.Series(index=table.index, dtype="str")

    register = pd.DataFrame({"area": one_spelling(table[area]), "count": counts})
    duty = _translate(optional("duty"), lambda text: name_key(text).startswith("heavy") or None)
    register["heavy"] = duty.notna()
    register["make"] = _makes(catalog, table[make], counts[duty.isna()])
    register["model"] = match_models(catalog, register.make, optional("model", "vehicle model", "model name"))
    register = register.join(_years(optional("model year", "year", "vehicle year", "year of manufacture")))
    register["fuel"] = _translate(optional("fuel", "fuel type"), _fuel)
    register["body"] = _translate(
        optional("body", "body type", "body style"), lambda text: BODY_WORDS.get(name_key(text))
    )
    if by and (parent := find_column(table, str(by), required=False)):
        register[str(by)] = table[parent]
        if (split := register.groupby("area")[str(by)].transform("nunique") > 1).any():
            refuse_cell(
                table[area], split, f"lies in more than one {parent}; count by it directly, as the id column"
            )
    return register, _year_described(optional("date", "as of", "snapshot date"), register)


def _translate(column: pd.Series, meaning: Callable[[str], object]) -> pd.Series:
    """Apply `meaning` once to each distinct text."""
    codes, distinct = column.factorize()
    return pd.Series(
        np.array([*(meaning(str(text)) for text in distinct), None], object)[codes], column.index
    )


def _makes(catalog: Catalog, names: pd.Series, counts: pd.Series) -> pd.Series:
    makes = pd.Series(match_makes(catalog, names), names.index, "str")
    if makes.isna().all():
        example = f", such as {names.dropna().iloc[0]!r}" if names.count() else ", which is empty"
        raise InputError(f"the catalog holds none of the makes in the column {names.name}{example}")
    strangers = counts[makes.isna()].groupby(names).sum().sort_values(ascending=False, kind="stable")
    strangers = strangers[
        [name_key(str(name)) not in (*_UNKNOWN, "other", "others") for name in strangers.index]
    ]
    if len(strangers):
        note(
            f"{len(strangers):,} makes with {strangers.sum():,.0f} vehicles are not in the catalog, "
            f"such as {', '.join(map(str, strangers.index[:3]))}."
        )
    return makes


def _fuel(text: str) -> str | None:
    key = name_key(text)
    return (
        None if key in _UNKNOWN else next(fuel for pattern, fuel in _FUELS.items() if re.search(pattern, key))
    )


def _years(column: pd.Series) -> pd.DataFrame:
    """first_year and last_year, NaN where open or unknown; and model_year, a name for the span."""
    codes, distinct = column.factorize()
    spans = [_span(str(text)) for text in distinct]
    if None in spans:
        refuse_cell(
            column, codes == spans.index(None), "is not a model year such as 2015, 2010-2014 or <2010"
        )
    first, last = np.array([*spans, (np.nan, np.nan)]).T
    names = [_span_name(*span) for span in zip(first, last, strict=True)]
    columns = {"first_year": first, "last_year": last, "model_year": np.array(names, object)}
    return pd.DataFrame({name: values[codes] for name, values in columns.items()}, column.index)


def _span(text: str) -> tuple[float, float] | None:
    years = [
        float(year)
        for year in re.findall(r"(?<!\d)(?:18|19|20)\d\d(?!\d)", re.sub(r"(?<=^\d)[,. ]", "", text))
    ]
    words = {*name_words(text), *re.findall(r"[<>]=?|[≤≥+]", text)}
    if len(years) != 1:
        unknown = name_key(text) in (*_UNKNOWN, "0", "00", "9999")
        return (min(years), max(years)) if years else (np.nan, np.nan) if unknown else None
    if words & {"<=", "≤", "older", "earlier"} or words & {"<", "before", "pre"}:
        return np.nan, years[0] - (not words & {"<=", "≤", "and", "or"})
    if words & {">=", "≥", "+", "newer", "later"} or words & {">", "after", "post"}:
        return years[0] + (not words & {">=", "≥", "+", "and", "or"}), np.nan
    return years[0], years[0]


def _span_name(first: float, last: float) -> str | None:
    if np.isnan(first):
        return None if np.isnan(last) else f"before {last + 1:.0f}"
    return f"{first:.0f}" + ("" if first == last else " on" if np.isnan(last) else f"-{last:.0f}")


def _year_described(dates: pd.Series, register: pd.DataFrame) -> int:
    """The year of the table's date, or else its newest model year with more than a few vehicles."""
    written = dates.dropna().drop_duplicates().astype("str")
    # Only the year is needed, so a date that could have its day or month first is no obstacle.
    serial = written.str.fullmatch(r"\d{5}(?:\.0)?")
    years = written[~serial].str.extract(r"((?:19|20)\d\d)")[0].dropna().astype(int).tolist()
    if serial.any():
        years += parse_times(written[serial]).taken_at.dt.year.tolist()
    if dates.nunique() > 1:
        note(f"The table has {dates.nunique():,} dates, all added up. If each is a full count, keep one.")
    if years:
        return max(years)
    totals = register["count"].groupby(register.last_year.fillna(register.first_year)).sum()
    return int(totals.index[totals >= 0.02 * totals.max()].max()) if len(totals) else PRICE_YEAR
