"""Classes put into words for the `catalog` command."""

import json
from pathlib import Path

import pandas as pd

from carcensus.catalogs.catalog import PRICE_YEAR, load_catalog
from carcensus.catalogs.names import find_classes, parse_label
from carcensus.errors import InputError
from carcensus.progress import note
from carcensus.tables.write import write_table

_NEEDED_FOR = {
    "year_start": "years, ages and resale values",
    "body": "body answers and shares",
    "country": "country shares and the share foreign",
    "fuel": "fuel shares",
    "mpg": "mean MPG",
    "co2_g_km": "mean CO2",
    "price_new_usd": "prices and segregation by price",
    "fleet_world": "fleet weighting, where it counts as a typical class",
}


def named_classes(name: str, path: Path | None) -> pd.DataFrame:
    """The classes that a class_id, or words such as "2015 Ford F-150", stand for."""
    catalog = load_catalog(path)
    found = catalog.table[catalog.table.class_id == name]
    if found.empty:
        label = parse_label(catalog, name)
        rows = find_classes(catalog, make=label.make, model=label.model, year=label.year, body=label.body)
        found = catalog.table.iloc[rows]
    if found.empty:
        raise InputError(f"the catalog has no class {name!r}; leave out the year and body to see the others")
    return found


def save(classes: pd.DataFrame, output: Path) -> None:
    """Write classes as a table that `--catalog` reads."""
    if output.exists():
        raise InputError(f"{output} exists and may hold your edits; move it or choose another name")
    write_table(classes.reset_index(drop=True), output)
    note(f"Wrote {len(classes):,} classes to {output}")


def json_lines(classes: pd.DataFrame) -> str:
    """One JSON object a class."""
    return classes.to_json(orient="records", lines=True, force_ascii=False) if len(classes) else ""


def listing(classes: pd.DataFrame) -> str:
    """An aligned table of the main columns."""
    columns = ["make", "model", "year_start", "year_end", "body", "fuel", "mpg", "price_new_usd"]
    shown = classes[columns].round().convert_dtypes().astype("string").fillna("-")
    return (shown.to_string(index=False) if len(classes) else "No class fits.") + "\n"


def details(classes: pd.DataFrame) -> str:
    """A paragraph a class, with the source of each figure."""
    return "\n".join(_paragraph(row.dropna().to_dict()) for _, row in classes.iterrows())


def json_summary(classes: pd.DataFrame) -> str:
    """The counts of `summary` as JSON."""
    return json.dumps(_counts(classes))


def summary(classes: pd.DataFrame) -> str:
    """How many classes there are, and what each missing figure costs."""
    counts = _counts(classes)
    lines = [
        "The catalog is valid: {classes:,} classes, {models:,} models, {makes:,} makes.".format(**counts)
    ]
    for column, count in counts["missing"].items():
        lines.append(f"  {column} is missing for {count:,}; it is needed for {_NEEDED_FOR[column]}")
    return "\n".join(lines)


def _counts(classes: pd.DataFrame) -> dict:
    missing = classes[list(_NEEDED_FOR)].isna().sum()
    return {
        "classes": len(classes),
        "models": len(classes.drop_duplicates(["make", "model"])),
        "makes": classes.make.nunique(),
        "missing": missing[missing > 0].to_dict(),
    }


def _paragraph(known: dict) -> str:
    facts = [
        ("body", "{body}", ""),
        ("years", "{year_start}-{year_end}", "years_source"),
        ("country", "{country}", ""),
        ("fuel", "{fuel}", "fuel_source"),
        ("economy", "{mpg:g} mpg", "mpg_source"),
        ("CO2", "{co2_g_km:g} g/km", "mpg_source"),
        ("new price", f"${{price_new_usd:,.0f}} in {PRICE_YEAR} dollars", "price_source"),
        (
            "yearly sales",
            "US {fleet_us:,.0f}, Europe {fleet_europe:,.0f}, world {fleet_world:,.0f}",
            "fleet_source",
        ),
        ("also called", "{aliases}", ""),
        ("twins", "{twins}", ""),
    ]
    lines = ["{make} {model} ({class_id})".format(**known)]
    for title, template, source in facts:
        try:
            value = template.format(**known).replace(";", ", ")
        except KeyError:
            continue
        lines.append(f"  {title:<13}{value}" + (f"  [{known[source]}]" if source in known else ""))
    return "\n".join(lines) + "\n"
