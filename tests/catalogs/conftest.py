import pandas as pd
import pytest

from carcensus.catalogs.catalog import Catalog


@pytest.fixture(scope="session")
def small():
    rows = [
        ("Toyota", "Camry", 2007, 2011, "sedan", 30_000, 100),
        ("Toyota", "Camry", 2012, 2017, "sedan", 30_000, 100),
        ("Toyota", "RAV4", 2019, 2024, "suv", 35_000, 100),
        ("Honda", "Civic", 2012, 2015, "sedan", 25_000, 100),
        ("Ferrari", "F430", 2005, 2009, "coupe", 280_000, 1),
    ]
    columns = ["make", "model", "year_start", "year_end", "body", "price", "fleet_weight"]
    return Catalog.from_table(pd.DataFrame(rows, columns=columns))
