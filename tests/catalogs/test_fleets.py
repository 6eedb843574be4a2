import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.catalogs.catalog import Catalog, load_catalog
from carcensus.catalogs.fleets import FLEETS, default_fleet, fleet_prior, posterior
from carcensus.errors import InputError

PLACES = {
    "us": [(41.9, -87.6), (32.72, -117.16), (21.3, -157.9), (61.2, -149.9), (43.7, -79.4), (24.56, -81.78)],
    "europe": [(51.5, -0.1), (38.7, -9.1), (60.2, 24.9), (35.9, 14.5), (38.0, 23.7), (64.1, -21.9)],
    "world": [(32.5, -117.0), (25.7, -100.3), (35.7, 139.7), (36.75, 3.06), (55.8, 37.6), (np.nan, np.nan)],
}


@pytest.mark.parametrize("fleet", PLACES)
def test_the_default_fleet_follows_position(fleet):
    assert set(default_fleet(*np.transpose(PLACES[fleet]))) == {fleet}


@given(st.sampled_from(FLEETS), st.integers(1995, 2060))
def test_only_classes_from_the_future_are_impossible(fleet, year):
    catalog = load_catalog()
    prior = fleet_prior(catalog, fleet, year)
    assert prior.sum() == pytest.approx(1)
    assert np.array_equal(prior == 0, catalog.years[:, 0] > year + 1)


def test_regions_have_their_own_commonest_makes():
    catalog = load_catalog()
    tops = {
        fleet: set(
            pd.Series(fleet_prior(catalog, fleet, 2022)).groupby(catalog.table.make).sum().nlargest(3).index
        )
        for fleet in ("us", "europe")
    }
    assert tops["us"] == {"Ford", "Toyota", "Chevrolet"}
    assert "Volkswagen" in tops["europe"]


def test_flat_is_even_and_old_classes_die_out(small):
    assert fleet_prior(small, "flat").tolist() == pytest.approx([0.2] * 5)
    assert fleet_prior(small, "us", 2035)[0] < fleet_prior(small, "us", 2020)[0] / 2


def test_a_clock_that_was_never_set_rules_nothing_out(small):
    assert np.array_equal(fleet_prior(small, "us", 1970), fleet_prior(small, "us"))


def test_a_catalog_without_weights_or_years_is_even():
    catalog = Catalog.from_table(pd.DataFrame({"make": "Tata", "model": ["Nexon", "Punch"]}))
    assert fleet_prior(catalog, "europe", 2020).tolist() == pytest.approx([0.5, 0.5])


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=3), st.sampled_from([None, 2010, 2022]))
def test_the_stored_top_gives_the_same_posterior_as_all_classes(small, masses, year):
    first, second, rest = np.divide(masses, sum(masses))
    everything = np.array([rest / 3, rest / 3, rest / 3, second, first]) * fleet_prior(small, "us", year)
    found = posterior(small, np.array([[4, 3, 0]]), np.array([[first, second, 0]]), fleet="us", year=year)
    assert found[0] == pytest.approx([*(everything / everything.sum())[[4, 3]], 0])


def test_each_row_has_its_own_year_and_empty_rows_stay_empty(small):
    top_p = np.array([[0.9, 0.1], [0.9, 0.1], [0, 0]])
    p = posterior(small, np.tile([2, 0], (3, 1)), top_p, lat=40, lon=-83, year=[2012, np.nan, 2020])
    assert p[0].tolist() == pytest.approx([0, 1])
    assert p[1, 0] > 0.9
    assert not p[2].any()


def test_a_fleet_file_sets_the_shares(small, tmp_path, capsys):
    file = tmp_path / "fleet.csv"
    file.write_text(
        "Make,Model,Year,Count\nTOYOT,Camry LE,2013,50\nHonda,,,25\nFerrari,F430,,25\nLada,,,25\n"
    )
    assert fleet_prior(small, file, 2020) == pytest.approx([0, 0.5, 0, 0.25, 0.25], abs=0.011)
    assert "20.0% of the vehicles match no class" in capsys.readouterr().err


def test_a_wrong_fleet_is_refused(small, tmp_path):
    with pytest.raises(InputError, match="us, europe, world, flat or a file"):
        fleet_prior(small, "mars")
    (tmp_path / "fleet.csv").write_text("make,count\nLada,3\n")
    with pytest.raises(InputError, match="no vehicle that the catalog holds"):
        fleet_prior(small, tmp_path / "fleet.csv")
