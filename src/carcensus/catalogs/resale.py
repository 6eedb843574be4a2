"""How much of its new price a vehicle keeps as it ages."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

RETENTION = Path(__file__).parent / "data" / "retention.csv"
LATE_LOSS_A_YEAR = 0.10
"""The measured curves end at 15 years (sooner for electric cars). After that, value falls at this rate."""
SCRAP_SHARE = 0.04
_CURVE_OF_BODY = {"suv": "suv", "pickup": "pickup", "minivan": "minivan", "van": "minivan"}


def retained_share(age_years: NDArray[np.float64], body: pd.Series, fuel: pd.Series) -> NDArray[np.float64]:
    """The share of the new price left at each age; NaN where the age is unknown."""
    curves = body.map(_CURVE_OF_BODY).fillna("car").mask(fuel.isin(["electric"]), "electric").to_numpy()
    share = np.empty(len(age_years))
    for name, measured in _retention().items():
        curve, ages = measured.dropna(), age_years[curves == name]
        late_years = (ages - curve.index[-1]).clip(0)
        share[curves == name] = np.interp(ages, curve.index, curve) * (1 - LATE_LOSS_A_YEAR) ** late_years
    return share.clip(SCRAP_SHARE)


@cache
def _retention() -> pd.DataFrame:
    return pd.read_csv(RETENTION, index_col="age_years")
