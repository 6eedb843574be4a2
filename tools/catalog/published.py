"""Read the published tables, with each row's make and model respelt as the catalog's."""

from pathlib import Path

import pandas as pd

from carcensus.catalogs.catalog import PRICE_YEAR, Catalog
from carcensus.catalogs.names import match_makes, name_index

KM_A_MILE = 1.609344
_EPA_FUELS = {
    "Hybrid": "hybrid", "Plug-in Hybrid": "plug-in hybrid", "EV": "electric",
    "Diesel": "diesel", "FCV": "hydrogen",
}  # fmt: skip
_BODIES = {
    "pickup truck": "pickup", "cargo van": "van", "passenger van": "van", "passenger minivan": "minivan",
    "cargo minivan": "van", "convertible suv": "suv", "van/minivan": "van",
}  # fmt: skip
# The sales table counts each family of full-size pickups, light and heavy, as one model.
_FAMILY_TOTALS = {"F-150", "Silverado 1500", "Sierra 1500"}
_LISTING_YEARS = slice(2018, 2024)
_CURVES = {
    "car": ("All", "Car"), "suv": ("All", "SUV"), "pickup": ("All", "Pickup"), "minivan": ("All", "Minivan"),
    "electric": ("Battery Electric (BEV)", "All"),
}  # fmt: skip


def fuel_economy(folder: Path, names: Catalog) -> pd.DataFrame:
    """The EPA's make, model, year, fuel, mpg and co2_g_km of every configuration."""
    columns = [
        "make",
        "model",
        "baseModel",
        "year",
        "comb08",
        "phevComb",
        "co2TailpipeGpm",
        "atvType",
        "eng_dscr",
    ]
    raw = pd.read_csv(folder / "vehicles.csv.zip", usecols=columns)
    mild_hybrid = raw.eng_dscr.str.contains("Mild Hybrid", na=False)
    return _respelt(
        names,
        raw.assign(
            fuel=raw.atvType.map(_EPA_FUELS).mask(mild_hybrid).fillna("gasoline"),
            mpg=raw.phevComb.where(raw.phevComb > 0, raw.comb08),
            co2_g_km=raw.co2TailpipeGpm / KM_A_MILE,
        ),
        "model",
        "baseModel",
    )


def prices(folder: Path, names: Catalog) -> pd.DataFrame:
    """The make, model, year, body and list price, in PRICE_YEAR dollars, of every trim."""
    raw = pd.read_parquet(
        folder / "car_specs_us.parquet", columns=["make", "model", "year", "msrp", "body_style"]
    )
    cpi = _consumer_prices(folder)
    price = raw.msrp * cpi[PRICE_YEAR] / raw.year.map(cpi)
    return _respelt(names, raw.assign(price=price, body=raw.body_style.str.lower().replace(_BODIES)), "model")


def bodies(folder: Path, names: Catalog) -> pd.DataFrame:
    """The make, model, year and body of what was on sale in the US."""
    raw = pd.read_csv(folder / "us_car_models.csv")
    raw = raw.assign(body=raw.body_styles.str.lower().str.findall(r'"(.+?)"')).explode(
        "body", ignore_index=True
    )
    return _respelt(names, raw.replace({"body": _BODIES}), "model")


def sales(folder: Path, names: Catalog) -> pd.DataFrame:
    """US sales by make, model and year, 2013 to 2022."""
    raw = pd.read_csv(folder / "us_car_model_sales_2013_2022.csv")
    makes, titles = (
        raw.pop(name).str.replace(r"(?<=[A-Za-z])0", "-", regex=True) for name in raw.columns[:2]
    )
    models = pd.Series([title.removeprefix(make) for make, title in zip(makes, titles, strict=True)])
    named = raw.assign(make=makes, model=models, bracketed=models.str.extract(r"\((.*)\)")[0].fillna(""))
    long = _respelt(names, named, "model", "bracketed").melt(
        ["make", "model"], list(raw.columns), "year", "sold"
    )
    long = long[(long.sold > 0) & ~long.model.isin(_FAMILY_TOTALS)].astype({"year": int})
    return long.groupby(["make", "model", "year"], as_index=False).sold.sum()


def generation_starts(folder: Path, names: Catalog) -> pd.DataFrame:
    """An outside list of launches and facelifts. It only checks the catalog, which takes nothing from it."""
    raw = pd.read_csv(folder / "generations_odbl.csv").rename(columns={"gen_year_start": "year"})
    return _respelt(names, raw, "model")


def retention(folder: Path) -> pd.DataFrame:
    """The median asking price of used vehicles as a share of the new price, in constant dollars, by age."""
    raw = pd.read_csv(folder / "depreciation.csv").query("quantile == 50")
    raw["age_years"] = (raw.age_bin / 12).round().astype(int)
    yearly = raw.pivot_table("rr", "age_years", ["powertrain", "vehicle_type"], "median")
    curves = pd.DataFrame({name: yearly[key] for name, key in _CURVES.items()})
    # The source divides by the list price in its own year's dollars; the catalog's prices are in today's.
    cpi = _consumer_prices(folder)
    deflators = [(cpi.shift(age) / cpi).loc[_LISTING_YEARS].mean() for age in curves.index]
    curves = curves.mul(deflators, axis=0)
    curves.loc[0] = 1.0
    return curves.sort_index().cummin().round(3)


def _consumer_prices(folder: Path) -> pd.Series:
    return pd.read_csv(folder / "inflation-cpi.csv", index_col=0).mean(axis=1)


def _respelt(names: Catalog, table: pd.DataFrame, *model_columns: str) -> pd.DataFrame:
    """Keep the rows whose model the catalog holds under one of `model_columns`."""
    index = name_index(names)
    table = table.assign(make=match_makes(names, table.make)).dropna(subset=["make", *model_columns])
    keys = list(zip(table.make, *(table[column] for column in model_columns), strict=True))
    found = {
        key: next(filter(None, (index.model(key[0], name, guess=False) for name in key[1:])), None)
        for key in set(keys)
    }
    return table.assign(model=[found[key] for key in keys]).dropna(subset="model")
