"""US states and cities under the names that federal tables give them."""

import pandas as pd

from carcensus.tables.identifiers import join_keys

_STATES = """01 AL Alabama,02 AK Alaska,04 AZ Arizona,05 AR Arkansas,06 CA California,08 CO Colorado
09 CT Connecticut,10 DE Delaware,11 DC District of Columbia,12 FL Florida,13 GA Georgia,15 HI Hawaii
16 ID Idaho,17 IL Illinois,18 IN Indiana,19 IA Iowa,20 KS Kansas,21 KY Kentucky,22 LA Louisiana,23 ME Maine
24 MD Maryland,25 MA Massachusetts,26 MI Michigan,27 MN Minnesota,28 MS Mississippi,29 MO Missouri
30 MT Montana,31 NE Nebraska,32 NV Nevada,33 NH New Hampshire,34 NJ New Jersey,35 NM New Mexico,36 NY New York
37 NC North Carolina,38 ND North Dakota,39 OH Ohio,40 OK Oklahoma,41 OR Oregon,42 PA Pennsylvania
44 RI Rhode Island,45 SC South Carolina,46 SD South Dakota,47 TN Tennessee,48 TX Texas,49 UT Utah
50 VT Vermont,51 VA Virginia,53 WA Washington,54 WV West Virginia,55 WI Wisconsin,56 WY Wyoming
72 PR Puerto Rico"""
_ROWS = [row.split(" ", 2) for row in _STATES.lower().replace("\n", ",").split(",")]
_BY_NAME = {key: postal for _, postal, name in _ROWS for key in (postal, name)}
_BY_FIPS = {fips: postal for fips, postal, _ in _ROWS}
# In lower case only: "Kansas City city" is Kansas City.
_LEGAL_FORM = (
    r" (?:city and borough|city|town|village|borough|municipality|CDP|(?:\w+ government|urban county))?"
    r"(?: ?\(balance\))?$"
)


def without_footnotes(names: pd.Series) -> pd.Series:
    """`Mobile4, 5` is Mobile."""
    return names.str.replace(r"([A-Za-z.])(?:\d\d?(?:, ?\d\d?)*|\*+)$", r"\1", regex=True)


def state_codes(names: pd.Series) -> pd.Series:
    """The postal code, in lower case, of each state's name or code; missing for any other text."""
    return join_keys(without_footnotes(names.astype("str"))).map(_BY_NAME).astype("str")


def state_of_place(geoids: pd.Series) -> pd.Series:
    """The state in each seven-digit place code."""
    return geoids.str[:2].where(geoids.str.fullmatch(r"\d{7}")).map(_BY_FIPS).astype("str")


def split_state(names: pd.Series) -> tuple[pd.Series, pd.Series]:
    """`Fresno, California` as its name and its state's code."""
    states = state_codes(names.where(names.str.contains(",")).str.replace(r"^.*,", "", regex=True))
    return names.mask(states.notna(), names.str.replace(r",[^,]*$", "", regex=True)), states


def common_name(names: pd.Series) -> pd.Series:
    """`Abbeville city` and `Abbeville4` are both Abbeville."""
    return (
        without_footnotes(names)
        .str.replace(_LEGAL_FORM, "", regex=True)
        .str.replace(r"^Saint ", "St ", regex=True)
    )
