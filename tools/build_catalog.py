"""Rebuild the built-in catalog and the resale curves: `python -m tools.build_catalog SOURCES_FOLDER`.

The classes come from the model-written tables in tools/catalog. A published figure replaces an estimate
wherever one exists for a class sold in the US. docs/catalog.md lists the source files.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from carcensus.catalogs.catalog import BUILT_IN, Catalog
from carcensus.catalogs.resale import RETENTION
from tools.catalog import published
from tools.catalog.generations import FIRST_YEAR, read_generations, twin_pairs

LAST_LISTED_YEAR = 2025
FIRST_RELIABLE_PRICE_YEAR = 2001


def within_years(classes: pd.DataFrame, facts: pd.DataFrame, *, slack: int = 0) -> pd.DataFrame:
    """Pair each class (`row`) with the facts about its model in its years."""
    keys = classes[["make", "model", "year_start", "year_end", "body"]].reset_index(names="row")
    pairs = keys.rename(columns={"body": "class_body"}).merge(facts, on=["make", "model"])
    return pairs[pairs.year.between(pairs.year_start - slack, pairs.year_end + slack)]


def add_fuel_economy(classes: pd.DataFrame, epa: pd.DataFrame) -> None:
    """The fuel of most configurations, and the median figures of those that use it."""
    pairs = within_years(classes[classes.fleet_us > 0], epa)
    counts = pairs.groupby(["row", "fuel"]).size().reset_index(name="n")
    # One hybrid variant beside one plain one should not make the model a hybrid.
    counts["n"] *= np.where(counts.fuel == classes.fuel[counts.row].to_numpy(), 2, 1)
    fuel = counts.loc[counts.groupby("row").n.idxmax(), ["row", "fuel"]]
    figures = pairs.merge(fuel).groupby("row")[["mpg", "co2_g_km"]].median()
    classes[["mpg", "co2_g_km"]] = figures.reindex(classes.index)
    classes.loc[fuel.row, "fuel"] = fuel.fuel.to_numpy()
    classes["mpg_source"] = pd.Series("epa", figures.index)
    classes["fuel_source"] = classes.mpg_source.fillna("estimate")


def add_prices(classes: pd.DataFrame, trims: pd.DataFrame) -> None:
    """The median list price over years and trims, of the class's own body where that is listed."""
    pairs = within_years(classes[classes.fleet_us > 0], trims)
    own_body = pairs[pairs.body == pairs.class_body].groupby("row").price.median()
    price = own_body.combine_first(pairs.groupby("row").price.median())
    # The source's few early trims include misfiled ones, such as a 1996 C-Class at an S600's price.
    early = classes.year_start[price.index] < FIRST_RELIABLE_PRICE_YEAR
    price = price[~early | (price < 1.6 * classes.price_new_usd[price.index])]
    classes.loc[price.index, "price_new_usd"] = price
    classes["price_source"] = np.where(classes.index.isin(price.index), "carsheet", "estimate")


def add_fleets(classes: pd.DataFrame, listings: pd.DataFrame, sales: pd.DataFrame) -> None:
    """Yearly sales by region. A model that is as much European counts in the US only when listed there."""
    pairs = within_years(classes, listings)
    described = pairs.dropna(subset="body")
    same_body = described.body.replace("minivan", "van") == described.class_body.replace("minivan", "van")
    body_absent = ~same_body.groupby(described.row).any().reindex(classes.index, fill_value=True)
    years_listed = pairs[pairs.year >= FIRST_YEAR].groupby("row").year.nunique()
    years = classes.year_end - classes.year_start.clip(FIRST_YEAR) + 1
    listed_share = (years_listed / years).fillna(0).mask(body_absent & ~classes.main_body, 0)
    ever_listed = (listed_share > 0).groupby([classes.make, classes.model]).transform("any")
    mainly_us = (classes.us > classes.europe) & (classes.main_body | (classes.europe == 0))
    doubtful = ~mainly_us & ever_listed & (classes.year_start < LAST_LISTED_YEAR)
    us = classes.us * listed_share.where(doubtful, 1)

    # Published sales are of a whole model, so its bodies share them as the estimates do.
    pairs = within_years(classes[us > 0], sales)
    pairs["estimate"] = us[pairs.row].to_numpy()
    share = pairs.estimate / pairs.groupby(["make", "model", "year"]).estimate.transform("sum")
    sold = (pairs.sold * share).groupby(pairs.row).mean()
    classes["fleet_us"] = sold.combine_first(us)
    classes["fleet_europe"] = classes.europe
    classes["fleet_world"] = classes.fleet_us + classes.europe + classes.elsewhere
    classes["fleet_source"] = np.where(classes.index.isin(sold.index), "us-sales", "estimate")


def add_twins(classes: pd.DataFrame) -> None:
    """Name each class's twins, and let one without EPA figures borrow a twin's."""
    twins = twin_pairs(classes)
    names = (classes.make + "/" + classes.model).to_numpy()
    classes["twins"] = pd.Series({row: ";".join(dict.fromkeys(names[rows])) for row, rows in twins.items()})
    rated, fuel = classes.mpg.notna().to_numpy(), classes.fuel.to_numpy()
    for row, rows in twins.items():
        if not rated[row] and (donors := [twin for twin in rows if rated[twin] and fuel[twin] == fuel[row]]):
            figures = classes.loc[donors, ["mpg", "co2_g_km"]].median()
            classes.loc[row, ["mpg", "co2_g_km", "mpg_source"]] = [*figures, "estimate"]


def build(folder: Path) -> Catalog:
    """The catalog, from the model-written tables and the published ones in `folder`."""
    classes = read_generations()
    names = Catalog.from_table(classes)
    epa, trims = published.fuel_economy(folder, names), published.prices(folder, names)
    listings = pd.concat([epa, trims, published.bodies(folder, names)])[["make", "model", "year", "body"]]
    add_fleets(classes, listings.drop_duplicates(), published.sales(folder, names))
    add_fuel_economy(classes, epa)
    add_prices(classes, trims)
    add_twins(classes)
    classes["years_source"] = "estimate"
    classes.loc[classes.fuel.isin(["electric", "hydrogen"]), "co2_g_km"] = 0.0
    decimals = {
        "mpg": 1,
        "co2_g_km": 0,
        "price_new_usd": -2,
        "fleet_us": 0,
        "fleet_europe": 0,
        "fleet_world": 0,
    }
    return Catalog.from_table(classes.round(decimals))


def print_checks(catalog: Catalog, folder: Path) -> None:
    """Set the model-written figures against the published ones."""
    table = catalog.table
    print(f"{table.make.nunique()} makes, {catalog.codes['model'].max() + 1} models, {len(table)} classes")
    print(f"{(table.fleet_us > 0).sum()} classes sold in the US")
    for column in ("price_source", "mpg_source", "fleet_source"):
        print(column, table[column].value_counts(dropna=False).to_dict())
    sourced = table.price_source == "carsheet"
    error = (read_generations().price_new_usd / table.price_new_usd - 1)[sourced].abs()
    print(f"estimated against published prices: median error {error.median():.0%}")
    launches = published.generation_starts(folder, catalog)
    pairs = within_years(table[table.year_start >= FIRST_YEAR], launches, slack=100)
    near = ((pairs.year - pairs.year_start).abs() <= 1).groupby(pairs.row).any()
    print(
        f"first years within one of a launch or facelift in an outside list: {near.mean():.0%} of {len(near)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    folder = parser.parse_args().sources
    catalog = build(folder)
    catalog.table.to_csv(BUILT_IN, index=False, float_format="%.10g", lineterminator="\n")
    published.retention(folder).to_csv(RETENTION, lineterminator="\n")
    print_checks(catalog, folder)


if __name__ == "__main__":
    main()
